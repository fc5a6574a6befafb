"""Reads one agent's stored state from the changelog, without disturbing its owner."""

import asyncio
import contextlib
import time
from dataclasses import dataclass, field

from aiokafka import TopicPartition

from trimtab.streams.kafka.changelog import Pieces
from trimtab.streams.kafka.cluster import Cluster, read_to_end

KEPT_AGENTS = 16  # that people are looking at; each takes up to a megabyte
KEPT_SECONDS = 900.0  # since the last look; far less than Kafka keeps a deletion


@dataclass
class _Seen:
    pieces: Pieces = field(default_factory=Pieces)
    next_offset: int | None = None
    at: float = field(default_factory=time.monotonic)


class Peek:
    """The first look reads the agent's whole partition, and later ones only what is new."""

    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self._seen: dict[str, _Seen] = {}
        self._reading = asyncio.Lock()  # events come first

    async def state(self, agent: str, partition: int) -> dict[str, bytes]:
        """Raises KafkaError. A read that is cut short carries on at the next look."""
        place = TopicPartition(self._cluster.topics.changelog, partition)
        ending = f"agent/{agent}".encode()  # of its own key, and those of its blobs
        async with self._reading:
            seen = self._recall(agent)
            reading = read_to_end(self._cluster, place, seen.next_offset)
            async with contextlib.aclosing(reading) as batches:
                async for records in batches:
                    for record in records:
                        if record.key.endswith(ending):
                            seen.pieces.add(record)
                        seen.next_offset = record.offset + 1
                    await asyncio.sleep(0)
            return seen.pieces.joined()

    def _recall(self, agent: str) -> _Seen:
        now = time.monotonic()
        fresh = {name: each for name, each in self._seen.items() if now - each.at < KEPT_SECONDS}
        seen = fresh.pop(agent, None) or _Seen()
        seen.at = now
        self._seen = dict([*fresh.items()][1 - KEPT_AGENTS :]) | {agent: seen}
        return seen
