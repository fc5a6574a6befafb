"""Named columns of numbers on one time axis, in bounded memory."""

import math
from array import array
from bisect import bisect_left
from collections.abc import Iterable, Mapping
from itertools import compress
from typing import TypeAlias

from msgspec import Struct

Key: TypeAlias = tuple[str, str]  # what is measured, and of which judge, member or knob

MAX_COLUMNS = 80  # more lines than this cannot be read, and would let one agent take the memory
KEPT_BY_THINNING = 0.75  # so that thinning runs once for many rows
DIGITS = 5  # significant; all that a chart shows, and fewer than a 32-bit float holds


class Column(Struct):
    kind: str
    name: str
    values: list[float | None]


class Table(Struct):
    times: list[float]
    columns: list[Column]


class Series:
    """At most `capacity` rows. When full, the older a stretch is the fewer rows it keeps."""

    def __init__(self, capacity: int) -> None:
        self._capacity = capacity
        self._times = array("d")
        self._columns: dict[Key, array[float]] = {}

    def add(self, ts: float, row: Mapping[Key, float | None], pinned: Iterable[float] = ()) -> None:
        """Rows may come in any order, and twice. Thinning spares those around a `pinned` time."""
        times, columns = self._times, self._columns
        at = bisect_left(times, ts)
        if at == len(times) or times[at] != ts:
            times.insert(at, ts)
            for column in columns.values():
                column.insert(at, math.nan)
        for key, value in row.items():
            if value is None:
                continue
            if key not in columns and len(columns) < MAX_COLUMNS:
                columns[key] = array("f", [math.nan]) * len(times)
            if key in columns:
                columns[key][at] = value
        if len(times) > self._capacity:
            self._thin(pinned)

    def table(self) -> Table:
        columns = [Column(*key, _readable(values)) for key, values in self._columns.items()]
        return Table(list(self._times), columns)

    def sample(self, key: Key, times: Iterable[float]) -> list[float | None]:
        """The first value at or after each time; None before the series begins."""
        column, known = self._columns.get(key), self._times
        if column is None:
            return []
        last = len(known) - 1
        return _readable(
            column[min(bisect_left(known, ts), last)] if ts >= known[0] else math.nan
            for ts in times
        )

    @property
    def span(self) -> float:
        return self._times[-1] - self._times[0] if self._times else 0.0

    def _thin(self, pinned: Iterable[float]) -> None:
        times, room = self._times, int(self._capacity * KEPT_BY_THINNING)
        spared = [bisect_left(times, ts) for ts in sorted(pinned)[-room // 8 :]]
        density = room / 2
        while True:
            keep = _survivors(times, density)
            for at in spared:
                for near in (max(at - 1, 0), min(at, len(times) - 1)):
                    keep[near] = True
            if sum(keep) <= room:
                break
            density /= 2
        self._times = array("d", compress(times, keep))
        columns = {key: array("f", compress(old, keep)) for key, old in self._columns.items()}
        self._columns = {k: new for k, new in columns.items() if not all(map(math.isnan, new))}


def _survivors(times: "array[float]", density: float) -> list[bool]:
    """The first row of each slot, a slot being about `age / density` long; and the newest row.

    Slots are aligned powers of two, so they only ever merge, and thinning again loses no more.
    """
    newest, keep = times[-1], [True] * len(times)
    for at in range(1, len(times) - 1):
        slot = math.ldexp(1.0, math.frexp((newest - times[at]) / density)[1])
        keep[at] = times[at] // slot != times[at - 1] // slot
    return keep


def _readable(values: Iterable[float]) -> list[float | None]:
    return [float(f"{value:.{DIGITS}g}") if math.isfinite(value) else None for value in values]
