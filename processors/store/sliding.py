"""A sliding window in fixed buckets, so that its cost does not grow with traffic."""

import math
from bisect import bisect_left
from collections.abc import Callable
from itertools import accumulate
from typing import NamedTuple

from msgspec import Struct, msgpack

from trimtab.wire.config.agent import LONGEST_WINDOW
from trimtab.wire.reports import Summary

BUCKETS = 10  # in a window of its configured length
ENOUGH = 20  # values; the window stretches until it holds this many

_unpack = msgpack.Decoder(dict[int, int]).decode


class Bucket(Struct, gc=False, array_like=True):
    start: float
    end: float
    n: int = 0
    total: float = 0.0
    squares: float = 0.0
    bins: dict[int, int] | bytes = {}  # packed, to a tenth of the size, once a later one opens
    lowest: float = math.inf
    lowest_trace: str | None = None

    def counts(self) -> dict[int, int]:
        return _unpack(self.bins) if isinstance(self.bins, bytes) else self.bins


class Moments(NamedTuple):
    n: int
    mean: float
    sd: float

    @property
    def error(self) -> float:
        """The standard error of the mean."""
        return self.sd / math.sqrt(self.n)


class Window(Struct, gc=False):
    buckets: list[Bucket] = []  # oldest first

    def add(
        self, ts: float, value: float, bin: int, trace: str | None, length: float, now: float
    ) -> int:
        """Gives the number of values in its bucket."""
        if not (self.buckets and (bucket := self.buckets[-1]).start <= ts < bucket.end):
            bucket = self._bucket_for(ts, length, now)
        bucket.n += 1
        bucket.total += value
        bucket.squares += value * value
        if isinstance(bins := bucket.bins, bytes):
            bins = bucket.bins = _unpack(bins)
        bins[bin] = bins.get(bin, 0) + 1
        if trace is not None and value < bucket.lowest:
            bucket.lowest, bucket.lowest_trace = value, trace
        return bucket.n

    @property
    def newest(self) -> float:
        return self.buckets[-1].end if self.buckets else 0.0

    def current(self, length: float, now: float) -> list[Bucket]:
        """The buckets that are in the window at `now`."""
        buckets, held, edge = self.buckets, 0, now - length
        for at in range(len(buckets) - 1, -1, -1):
            end = buckets[at].end
            if end <= edge and (held >= ENOUGH or end <= now - LONGEST_WINDOW):
                return buckets[at + 1 :]
            held += buckets[at].n
        return buckets

    def moments(self, length: float, now: float) -> Moments | None:
        return _moments(self.current(length, now))

    def summary(
        self, length: float, now: float, value_of: Callable[[int], float]
    ) -> Summary | None:
        buckets = self.current(length, now)
        if (moments := _moments(buckets)) is None:
            return None
        counts: dict[int, int] = {}
        for bucket in buckets:
            for bin, count in bucket.counts().items():
                counts[bin] = counts.get(bin, 0) + count
        bins = sorted(counts)
        below = list(accumulate(counts[bin] for bin in bins))
        p10, p50, p90, p99 = (
            value_of(bins[bisect_left(below, share * moments.n)]) for share in (0.1, 0.5, 0.9, 0.99)
        )
        span = min(max(now - buckets[0].start, length), LONGEST_WINDOW)
        recent = sum(bucket.n for bucket in buckets if bucket.end > now - length)
        return Summary(*moments, p10, p50, p90, p99, float(span), recent)

    def worst_traces(self, length: float, now: float) -> list[str]:
        buckets = sorted(self.current(length, now), key=lambda bucket: bucket.lowest)
        return list(dict.fromkeys(b.lowest_trace for b in buckets if b.lowest_trace))

    def _bucket_for(self, ts: float, length: float, now: float) -> Bucket:
        buckets = self.buckets
        at = len(buckets)
        while at and buckets[at - 1].start > ts:
            at -= 1
        if at and ts < buckets[at - 1].end:
            return buckets[at - 1]
        width = length / BUCKETS
        start = min(ts // width * width, ts)  # rounding must not leave `ts` outside
        bucket = Bucket(start, start + width)
        if at and isinstance(buckets[at - 1].bins, dict):
            buckets[at - 1].bins = msgpack.encode(buckets[at - 1].bins)
        buckets.insert(at, bucket)
        # A sparse stream opens a small bucket for nearly every value, so it is pruned in bulk.
        if len(buckets) > ENOUGH + BUCKETS or buckets[at - 1].n > 2:
            self.buckets = self.current(length, now)
        return bucket


def _moments(buckets: list[Bucket]) -> Moments | None:
    n, total, squares = 0, 0.0, 0.0
    for bucket in buckets:
        n += bucket.n
        total += bucket.total
        squares += bucket.squares
    if not n:
        return None
    variance = max(squares - total * total / n, 0.0) / max(n - 1, 1)
    return Moments(n, total / n, math.sqrt(variance))
