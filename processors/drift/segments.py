"""Scores by segment and by time, so that a shift can be traced to a change in the mix."""

import math
import struct
from collections.abc import Callable, Iterator

import numpy as np
from msgspec import Struct, msgpack

from trimtab.processors.blob import Blob
from trimtab.processors.monitor.history import DAY, Floats, Mask

OTHER = ""  # scores with no segment, or with one too many
KEPT_SCORES = 400  # at least this many of the newest keep their own times

_SCORE = struct.Struct("<dd")  # time and value


class Tally(Struct, array_like=True, gc=False):
    n: float = 0.0
    total: float = 0.0
    squares: float = 0.0

    @classmethod
    def of(cls, values: Floats) -> "Tally":
        return cls(float(values.size), float(values.sum()), float(values @ values))

    @property
    def mean(self) -> float:
        return self.total / self.n

    @property
    def variance(self) -> float:
        return max(self.squares / self.n - self.mean**2, 0.0)

    def __add__(self, other: "Tally") -> "Tally":
        return Tally(self.n + other.n, self.total + other.total, self.squares + other.squares)


Tallies = dict[str, Tally]


class _Day(Struct, array_like=True):
    first: float = math.inf
    last: float = 0.0
    tallies: Tallies = {}


class Ledger(Struct):
    recent: dict[str, bytearray] = {}
    count: int = 0  # in `recent`
    days: dict[int, Blob] = {}

    def add(self, segment: str, ts: float, value: float, cap: int) -> bool:
        """False if there is no room for the segment, in which case the score counts as OTHER."""
        fits = segment in self.recent or len(self.recent) < cap
        scores = self.recent.get(name := segment if fits else OTHER)
        if scores is None:
            scores = self.recent[name] = bytearray()
        scores += _SCORE.pack(ts, value)
        self.count += 1
        if self.count >= 2 * KEPT_SCORES:
            self._fold(cap)
        return fits

    def tally(self, wanted: Callable[[Floats, Floats], Mask]) -> Tallies:
        """Add up the scores and whole days for whose start and end times `wanted` is true."""
        tallies: Tallies = {}
        for name, times, values in self._recent():
            if (chosen := values[wanted(times, times)]).size:
                tallies[name] = Tally.of(chosen)
        for day in map(self._day, self.days):
            if wanted(np.array([day.first]), np.array([day.last]))[0]:
                for name, tally in day.tallies.items():
                    tallies[name] = tallies.get(name, Tally()) + tally
        return tallies

    def keep_days(self, wanted: Callable[[int], bool]) -> None:
        self.days = {day: blob for day, blob in self.days.items() if wanted(day)}

    def _recent(self) -> Iterator[tuple[str, Floats, Floats]]:
        for name, packed in self.recent.items():
            times, values = np.frombuffer(bytes(packed), "<f8").reshape(-1, 2).T
            yield name, times, values

    def _day(self, number: int) -> _Day:
        return msgpack.decode(self.days[number].data, type=_Day) if number in self.days else _Day()

    def _fold(self, cap: int) -> None:
        """Move the older half of the recent scores into their days."""
        recent, days = list(self._recent()), dict[int, _Day]()
        middle = np.sort(np.concatenate([times for _, times, _ in recent]))[KEPT_SCORES - 1]
        self.recent, self.count = {}, 0
        for name, times, values in recent:
            old, numbers = times <= middle, times // DAY
            for number in map(int, dict.fromkeys(numbers[old].tolist())):
                day = days[number] = days.get(number) or self._day(number)
                own = old & (numbers == number)
                day.first = min(day.first, float(times[own].min()))
                day.last = max(day.last, float(times[own].max()))
                key = name if name in day.tallies or len(day.tallies) < cap else OTHER
                day.tallies[key] = day.tallies.get(key, Tally()) + Tally.of(values[own])
            if kept := np.column_stack([times[~old], values[~old]]).astype("<f8").tobytes():
                self.recent[name] = bytearray(kept)
                self.count += len(kept) // _SCORE.size
        self.days |= {number: Blob(msgpack.encode(day)) for number, day in days.items()}
