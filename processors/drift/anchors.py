"""A judge's scores of frozen outputs. Only the judge can move them.

Each item's oldest scores are its reference, and later ones are paired with that.
"""

import math
import struct
from typing import NamedTuple

import numpy as np
from msgspec import Struct, field
from numpy.typing import NDArray
from xxhash import xxh32_intdigest

from trimtab.core.units import DAY
from trimtab.processors.drift.attribution import SMALLEST_PART, Shift
from trimtab.processors.monitor.history import Floats
from trimtab.processors.store.blob import Blob

REFERENCE_SCORES = 4  # per item
RECENT_SCORES = 400  # over all items, and at least two of each
MAX_ITEMS = 1_000
FEWEST_ITEMS = 8  # to size a shift from
SMALL_SET = 15  # items; most ratings do not move, so this few understate the variance by half
SURE_Z = 4.4  # every recent stretch is tested, again and again, so 2.58 would cry wolf
STALE = 7 * DAY
TIE_BREAK = 1e-6  # seconds; an onset must be able to fall between scores that share a time

_PACKED = struct.Struct("<dIf")
_RECORD = np.dtype([("ts", "<f8"), ("item", "<u4"), ("value", "<f4")])


class _Pairs(NamedTuple):
    """Scores less their item's reference, newest first."""

    ts: Floats
    item: NDArray[np.intp]
    change: Floats
    noise: float  # variance of a change under an unchanged judge, as far as references show it
    references: int  # scores behind the references of these items


