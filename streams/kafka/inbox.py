"""Fetched records that wait to be applied together.

After a pause of a few milliseconds the CPU's caches are cold, and an event costs over twice
as much. So a busy worker applies its records in rounds, and at once only where someone is waiting.
"""

import asyncio
import math
import time
from collections.abc import Callable
from dataclasses import dataclass
from enum import IntEnum
from typing import Protocol

from aiokafka import TopicPartition

from trimtab.streams.kafka.chunks import Chunk
from trimtab.wire.records import Arrived

ROUND_SECONDS = 0.2  # between rounds, and so the longest that a record waits
_HURRIED_ROUND_SECONDS = 0.05  # so that few records are ahead of an awaited one
_CHUNKS_AT_ONCE = 5  # of a round; live, that is under a millisecond of work
_FULL_BYTES = 512 << 10  # more would save nothing
_EXPECTANT_SECONDS = 900.0  # after a record that someone waited for


class Haste(IntEnum):
    """How soon a record is wanted, as the milliseconds for which the broker may gather them."""

    AT_ONCE = 2
    SOON = 20
    NONE = 100


class RecordTaker(Protocol):
    """Takes one partition's records, in order, from the offset that it asked for."""

    def haste(self, text: bytes) -> Haste:
        """NONE unless someone may be waiting for what comes of the records in it."""

    async def take(self, records: list[Arrived]) -> None: ...

    def out_of_range(self) -> None:
        """The log no longer has the next offset. Nothing more comes until it subscribes again."""


@dataclass(eq=False)
class Subscription:
    """Compared by identity, so records that were fetched for an earlier one are never taken."""

    place: TopicPartition
    reader: RecordTaker
    offset: int  # the next to fetch
    is_in_range: bool = True


class Inbox:
    """`wake` is called whenever there is something to `pop`."""

    def __init__(self, wake: Callable[[], None]) -> None:
        self._wake = wake
        self._chunks: dict[Subscription, list[Chunk]] = {}
        self._bytes = 0
        self._awaited: list[Subscription] = []
        self._round: list[Subscription] = []  # what is left of it
        self._next_round = 0.0
        self._timer: asyncio.TimerHandle | None = None
        self._last_came = {Haste.AT_ONCE: -math.inf, Haste.SOON: time.monotonic()}

    def __contains__(self, subscription: Subscription) -> bool:
        return subscription in self._chunks

    @property
    def is_full(self) -> bool:
        return self._bytes >= _FULL_BYTES

    def expected_haste(self) -> Haste:
        """The greatest of any recent record, since more of its kind are likely."""
        lately = time.monotonic() - _EXPECTANT_SECONDS
        for haste, came in self._last_came.items():
            if came > lately:
                return haste
        return Haste.NONE

    def put(self, subscription: Subscription, chunk: Chunk) -> None:
        """Raises KafkaError for records that are damaged."""
        self._chunks.setdefault(subscription, []).append(chunk)
        self._bytes += len(chunk.batches)
        if self._bytes >= _FULL_BYTES:
            self._begin_round()
            return
        if self._timer is None:
            wait = self._next_round - time.monotonic()
            self._timer = asyncio.get_running_loop().call_later(wait, self._begin_round)
        if (haste := subscription.reader.haste(chunk.text())) is not Haste.NONE:
            self._last_came[haste] = time.monotonic()
            self._awaited.append(subscription)
            self._wake()

    def pop(self) -> tuple[Subscription, list[Chunk]] | None:
        """All that waits of a partition with an awaited record, or else a little of the round."""
        subscriptions = self._awaited or self._round
        while subscriptions and subscriptions[0] not in self._chunks:
            del subscriptions[0]
            subscriptions = self._awaited or self._round
        if not subscriptions:
            return None
        waiting = self._chunks[subscription := subscriptions[0]]
        count = len(waiting) if self._awaited else _CHUNKS_AT_ONCE
        chunks, waiting[:] = waiting[:count], waiting[count:]
        if not waiting:
            del self._chunks[subscription], subscriptions[0]
        self._bytes -= sum(len(chunk.batches) for chunk in chunks)
        return subscription, chunks

    def _begin_round(self) -> None:
        if self._timer:
            self._timer.cancel()
        gap = _HURRIED_ROUND_SECONDS if self.expected_haste() is Haste.AT_ONCE else ROUND_SECONDS
        self._timer, self._next_round = None, time.monotonic() + gap
        self._round = list(self._chunks)
        self._wake()
