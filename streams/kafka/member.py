"""A worker's life in its group: which partitions it owns, and what it does for all of them."""

import asyncio
import contextlib
import logging
from collections.abc import Coroutine, Mapping, Sequence
from typing import Any

import msgspec
from aiokafka import AIOKafkaProducer
from aiokafka.errors import KafkaError

from trimtab.processors.engine.partition import TICK, Partition
from trimtab.streams.kafka import internals
from trimtab.streams.kafka.admin import Source, check_source, require_same
from trimtab.streams.kafka.changelog import Changelog
from trimtab.streams.kafka.cluster import (
    RETRY_SECONDS,
    Cluster,
    KafkaRefused,
    close,
    raise_if_forbidden,
)
from trimtab.streams.kafka.collector import CollectorRelay
from trimtab.streams.kafka.follower import OutputReader
from trimtab.streams.kafka.group import ConsumerGroup
from trimtab.streams.kafka.owner import SOURCE_KEY, Owner
from trimtab.streams.kafka.publisher import Publisher
from trimtab.streams.kafka.reporting import Reporting
from trimtab.streams.kafka.watch import Watch
from trimtab.streams.service.runtime import Listener, Unavailable
from trimtab.wire.config.loader import Config
from trimtab.wire.config.otlp import Otlp
from trimtab.wire.otlp.telemetry import Signal

log = logging.getLogger(__name__)

_APPEND_SECONDS = 10.0
_LAST_CHECKPOINT_SECONDS = 15.0  # at exit; without one the next owner only has more to apply
_REPORT_SECONDS = 1.0
_REPORTS_WRITE_SECONDS = 0.25  # decisions share a write, which costs far more than a record
_CANCEL_SECONDS = 5.0
_RECOVERIES_AT_ONCE = 2  # each holds its partition's state twice over


