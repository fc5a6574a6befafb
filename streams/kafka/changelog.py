"""One partition's stored state: a compacted topic that is written only in transactions.

The transactional id names the partition, not the worker. Taking it makes the broker abort what
the last owner left half-written and refuse whatever that owner tries later.
"""

import asyncio
import time
from collections import defaultdict
from collections.abc import Iterator, Mapping

from aiokafka import ConsumerRecord, TopicPartition
from aiokafka.errors import IllegalOperation, KafkaError

from trimtab.streams.kafka import internals
from trimtab.streams.kafka.cluster import Cluster, close, explain, read_to_end, send
from trimtab.wire.records import MAX_RECORD_BYTES

_TRANSACTION_TIMEOUT_MS = 300_000  # only the next owner reads here, and it aborts what is open
_PATIENT_SECONDS = 0.5  # for which a write gives way; in a backlog, each time would take as long


class Pieces:
    """Puts the records of a changelog together again."""

    def __init__(self) -> None:
        self.of: dict[str, dict[int, bytes]] = defaultdict(dict)

    def add(self, record: ConsumerRecord) -> None:
        number, _, key = record.key.decode().partition(":")
        parts = self.of[key]
        if record.value is None:
            parts.pop(int(number), None)
        else:
            parts[int(number)] = record.value
        if not parts:
            del self.of[key]

    def joined(self) -> dict[str, bytes]:
        return {
            key: b"".join(parts[n] for n in range(len(parts))) for key, parts in self.of.items()
        }


class Changelog:
    def __init__(self, cluster: Cluster, index: int) -> None:
        self._cluster = cluster
        self._index = index
        self._pieces: dict[str, int] = {}  # of the values that have more than one
        self._producer = cluster.producer(
            transactional_id=f"{cluster.topics.changelog}.{index}",
            transaction_timeout_ms=_TRANSACTION_TIMEOUT_MS,
        )
        self.problem: str | None = None  # why the write under way is being tried again
        internals.on_write_error(self._producer, self._note_error)

    async def take(self) -> dict[str, bytes]:
        """Fence every earlier owner, then read the last checkpoint that one of them committed."""
        await self._producer.start()
        pieces, place = Pieces(), TopicPartition(self._cluster.topics.changelog, self._index)
        async for records in read_to_end(self._cluster, place):
            for record in records:
                pieces.add(record)
        self._pieces = {key: len(parts) for key, parts in pieces.of.items() if len(parts) > 1}
        return pieces.joined()

    async def write(self, changes: Mapping[str, bytes | None], next_offset: int) -> None:
        """Store all of `changes` or none; None deletes a key. Raises KafkaError if fenced.

        The group's offset goes along for the sake of lag monitors. Recovery never reads it.
        """
        try:
            await self._transact(changes, next_offset)
        except (IllegalOperation, AssertionError) as error:  # aiokafka's words, once it has failed
            raise KafkaError(f"the transaction was cut short: {error}") from error
        self.problem = None

    async def close(self) -> None:
        await close(self._producer)

    async def _transact(self, changes: Mapping[str, bytes | None], next_offset: int) -> None:
        producer, topics = self._producer, self._cluster.topics
        await producer.begin_transaction()
        writes, hurry_at = [], time.monotonic() + _PATIENT_SECONDS
        for key, value in changes.items():
            for name, piece in self._records(key, value):
                writes.append(await send(producer, topics.changelog, piece, name, self._index))
                if time.monotonic() < hurry_at:
                    await asyncio.sleep(0)  # `send` does not yield while it has room
        for write in writes:
            await write  # aiokafka would commit a transaction in which a write had failed
        position = {TopicPartition(topics.events, self._index): next_offset}
        await producer.send_offsets_to_transaction(position, topics.group)
        await producer.commit_transaction()

    def _note_error(self, topic: str, code: int) -> None:
        self.problem = f"Kafka does not take writes to {topic}: {explain(code)}"

    def _records(self, key: str, value: bytes | None) -> Iterator[tuple[bytes, bytes | None]]:
        """The value's pieces, then deletions of the pieces that it no longer has."""
        pieces: list[bytes | None] = []
        if value is not None:
            pieces += (
                value[at : at + MAX_RECORD_BYTES]
                for at in range(0, len(value) or 1, MAX_RECORD_BYTES)
            )
        before = self._pieces.pop(key, 1)
        if len(pieces) > 1:
            self._pieces[key] = len(pieces)
        pieces += [None] * (before - len(pieces))
        return ((f"{number}:{key}".encode(), piece) for number, piece in enumerate(pieces))
