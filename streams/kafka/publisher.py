"""Everything that a worker writes, other than its state: outputs, forwards, ticks and appends."""

import asyncio
import logging
import time
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import msgspec
from aiokafka import AIOKafkaProducer

from trimtab.streams.kafka.cluster import KafkaRefused, explain, send
from trimtab.streams.service.pulse import STALE
from trimtab.wire.outputs import Action, Alert, Audit, Output, Reject
from trimtab.wire.records import MAX_RECORD_BYTES
from trimtab.wire.reports import Report
from trimtab.wire.topics import Topics, home_partition

log = logging.getLogger(__name__)

_encode = msgspec.json.Encoder().encode


class Publisher:
    """A write that the broker refuses is passed to `fail`: nothing after it may be trusted."""

    def __init__(
        self,
        producer: AIOKafkaProducer,
        topics: Topics,
        partitions: int,
        fail: Callable[[Exception], None],
        for_reports: AIOKafkaProducer | None = None,
    ) -> None:
        self._for_reports = for_reports or producer
        self._producer, self._topics, self._fail = producer, topics, fail
        self._partitions = partitions
        self._unacknowledged: dict[asyncio.Future[Any], tuple[str, float]] = {}  # topic, when sent
        self._errors: dict[str, tuple[int, float]] = {}  # by topic: the latest code, and when
        self._destinations: dict[type, tuple[str, ...]] = {
            Action: (topics.control, topics.reports),
            Alert: (topics.alerts,),
            Reject: (topics.rejects,),
        }

    async def publish(self, outputs: Iterable[Output | Report]) -> None:
        for output in outputs:
            value = _encode(output)
            if len(value) > MAX_RECORD_BYTES:  # raising would stop the partition for good
                kind = type(output).__name__.lower()
                log.error("Dropped a %s of %d bytes for agent %r", kind, len(value), output.agent)
                continue
            for topic in self._destinations.get(type(output), (self._topics.reports,)):
                await self._send(topic, value, output.agent.encode(), None)
            if isinstance(output, Audit) and output.forgets():  # or compaction keeps it for ever
                await self._send(self._topics.control, None, output.agent.encode(), None)

    async def append(
        self, records: Iterable[tuple[int, str | None, bytes]]
    ) -> list[asyncio.Future[Any]]:
        """Write (partition, agent, record) to `events`, and give the acknowledgements to come."""
        return [
            await self._send(self._topics.events, record, agent.encode() if agent else None, number)
            for number, agent, record in records
        ]

    async def append_keyed(
        self, records: Iterable[tuple[str | None, bytes]]
    ) -> list[asyncio.Future[Any]]:
        """The same for (agent, record), each to its agent's home partition."""
        return await self.append(
            (home_partition(agent or "", self._partitions), agent, record)
            for agent, record in records
        )

    async def settled(self, acks: Sequence[asyncio.Future[Any]] | None = None) -> None:
        """Wait until the broker has `acks`, or else everything written so far."""
        waiting = list(self._unacknowledged if acks is None else acks)
        if waiting:
            await asyncio.wait(waiting)  # unlike `gather`, this cancels none of them
        for ack in waiting:
            if error := ack.exception():
                raise _refusal(error)

    def note_error(self, topic: str, code: int) -> None:
        """The broker answered so to a write, which the producer will try again."""
        self._errors[topic] = code, time.monotonic()

    def problem(self) -> str | None:
        """Why what is written does not get out, if it does not."""
        for topic, sent in self._unacknowledged.values():  # the oldest comes first
            if (waited := time.monotonic() - sent) <= STALE:
                break
            code, when = self._errors.get(topic, (0, 0.0))
            cause = explain(code) if when > sent else "its leader does not answer"
            return f"Kafka has not taken a write to {topic} for {waited:.0f} s: {cause}"
        return None

    async def _send(
        self, topic: str, value: bytes | None, key: bytes | None, partition: int | None
    ) -> asyncio.Future[Any]:
        producer = self._for_reports if topic == self._topics.reports else self._producer
        ack = await send(producer, topic, value, key, partition)
        self._unacknowledged[ack] = topic, time.monotonic()
        ack.add_done_callback(self._acknowledged)
        return ack

    def _acknowledged(self, ack: asyncio.Future[Any]) -> None:
        if error := ack.exception():
            self._fail(_refusal(error))  # and it stays listed, so no checkpoint passes it
        else:
            del self._unacknowledged[ack]


def _refusal(error: BaseException) -> KafkaRefused:
    return KafkaRefused(f"Kafka refused a write: {error!r}")
