"""Scores by segment and by time, so that a shift can be traced to a change in the mix."""

import math
import struct
import zlib
from collections.abc import Callable, Collection, Iterator

import numpy as np
from msgspec import Struct, msgpack
from numpy.typing import NDArray

from trimtab.core.units import DAY
from trimtab.processors.monitor.history import Floats, Mask
from trimtab.processors.store.blob import Blob

OTHER = ""  # scores with no segment, or with one too many
KEPT_SCORES = 200  # at least this many of the newest keep their own times

PACK = struct.Struct("<df").pack
_SCORE = np.dtype([("ts", "<f8"), ("value", "<f4")])


class SegmentTally(Struct, array_like=True, gc=False):
    n: float = 0.0
    total: float = 0.0
    squares: float = 0.0

    @classmethod
    def of(cls, values: Floats) -> "SegmentTally":
        return cls(float(values.size), float(values.sum()), float(values @ values))

    @property
    def mean(self) -> float:
        return self.total / self.n

    @property
    def variance(self) -> float:
        return max(self.squares / self.n - self.mean**2, 0.0)

    def __add__(self, other: "SegmentTally") -> "SegmentTally":
        return SegmentTally(
            self.n + other.n, self.total + other.total, self.squares + other.squares
        )


Tallies = dict[str, SegmentTally]


class _Day(Struct, array_like=True):
    first: float = math.inf
    last: float = 0.0
    tallies: Tallies = {}

    def add(self, first: float, last: float, tallies: Tallies, cap: int) -> None:
        self.first, self.last = min(self.first, first), max(self.last, last)
        for name, tally in tallies.items():
            if name not in self.tallies and len(self.tallies) >= cap:
                self._make_room(tally.n)
            add_to(self.tallies, name, tally, cap)

    def _make_room(self, scores: float) -> None:
        """A segment with fewer scores than a newcomer counts as OTHER from now on."""
        tallies = self.tallies
        for name in sorted(tallies.keys() - {OTHER}, key=lambda name: (tallies[name].n, name))[:2]:
            if tallies[name].n < scores:  # two, since OTHER may need a place as well
                add_to(tallies, OTHER, tallies.pop(name))


def add_to(tallies: Tallies, name: str, tally: SegmentTally, cap: float = math.inf) -> None:
    name = name if name in tallies or len(tallies) < cap else OTHER
    tallies[name] = tallies[name] + tally if name in tallies else tally


class SegmentLedger(Struct):
    """To add a score, append PACK(ts, value) to its segment in `recent`, and count it."""

    recent: dict[str, bytearray] = {}
    count: int = 0
    open: dict[int, _Day] = {}  # the newest day
    sealed: Blob | None = None
    refused: int = 0  # scores whose segment had no room, and that nobody has counted yet

    def place_for(self, segment: str, cap: int) -> bytearray:
        """For a segment that is not in `recent`. With no room, it counts as OTHER."""
        self.refused += len(self.recent) >= cap
        return self.recent.setdefault(segment if len(self.recent) < cap else OTHER, bytearray())

    def fold(self, cap: int) -> None:
        """Move the older of the recent scores into their days."""
        recent = list(self._recent())
        middle = np.sort(np.concatenate([scores["ts"] for _, scores in recent]))[KEPT_SCORES - 1]
        self.recent, self.count = {}, 0
        for name, scores in recent:
            old, new = scores[scores["ts"] <= middle], scores[scores["ts"] > middle]
            numbers = old["ts"] // DAY
            for number in dict.fromkeys(numbers.tolist()):
                own = old[numbers == number]
                first, last = float(own["ts"].min()), float(own["ts"].max())
                day = self.open.setdefault(int(number), _Day())
                day.add(first, last, {name: SegmentTally.of(own["value"].astype(float))}, cap)
            if new.size:
                self.recent[name] = bytearray(new.tobytes())
                self.count += new.size
        if len(self.open) > 1:
            days = self._sealed()
            for number in sorted(self.open)[:-1]:
                day = self.open.pop(number)
                days.setdefault(number, _Day()).add(day.first, day.last, day.tallies, cap)
            self._seal(days)

    def tally(self, wanted: Callable[[Floats, Floats], Mask]) -> Tallies:
        """Add up the scores and whole days for whose start and end times `wanted` is true."""
        tallies: Tallies = {}
        for name, scores in self._recent():
            if (chosen := scores[wanted(scores["ts"], scores["ts"])]).size:
                tallies[name] = SegmentTally.of(chosen["value"].astype(float))
        for day in *self._sealed().values(), *self.open.values():
            if wanted(np.array([day.first]), np.array([day.last]))[0]:
                for name, tally in day.tallies.items():
                    add_to(tallies, name, tally)
        return tallies

    def keep_days(self, wanted: Collection[int]) -> None:
        days = self._sealed()
        if len(kept := {number: days[number] for number in days if number in wanted}) < len(days):
            self._seal(kept)

    def _recent(self) -> Iterator[tuple[str, NDArray[np.void]]]:
        return ((name, np.frombuffer(bytes(data), _SCORE)) for name, data in self.recent.items())

    def _sealed(self) -> dict[int, _Day]:
        if self.sealed is None:
            return {}
        return msgpack.decode(zlib.decompress(self.sealed.data), type=dict[int, _Day])

    def _seal(self, days: dict[int, _Day]) -> None:
        self.sealed = Blob(zlib.compress(msgpack.encode(days), 1))
