"""Reports on Kafka: made slowly while nobody reads them, and brought up to date for a reader.

A worker that is read makes its own agents' reports on the spot. It asks other workers for theirs
with a tick in their partitions' logs, and decodes what they publish only as far as it is needed.
"""

import asyncio
import contextlib
import math
import time
from collections.abc import Awaitable, Callable, Iterable, Iterator, Mapping
from itertools import islice

from aiokafka import ConsumerRecord

from trimtab.core.clock import CLOCK
from trimtab.streams.kafka.follower import ACTION, DECISION, REPORT, pass_on
from trimtab.streams.kafka.owner import ASK_AGAIN, ASK_FOR_ALL, ASK_LASTS, Owner
from trimtab.streams.kafka.publisher import Publisher
from trimtab.streams.service.runtime import REPORT_ON_CHANGE, REPORTS_PER_SECOND, Listener
from trimtab.wire.reports import Report
from trimtab.wire.topics import home_partition

UNREAD_PER_SECOND = 3  # reports of a whole fleet while nobody reads; enough for the charts
DECODED_UNREAD = 5  # reports of other workers in a round, however large the fleet
_ASK_AGAIN_SECONDS = ASK_LASTS / 3
_WAIT_SECONDS = 3.0  # the longest that a reader waits; then it gets the reports as they are
_LOOK_SECONDS = 0.05  # between looks for the reports that were asked for
_IN_A_WRITE = 10  # each write costs the broker, and every worker, a round trip
_PAUSE_SECONDS = 0.005  # several times what a report takes to make
_SLACK_SECONDS = 1.0  # by which a round may fall behind REPORTS_PER_SECOND


class Reporting:
    def __init__(
        self,
        owners: Callable[[], Mapping[int, Owner]],
        partitions: int,
        publisher: Publisher,
        listener: Listener,
    ) -> None:
        self._owners, self._partitions = owners, partitions
        self._publisher, self._listener = publisher, listener
        self._unread: dict[str, ConsumerRecord] = {}  # the latest, longest waiting first
        self._asked: dict[int, tuple[float, float]] = {}  # by partition: first and last, monotonic

    async def round(self) -> None:
        """Call it each second."""
        if self._listener.is_followed("report"):
            for owner in self._owners().values():
                owner.note_reader()
            await self._ask(range(self._partitions))
        for name in list(islice(self._unread, DECODED_UNREAD)):
            self._read(name)
        await publish_paced(self._due(), self._publisher.publish)

    def receive(self, record: ConsumerRecord) -> None:
        """Take a new record of `reports`. Most are not decoded, or a fleet could not grow."""
        value, listener = record.value or b"", self._listener
        if value.startswith(DECISION):
            if listener.is_followed("decision"):
                pass_on(record, listener.published)
        elif value.startswith(REPORT) and record.key:
            name = record.key.decode(errors="replace")
            if self._home(name) not in self._owners():  # or the view had it when it was made
                self._unread[name] = record
                listener.heard(name)
                if listener.is_followed("report"):
                    self._read(name)
        elif not value.startswith(ACTION):  # which comes through `control` too
            pass_on(record, listener.published)

    async def refresh(self, agent: str | None, owned_only: bool) -> None:
        numbers = range(self._partitions) if agent is None else [self._home(agent)]
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(_WAIT_SECONDS):
                if not owned_only:
                    await self._ask(numbers)
                for number in numbers:
                    await self._make_stale(number, agent)
                if not owned_only:
                    await self._read_answers(agent)

    def _due(self) -> Iterator[Report]:
        for number, owner in list(self._owners().items()):
            rate = REPORTS_PER_SECOND if owner.is_read else UNREAD_PER_SECOND
            for report in owner.reporter.due(CLOCK.now(), rate):
                if self._owners().get(number) is not owner:  # a round outlasts a rebalance
                    break
                self._listener.published(report)
                yield report

    async def _make_stale(self, number: int, agent: str | None) -> None:
        """For this worker's view alone, so that a reader never waits for Kafka."""
        if (owner := self._owners().get(number)) is None:
            return
        for name in list(owner.partition.agents) if agent is None else [agent]:
            if self._owners().get(number) is not owner:
                return
            known = self._listener.reports.get(name)
            if known and owner.reporter.is_stale(known, CLOCK.now(), alone=agent is not None):
                self._listener.published(owner.partition.report(name))
                await asyncio.sleep(0)

    async def _ask(self, numbers: Iterable[int]) -> None:
        if self._publisher.problem():
            return
        now, asks = time.monotonic(), []
        for number in set(numbers) - self._owners().keys():
            first, last = self._asked.get(number, (now, -math.inf))
            if now - last > _ASK_AGAIN_SECONDS:
                has_lapsed = now - last > ASK_LASTS - _WAIT_SECONDS
                self._asked[number] = now if has_lapsed else first, now
                asks.append((number, None, ASK_FOR_ALL if has_lapsed else ASK_AGAIN))
        await self._publisher.append(asks)

    async def _read_answers(self, agent: str | None) -> None:
        reports = self._listener.reports
        while True:
            for name in list(self._unread) if agent is None else [agent]:
                self._read(name)
                await asyncio.sleep(0)
            wanted = reports.values() if agent is None else filter(None, [reports.get(agent)])
            if not any(map(self._is_awaited, wanted)):
                return
            await asyncio.sleep(_LOOK_SECONDS)

    def _is_awaited(self, report: Report) -> bool:
        """Whether a newer one has just been asked for."""
        if report.partition is None or report.partition not in self._asked:
            return False
        waited = time.monotonic() - self._asked[report.partition][0]
        return waited < _WAIT_SECONDS and CLOCK.now() - report.ts > REPORT_ON_CHANGE + waited

    def _read(self, name: str) -> None:
        if record := self._unread.pop(name, None):
            pass_on(record, self._listener.published)

    def _home(self, agent: str) -> int:
        return home_partition(agent, self._partitions)


async def publish_paced(
    due: Iterable[Report], publish: Callable[[list[Report]], Awaitable[None]]
) -> None:
    """Pauses after each report, since a score needs many turns of the event loop.

    In a backlog each pause lasts a whole fetch, so a round that is late skips some. Waiting for
    an idle loop instead would make reports over 5 s late.
    """
    made: list[Report] = []
    late_at = time.monotonic() + _SLACK_SECONDS
    for report in due:
        made.append(report)
        if len(made) == _IN_A_WRITE:
            await publish(made)
            made = []
        late_at += 1 / REPORTS_PER_SECOND
        if time.monotonic() < late_at:
            await asyncio.sleep(_PAUSE_SECONDS)
    await publish(made)
