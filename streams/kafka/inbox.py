"""Fetched records that wait to be applied together.

After a pause of a few milliseconds the processor's caches are cold, and an event costs over twice
as much. So a busy worker applies its records in rounds, and at once only where an agent may be
waiting for an action.
"""

import asyncio
from collections.abc import Callable

from trimtab.streams.kafka.fetching import Batches, Subscription
from trimtab.wire.records import Arrived

ROUND_SECONDS = 0.1  # between rounds, and so the longest that a record waits
_ENOUGH = 500  # records; more would save nothing


class Inbox:
    """`wake` is called whenever there is something to `pop`."""

    def __init__(self, wake: Callable[[], None]) -> None:
        self._wake, self._loop = wake, asyncio.get_running_loop()
        self._records: dict[Subscription, list[Arrived]] = {}
        self._count = 0
        self._due: list[Subscription] = []  # the last goes first
        self._next_round = 0.0
        self._timer: asyncio.TimerHandle | None = None

    def __contains__(self, subscription: Subscription) -> bool:
        return subscription in self._records

    @property
    def is_full(self) -> bool:
        return self._count >= _ENOUGH

    def put(self, batches: Batches) -> None:
        for subscription, records in batches:
            self._records.setdefault(subscription, []).extend(records)
            self._count += len(records)
        if self.is_full or self._loop.time() >= self._next_round:
            self._begin_round()
        elif self._timer is None:
            self._timer = self._loop.call_at(self._next_round, self._begin_round)
        if self.is_full:
            return  # in a backlog, nothing is prompt
        for subscription, records in batches:
            if subscription.reader.is_awaited(records):
                self._due.append(subscription)
                self._wake()

    def pop(self) -> tuple[Subscription, list[Arrived]] | None:
        """All that waits of the next partition that is due."""
        while self._due:
            if (records := self._records.pop(subscription := self._due.pop(), None)) is not None:
                self._count -= len(records)
                return subscription, records
        return None

    def _begin_round(self) -> None:
        if self._timer:
            self._timer.cancel()
        self._timer, self._next_round = None, self._loop.time() + ROUND_SECONDS
        self._due = [*reversed(self._records)]
        self._wake()