class Membership:
    """Create it once the topics are known to be right."""

    def __init__(
        self,
        config: Config,
        secret: str | None,
        cluster: Cluster,
        source: Source,
        watch: Watch,
        listener: Listener,
    ) -> None:
        self._config, self._secret, self._cluster = config, secret, cluster
        self.source, self._watch, self._listener = source, watch, listener
        self._group = ConsumerGroup(cluster, self._on_revoked, self._on_assigned)
        self._group.every(TICK, self._tick)
        self._group.every(_REPORT_SECONDS, self._report)
        # Two, so that an action never waits while the broker compresses reports.
        self._producers = prompt, unhurried = cluster.producer(), cluster.producer()
        internals.write_together(unhurried, _REPORTS_WRITE_SECONDS)
        self._producing = asyncio.Event()
        self._publisher = Publisher(
            prompt, cluster.topics, source.partitions, self._group.fail, unhurried
        )
        for producer in self._producers:
            internals.on_write_error(producer, self._publisher.note_error)
        self.reporting = Reporting(self.owners, source.partitions, self._publisher, listener)
        self._follower = OutputReader(cluster, listener.published, self.reporting.receive)
        self._assigned: set[int] | None = None
        self._owners: dict[int, Owner] = {}
        self._owning: list[asyncio.Task[None]] = []
        self._announced: set[int] = set()
        self._recovering = asyncio.Semaphore(_RECOVERIES_AT_ONCE)
        self._stopping = False
        self._setback: str | None = None  # why a partition last went back to its checkpoint

    async def run(self, otlp_topics: Mapping[Signal, str]) -> None:
        tasks = [self._spawn(self._cluster.roster.run())]
        try:
            for producer in self._producers:
                await self._start_producer(producer)
            self._producing.set()
            tasks.append(self._spawn(self._watch.run(self.source)))
            tasks.append(self._spawn(self._follower.follow_actions_and_alerts()))
            tasks.append(self._spawn(self._follower.follow_reports()))
            tasks.append(self._spawn(self._follower.sample_older_reports()))
            for signal, topic in otlp_topics.items():
                collector = CollectorRelay(
                    self._cluster, self._publisher, self._otlp, signal, topic
                )
                tasks.append(self._spawn(collector.run()))
            tasks.append(member := asyncio.create_task(self._group.run()))
            await asyncio.shield(member)
        except asyncio.CancelledError:
            self._stopping = True
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(0 if self._is_cut_off() else _LAST_CHECKPOINT_SECONDS):
                    await self._on_revoked()
            raise
        finally:
            self._stopping = True
            await _cancel(self._owning + tasks)
            await asyncio.gather(*map(close, self._producers), *map(self._drop, list(self._owners)))

    def owners(self) -> dict[int, Owner]:
        """Empty while the group may have moved on, so that a stale worker pages nobody."""
        return self._owners if self._group.is_member() else {}

    def current(self) -> dict[int, Partition]:
        """The partitions whose state this worker may speak for."""
        return {n: owner.partition for n, owner in self.owners().items() if owner.caught_up}

    def unready(self) -> str | None:
        """The first step that fails on the way from a tick's writing to an action's reading."""
        if problem := self._publisher.problem():
            return problem
        if self._assigned is None or not self._group.is_member():
            return f"joining the consumer group {self._cluster.topics.group}"
        if recovering := sorted(self._assigned - self._owners.keys()):
            cause = f", after {self._setback}" if self._setback else ""
            return f"recovering partitions {recovering}{cause}"
        for owner in self._owners.values():
            if problem := owner.pulse.problem():
                return problem
        if not self._follower.caught_up:
            return "reading the latest reports"
        if not self._follower.has_read(self._watch.earlier_action_ends()):
            return f"behind in reading the actions in {self._cluster.topics.control}"
        return None

    async def append(self, records: Sequence[tuple[str | None, bytes]]) -> None:
        if problem := self._publisher.problem():  # or each retry would add a copy to what waits
            raise Unavailable(problem)
        try:
            async with asyncio.timeout(_APPEND_SECONDS):
                await self._producing.wait()
                await self._publisher.settled(await self._publisher.append_keyed(records))
        except (TimeoutError, KafkaError, KafkaRefused) as error:
            raise Unavailable(f"Kafka did not acknowledge the write: {error!r}") from error

    def _is_cut_off(self) -> bool:
        return bool(self._watch.problem or self._publisher.problem())

    def _otlp(self) -> Otlp:
        """It may have been reloaded."""
        return next((each.config for each in self.current().values()), self._config).otlp

    async def _start_producer(self, producer: AIOKafkaProducer) -> None:
        while True:
            try:
                await producer.start()
            except KafkaError as error:
                raise_if_forbidden(error)
                await self._watch.prepare(self.source.partitions)
                await asyncio.sleep(RETRY_SECONDS)
            else:
                return

    async def _on_revoked(self) -> None:
        """State stays in memory, since most partitions come straight back."""
        fenced = []

        async def hand_over(number: int, owner: Owner) -> None:
            self._group.stop_reading(number)
            try:
                await owner.checkpoint()
            except KafkaError:
                fenced.append(number)

        await asyncio.gather(*(hand_over(*each) for each in self._owners.items()))
        await _cancel(self._owning)
        await asyncio.gather(*map(self._drop, fenced))

    async def _on_assigned(self, numbers: set[int]) -> None:
        if self._stopping:
            return
        log.info("Assigned partitions %s of %d", sorted(numbers), self.source.partitions)
        self._assigned, self._setback = numbers, None
        await asyncio.gather(*map(self._drop, self._owners.keys() - numbers))
        self._owning = [self._spawn(self._own(number)) for number in sorted(numbers)]

    async def _own(self, number: int) -> None:
        while True:
            try:
                if owner := self._owners.get(number):
                    await owner.checkpoint()  # passes only if nobody else has had it meanwhile
                else:
                    owner = self._owners[number] = await self._recover(number)
                offset = await self._start_offset(owner)
                self._announce()
                await owner.tick()  # readiness waits for one
                self._group.read_from(number, offset, owner)
                await owner.keep_checkpoints()
            except (KafkaError, Unavailable) as error:
                raise_if_forbidden(error)
                log.warning("Partition %d goes back to its last checkpoint: %r", number, error)
                self._setback = repr(error)
                await self._drop(number)
                await asyncio.sleep(RETRY_SECONDS)

    async def _recover(self, number: int) -> Owner:
        async with self._recovering, contextlib.AsyncExitStack() as on_failure:
            await self._group.membership()  # or this would fence the rightful owner
            if number >= self.source.partitions:
                await asyncio.to_thread(check_source, self._cluster, self.source)
            changelog = Changelog(self._cluster, number)
            on_failure.push_async_callback(changelog.close)
            stored = await changelog.take()
            stamp = stored.pop(SOURCE_KEY, None)
            partition = Partition(
                self._config,
                stored,
                number=number,
                of=self.source.partitions,
                env=self._cluster.topics.env,
                secret=self._secret,
            )
            if stamp:
                stamped = msgspec.json.decode(stamp, type=Source)
                require_same(self._cluster.topics, stamped, self.source)
            on_failure.pop_all()
        produced = self._listener.produced
        return Owner(partition, self.source, changelog, self._publisher, produced, self._announce)

    async def _start_offset(self, owner: Owner) -> int:
        first, end = await self._watch.bounds(owner.partition.number)
        if not first <= owner.partition.state.offset + 1 <= end:
            await asyncio.to_thread(check_source, self._cluster, self.source)
        return await owner.start_offset(first, end)

    async def _drop(self, number: int) -> None:
        self._group.stop_reading(number)
        if owner := self._owners.pop(number, None):
            self._announce()
            await owner.changelog.close()

    def _announce(self) -> None:
        if (owned := set(self.current())) != self._announced and not self._stopping:
            self._announced = owned
            self._listener.reassigned()

    async def _tick(self) -> None:
        for owner in list(self.owners().values()):
            await owner.tick()

    async def _report(self) -> None:
        self._announce()
        await self.reporting.round()

    def _spawn(self, work: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        """A task whose error ends the worker."""

        def check(task: asyncio.Task[None]) -> None:
            if not task.cancelled() and (error := task.exception()):
                self._group.fail(error)

        task = asyncio.create_task(work)
        task.add_done_callback(check)
        return task


async def _cancel(tasks: list[asyncio.Task[None]]) -> None:
    """Asks again until they end, because aiokafka swallows a cancellation here and there."""
    while running := [task for task in tasks if task.cancel()]:
        await asyncio.wait(running, timeout=_CANCEL_SECONDS)
