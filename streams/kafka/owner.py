"""One partition in the hands of one worker: recover it, apply its records, checkpoint it."""

import asyncio
import contextlib
import logging
import re
import time
from collections.abc import Callable, Sequence
from operator import itemgetter
from typing import Any

import msgspec
from aiokafka.errors import KafkaError

from trimtab.core.clock import CLOCK
from trimtab.processors.control.sensor import STEERED_PERIOD
from trimtab.processors.engine.partition import Partition
from trimtab.streams.kafka.admin import Source
from trimtab.streams.kafka.changelog import Changelog
from trimtab.streams.kafka.cluster import KafkaRefused
from trimtab.streams.kafka.inbox import Haste
from trimtab.streams.kafka.publisher import Publisher
from trimtab.streams.service import tracing
from trimtab.streams.service.pulse import Pulse
from trimtab.streams.service.runtime import Reporter
from trimtab.wire.outputs import Action, Alert, Output, Reject
from trimtab.wire.records import TICK_START, Arrived, Tick

log = logging.getLogger(__name__)

SOURCE_KEY = "source"  # beside the engine's own keys
# These bound what the next owner has to apply again. A little costs less than storing every agent.
CHECKPOINT_SECONDS, IDLE_CHECKPOINT_SECONDS = 30.0, 120.0
BUSY_BYTES = 32_000  # of records, for each agent: about 80 events
_TURNS_TO_SEND = 5
_CHECKPOINT_GAP_SECONDS = 0.5  # so that a storm of alerts shares its checkpoints

# Ticks by which another worker says that it has a reader. To the engine they are like any other.
ASK_FOR_ALL = TICK_START + b',"reports":"all"}'
ASK_AGAIN = TICK_START + b',"reports":"changed"}'
ASK_LASTS = 30.0  # seconds for which reports then keep a reader's pace

_AGENT = re.compile(rb'"agent": ?"([^"]*)"')


class _Work(asyncio.Lock):
    """Work that stops half-way leaves outputs unsent or changes unsaved, for good."""

    is_torn = False

    async def __aexit__(self, kind: type[BaseException] | None, *_: object) -> None:
        self.is_torn |= kind is not None
        self.release()


