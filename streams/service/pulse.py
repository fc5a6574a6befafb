"""The proof that a partition is alive: a recent tick has come back through its log and engine."""

import time
from collections import deque

from trimtab.processors.engine.partition import Partition

STALE = 15.0  # seconds; several ticks, and longer than a rebalance after a worker dies
_WAITING = 1000  # ticks; in a longer backlog, forgetting the oldest only delays the good news


class Pulse:
    def __init__(self, partition: Partition) -> None:
        self._partition = partition
        self._waiting: deque[tuple[int, float]] = deque(maxlen=_WAITING)
        self._returned: float | None = None  # when the last tick to come back had been sent
        self._last_tick, self._ticked = partition.state.last_tick, time.monotonic()

    def logged(self, offset: int, sent: float) -> None:
        """The log has a record that was sent at that time, by the monotonic clock."""
        self._catch_up()
        self._waiting.append((offset, sent))

    def problem(self) -> str | None:
        self._catch_up()
        now, number = time.monotonic(), self._partition.number
        if self._returned is None:
            return f"waiting for a first tick to come through partition {number}"
        if (age := now - self._returned) > STALE:
            if self._waiting:
                behind = self._waiting[-1][0] - self._partition.state.offset
                return f"partition {number} is {age:.0f} s and {behind} records behind its log"
            return f"no tick could be written to the log of partition {number} for {age:.0f} s"
        if (age := now - self._ticked) > STALE:
            return f"the engine's clock has stood still in partition {number} for {age:.0f} s"
        return None

    def _catch_up(self) -> None:
        state = self._partition.state
        while self._waiting and self._waiting[0][0] <= state.offset:
            self._returned = self._waiting.popleft()[1]
        if state.last_tick != self._last_tick:
            self._last_tick, self._ticked = state.last_tick, time.monotonic()
