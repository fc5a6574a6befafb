"""What a value was at a past time, for scores that arrive late."""

from bisect import bisect_right

from msgspec import Struct, field

from trimtab.processors.seams.context import FRESH
from trimtab.processors.store.packed import Doubles

CHANGES = 512  # kept; at one a second, far longer than a judge that steers is late
KEPT_FOR = 2 * FRESH  # seconds; only what is fresh is looked up, from its turn's start


class Timeline(Struct, array_like=True):
    times: Doubles = field(default_factory=Doubles)
    values: Doubles = field(default_factory=Doubles)
    whole: bool = True  # nothing has been forgotten

    def record(self, now: float, value: float) -> None:
        if self.values and self.values[-1] == value:
            return
        self.times.append(now)
        self.values.append(value)
        replaced = bisect_right(self.times, now - KEPT_FOR) - 1
        if (gone := max(len(self.times) - CHANGES, replaced)) > 0:
            del self.times[:gone], self.values[:gone]
            self.whole = False

    def at(self, ts: float, before: float) -> float | None:
        """`before` is the value until the first record. None if `ts` has been forgotten."""
        if place := bisect_right(self.times, ts):
            return self.values[place - 1]
        return before if self.whole else None

    def since(self, ts: float) -> list[float]:
        return self.values[max(bisect_right(self.times, ts) - 1, 0) :].tolist()