class Owner:
    def __init__(
        self,
        partition: Partition,
        source: Source,
        changelog: Changelog,
        publisher: Publisher,
        produced: Callable[[Sequence[Output]], None],
        on_caught_up: Callable[[], None],
    ) -> None:
        self.partition, self.changelog = partition, changelog
        self.reporter, self.pulse = Reporter(partition), Pulse(partition)
        self.checkpointed = time.monotonic()
        self._publisher, self._produced, self._on_caught_up = publisher, produced, on_caught_up
        self._stamp: dict[str, bytes | None] = {SOURCE_KEY: msgspec.json.encode(source)}
        self._taken_over_at: int | None = None  # the end of the log, then
        self._alerts_changed = False
        self._unsaved = 0  # bytes of records
        self._adrift = False
        self._wake = asyncio.Event()
        self._applying, self._saving = _Work(), _Work()
        self._tick_unwritten = False
        self._read_until = 0.0

    @property
    def is_read(self) -> bool:
        return time.monotonic() < self._read_until

    def note_reader(self) -> None:
        self._read_until = time.monotonic() + ASK_LASTS

    @property
    def caught_up(self) -> bool:
        """Whether it has applied all that the last owner can have.

        Until then its alerts may be ones that have ended, and sending them would page again.
        """
        end = self._taken_over_at
        return end is not None and self.partition.state.offset + 1 >= end

    async def start_offset(self, first: int, end: int) -> int:
        """Where to read a log that holds offsets `first` to `end`, exclusive."""
        number, wanted = self.partition.number, self.partition.state.offset + 1
        self._adrift = False
        if wanted > end:
            raise KafkaRefused(
                f"partition {number} of the events ends at offset {end}, but the stored state has "
                f"applied {wanted} records: Kafka has lost some that it had acknowledged"
            )
        if self._taken_over_at is None:
            self._taken_over_at = end
            # It fires only once, and the alerts topic does not keep that for ever.
            await self._publisher.publish(
                a for a in self.partition.firing() if a.name == "Watchdog"
            )
        if wanted < first:
            reason = (
                f"retention: offsets {wanted} to {first - 1} of partition {number} were deleted "
                f"before a worker read them, so up to {first - wanted} records are not counted"
            )
            log.error(reason)
            notice = Reject(
                agent="", ts=CLOCK.now(), reason=reason, input="", partition=number, offset=wanted
            )
            await self._emit([notice])
            await self._append_tick(
                lost=f"Up to {first - wanted} records of partition {number} (offsets {wanted} to "
                f"{first - 1}) were deleted by retention before a worker read them."
            )
        return max(wanted, first)

    def haste(self, text: bytes) -> Haste:
        """For a command, or a score on which a controller would act. A guess is enough."""
        haste = Haste.SOON if b'"command"' in text else Haste.NONE
        for name in _AGENT.findall(text) if b'"score"' in text else ():
            if (agent := self.partition.agents.get(name.decode(errors="replace"))) is None:
                haste = Haste.SOON
            elif agent.controller and (due := agent.controller.due_loops(CLOCK.now())):
                if any(loop.control.min_interval < STEERED_PERIOD for loop in due):
                    return Haste.AT_ONCE
                haste = Haste.SOON  # it waits a second between moves anyway
        return haste

    async def take(self, records: list[Arrived]) -> None:
        partition, was_behind = self.partition, not self.caught_up
        async with self._applying:
            partition.apply_all(records)
            texts = list(map(itemgetter(0), records))
            self._unsaved += sum(map(len, texts))
            if ASK_FOR_ALL in texts:
                self.reporter.start_afresh()
            if ASK_FOR_ALL in texts or ASK_AGAIN in texts:
                self.note_reader()
            has_acted = Action in map(type, partition.outputs)
            if partition.outputs:
                await self._emit(partition.outputs.copy())
                partition.outputs.clear()
            if partition.forwards:
                await self._publisher.append(partition.forwards)
                partition.forwards.clear()
        if was_behind and self.caught_up:
            self._on_caught_up()
        # Sending takes several turns of the event loop, which other work would make long.
        for _ in range(_TURNS_TO_SEND if has_acted else 0):
            await asyncio.sleep(0)

    async def tick(self) -> None:
        """One at a time, so that they do not pile up during an outage."""
        if self._tick_unwritten:
            return
        sent = time.monotonic()

        def written(ack: asyncio.Future[Any]) -> None:
            self._tick_unwritten = False
            if not ack.exception():
                self.pulse.logged(ack.result().offset, sent)

        (ack,) = await self._append_tick()
        self._tick_unwritten = True
        ack.add_done_callback(written)

    def out_of_range(self) -> None:
        self._adrift = True
        self._wake.set()

    async def keep_checkpoints(self) -> None:
        """Returns when reading has lost its place. Raises KafkaError when this owner is fenced."""
        # Partitions that checkpointed together would hold up every action together.
        phase = CHECKPOINT_SECONDS * self.partition.number / self.partition.of
        while not self._adrift:
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout((phase - time.time()) % CHECKPOINT_SECONDS):
                    await self._wake.wait()
            self._wake.clear()
            age_next_time = time.monotonic() - self.checkpointed + CHECKPOINT_SECONDS
            is_busy = self._unsaved > BUSY_BYTES * (len(self.partition.agents) + 1)
            if self._alerts_changed or is_busy or age_next_time > IDLE_CHECKPOINT_SECONDS:
                await self.checkpoint()
                await asyncio.sleep(_CHECKPOINT_GAP_SECONDS)

    async def checkpoint(self) -> None:
        """Records go on being applied meanwhile. docs/guarantees.md walks through each step.

        Raises KafkaError if another owner has taken over. After any error, drop this object.
        """
        async with self._saving:
            # 1. Take the changed state, as of one offset whose outputs have all been sent.
            async with self._applying:
                if self._applying.is_torn or self._saving.is_torn:
                    raise KafkaError("earlier work on this partition did not finish")
                changes: dict[str, bytes | None] = {}
                offset = self.partition.state.offset
                for part in self.partition.checkpoint_parts():
                    changes |= part
                    await asyncio.sleep(0)  # other partitions go on, until this one has records due
                self._alerts_changed, self._unsaved = False, 0
            with tracing.span("checkpoint", partition=self.partition.number):
                # 2. Wait until Kafka has those outputs: nothing will produce them again.
                await self._publisher.settled()
                # 3 and 4. Write the state, which holds the offset, and commit.
                await self.changelog.write(changes | self._stamp, offset + 1)
            self.checkpointed = time.monotonic()

    async def _append_tick(self, lost: str | None = None) -> list[asyncio.Future[Any]]:
        tick = msgspec.json.encode(Tick(ts=round(CLOCK.now(), 3), of=self.partition.of, lost=lost))
        return await self._publisher.append([(self.partition.number, None, tick)])

    async def _emit(self, outputs: list[Output]) -> None:
        await self._publisher.publish(outputs)
        self._produced(outputs)
        if any(type(output) is Alert for output in outputs):
            self._alerts_changed = True
            self._wake.set()
