"""How far a healthy source moves all its agents together: its daily cycle, and its bad days."""

from collections.abc import Sequence

from msgspec import Struct

from trimtab.core.units import HOUR
from trimtab.processors.fleet.pooling import Cell, Estimate, pool, read
from trimtab.processors.fleet.signals import SCALES, SPANS
from trimtab.wire.reports.sources import Signal

SAMPLE_EVERY = 5 * HOUR  # does not divide a day, so the samples go round the clock
HELD_BACK = 5  # samples, or a day: an incident must not be learnt before it is found
KEEP = 0.99  # of what is known, at each sample: a memory of three weeks
CLIP = 3.0  # standard deviations, so that one incident teaches little
CAUTION, CAUTION_SAMPLES = 2.0, 3  # a new source is taken to wander this many times the usual
SHORTEST = SPANS.index(3 * HOUR)  # stands for the shorter spans, whose tallies are soon stale


class Weather(Struct, array_like=True):
    signal: Signal
    sums: dict[int, tuple[float, float]] = {}  # by span: weighted variances, and their weight
    pending: list[list[Estimate]] = []
    sampled: float = 0.0

    def wander(self, span: int) -> float:
        """As a variance."""
        total, weight = self._sums(max(span, SHORTEST))
        return max(total / weight, SCALES[self.signal].shared_wander ** 2)

    def sample(self, cells: Sequence[Cell], now: float) -> None:
        spans, self.sampled = range(SHORTEST, len(SPANS)), now
        self.pending.append([pool(read(cells, span, now)) for span in spans])
        if len(self.pending) > HELD_BACK:
            for span, seen in zip(spans, self.pending.pop(0), strict=True):
                if seen.weight:
                    self._learn(span, seen.shift, 1 / seen.weight)

    def _learn(self, span: int, shift: float, noise: float) -> None:
        expected, (total, weight) = self.wander(span) + noise, self._sums(span)
        excess = min(shift**2, CLIP**2 * expected) - noise
        self.sums[span] = KEEP * total + excess / expected**2, KEEP * weight + 1 / expected**2

    def _sums(self, span: int) -> tuple[float, float]:
        guess = (CAUTION * SCALES[self.signal].shared_wander) ** 2
        return self.sums.get(span) or (CAUTION_SAMPLES / guess, CAUTION_SAMPLES / guess**2)