class AnchorScores(Struct):
    stored: Blob = field(default_factory=Blob)  # sorted by item, then time
    pending: bytearray = bytearray()
    items: int = 0
    last_seen: float = 0.0
    checked: float = 0.0
    onset: float | None = None  # of the judge's drift
    shift: tuple[float, float] | None = None  # and its standard error
    offset: float = 0.0  # the bias that has been accepted
    recalibrated: float = 0.0  # references are from this time on

    @property
    def bias(self) -> float:
        """All that the judge is known to add, whether accepted or not."""
        return self.offset + (self.shift[0] if self.shift and self.onset is not None else 0.0)

    @property
    def unchecked(self) -> int:
        return len(self.pending) // _PACKED.size

    def add(self, item: str, ts: float, value: float) -> None:
        if ts <= self.last_seen < ts + 1:
            ts = self.last_seen + TIE_BREAK
        self.pending += _PACKED.pack(ts, xxh32_intdigest(item.encode()), value)
        self.last_seen = max(self.last_seen, ts)

    def check(self) -> int:
        """Decide whether the judge is drifting. Gives the number of scores with no room."""
        refused = self._store(self._records())
        pairs = self._pairs(self.onset)
        if self.onset is None:
            self.onset = _find_onset(pairs)
        elif (calm := _find_recovery(pairs)) is not None:
            records = self._records()
            self._store(records[(records["ts"] < self.onset) | (records["ts"] >= calm)])
            self.onset, pairs = None, self._pairs(None)
        shift = _by_item(pairs) if self.onset is None else self.since(self.onset)
        self.shift = None if shift is None else (shift.size, shift.error)
        return refused

    def since(self, onset: float) -> Shift | None:
        """The paired shift of what was re-scored from `onset` on; None if too little was."""
        if onset <= self.recalibrated and self.onset is None:
            return _by_item(self._pairs(None))  # every reference is newer than the onset
        if onset <= self.recalibrated:
            onset = self.onset or onset
        pairs = self._pairs(min(onset, self.onset or onset))
        late = pairs.ts >= onset
        return _by_item(pairs._replace(item=pairs.item[late], change=pairs.change[late]))

    def recalibrate(self) -> float:
        """Adopt the drifted judge: its shift joins the offset, and its scores become reference."""
        size, records = self.shift[0] if self.shift else 0.0, self._records()
        self.recalibrated = self.last_seen
        self._store(records[records["ts"] >= (self.onset or 0.0)])
        self.offset, self.onset, self.shift = self.offset + size, None, None
        return size

    def _records(self) -> NDArray[np.void]:
        records = np.frombuffer(self.stored.data + self.pending, _RECORD)
        return records[np.lexsort((records["ts"], records["item"]))] if self.pending else records

    def _store(self, records: NDArray[np.void]) -> int:
        """Keep each item's oldest and newest scores. Over the cap, the best known items stay."""
        item, rank, count = _ranks(records)
        self.items = min(int(item.max(initial=-1)) + 1, MAX_ITEMS)
        newest = max(RECENT_SCORES // max(self.items, 1), 2)
        last = records["ts"][rank == count - 1]
        standing = np.lexsort((-last, -np.minimum(count[rank == 0], 2), last < last.max() - STALE))
        room = np.isin(item, standing[:MAX_ITEMS])
        kept = room & ((rank < REFERENCE_SCORES) | (rank >= count - newest))
        self.stored, self.pending = Blob(records[kept].tobytes()), bytearray()
        return int((~room).sum())

    def _pairs(self, onset: float | None) -> _Pairs:
        records = self._records()
        item, rank, count = _ranks(records)
        ts, value = records["ts"], records["value"].astype(float)
        early = 2 * rank < count if onset is None else ts < onset
        reference = early & (rank < REFERENCE_SCORES)
        n = np.bincount(item, reference)
        change = value - (np.bincount(item, value * reference) / np.maximum(n, 1))[item]
        freedom = reference.sum() - np.count_nonzero(n)
        noise = float(change[reference] @ change[reference] / max(freedom, 1))
        paired = np.flatnonzero(~early & (n[item] > 0) if onset is not None else ~reference)
        order = paired[np.argsort(-ts[paired], kind="stable")]
        references = int(n[np.unique(item[order])].sum())
        return _Pairs(ts[order], item[order], change[order], noise, references)


def _ranks(records: NDArray[np.void]) -> tuple[NDArray[np.intp], ...]:
    """For each record: its item's number, its place among that item's scores, and their count."""
    _, starts, item, counts = np.unique(records["item"], True, True, True)
    return item, np.arange(item.size) - starts[item], counts[item]


def _by_item(pairs: _Pairs) -> Shift | None:
    """Items are the units: the judge treats each in its own way, however often it is asked."""
    n = np.bincount(pairs.item)
    means = np.bincount(pairs.item, pairs.change)[n > 0] / n[n > 0]
    if means.size < FEWEST_ITEMS:
        return None
    variance = means.var(ddof=1) / means.size * (1 + SMALL_SET / means.size)
    return Shift(float(means.mean()), math.sqrt(variance))


def _z_scores(pairs: _Pairs, change: Floats) -> Floats:
    """Of the sum of the newest 1, 2, 3... changes. Self-normalised, so outliers cannot fire it."""
    k = np.arange(1, change.size + 1)
    variance = np.maximum(np.cumsum(change**2), k * max(pairs.noise, SMALLEST_PART**2))
    shared = 1 + np.maximum(k / max(pairs.references, 1) - 1, 0)  # repeats reuse a reference
    return np.asarray(np.cumsum(change) / np.sqrt(variance * shared))


def _find_onset(pairs: _Pairs) -> float | None:
    k = np.arange(1, pairs.change.size + 1)
    sums = np.abs(np.cumsum(pairs.change))
    large = sums > k * SMALLEST_PART
    z = np.abs(_z_scores(pairs, pairs.change)) * large
    if not z.size or z.max() <= SURE_Z:
        return None
    # Not where z peaks: a shift swells the variance that z divides by, so that is too early.
    return float(pairs.ts[np.argmax(sums / np.sqrt(k) * large)])


def _find_recovery(pairs: _Pairs) -> float | None:
    """From when the newest scores are near their references, and surely not at the shift."""
    if not pairs.change.size:
        return None
    k, sums = np.arange(1, pairs.change.size + 1), np.cumsum(pairs.change)
    if abs(sums[-1] / k[-1]) < SMALLEST_PART / 2:
        return float(pairs.ts[0])
    earlier = (sums[-1] - sums) / np.maximum(k[-1] - k, 1)
    gain = np.abs(earlier) - np.abs(sums / k)
    error = np.maximum(pairs.change.std(), SMALLEST_PART) * np.sqrt(k[-1] / k / (k[-1] - k + 1))
    z = gain / error * (np.abs(sums / k) < np.abs(earlier) / 3) * (k >= FEWEST_ITEMS)
    return float(pairs.ts[z.argmax()]) if z.max() > SURE_Z else None
