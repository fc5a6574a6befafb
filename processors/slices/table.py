"""Every signal in every cell: the last two days in a few stretches, and the baseline before them.

A tally is an array of weight, total and squares, by signal and cell. A stretch joins the baseline
late, so that a change is seen before it is learnt. The baseline forgets at a steady rate, which
costs a tenth of the memory that keeping its days would.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from trimtab.core.units import DAY
from trimtab.processors.monitor.history import Floats, Mask
from trimtab.processors.slices.signals import signal_of
from trimtab.processors.store.arrays import Arrays

STRETCHES = 8  # older ones are longer, so an onset is known to about a third of its age
LONGEST_STRETCH = DAY
LAG = 2 * DAY
YOUNG_LAG = 0.25  # until then, the share of the history that is held back
PRIOR_DAYS = 2.0  # what a signal's assumed wander is worth
PRIOR_VALUES = 20.0  # what the whole's variance is worth for a cell
KNOWN = 10.0  # weight at which a cell has a baseline
EPSILON = 1e-9
STRETCH_BITS = 7, 11, 6  # of a weight, a mean and a variance
BASELINE_BITS = 10, 15, 7, 7, 7  # of those, and of the two figures of wander


class Stretch(Struct, array_like=True, gc=False):
    start: float
    end: float
    packed: Arrays  # weight, mean and variance

    def reaches(self, ts: float) -> bool:
        return self.end > ts or self.start >= ts


class TableState(Struct):
    signals: list[str] = []
    stretches: list[Stretch] = []  # oldest first
    baseline: Arrays | None = None
    first: float = math.inf
    days: float = 0.0  # that the baseline has seen
    remembered: float = 0.0  # of those, given what it has forgotten


class Usual(NamedTuple):
    """The baseline of each cell."""

    weight: Floats
    mean: Floats
    variance: Floats  # of one value
    wander: Floats  # variance of a day's distance from the rest


class Table:
    """Opened for one batch, since the arrays are several times the size of their packed form."""

    def __init__(self, state: TableState, cells: int) -> None:
        self.state, self.cells = state, cells

    def row(self, signal: str) -> int:
        signals = self.state.signals
        if signal not in signals:
            signals.append(signal)
        return signals.index(signal)

    def zeros(self, arrays: int) -> Floats:
        return np.zeros((arrays, len(self.state.signals), self.cells))

    def add(self, start: float, end: float, tally: Floats, memory: float) -> None:
        """`memory` is the seconds over which the baseline forgets."""
        state, stretches = self.state, self.state.stretches
        state.first = min(state.first, start)
        if stretches:  # late scores do not move an onset back
            start, end = (max(each, stretches[-1].end) for each in (start, end))
        stretches.append(Stretch(start, end, _pack(tally)))
        lag = min(LAG, YOUNG_LAG * (end - state.first))
        while len(stretches) > 1 and stretches[0].end < end - lag:
            oldest = stretches.pop(0)
            self.learn(self.tally(oldest), oldest.end - oldest.start, memory)
        if len(stretches) > STRETCHES:
            self._merge(end)

    def learn(self, tally: Floats, span: float, memory: float) -> None:
        """Add to the baseline a tally that covers `span` seconds."""
        span = min(span, LONGEST_STRETCH)  # a silence teaches nothing, so it erases nothing
        baseline = self._baseline()
        weight, mean, variance, wander, days = baseline
        n = tally[0]
        new_mean, new_variance = moments(tally)

        away = (new_mean - mean) * (weight >= KNOWN)
        rest = np.maximum(n[:, :1] - n, EPSILON)
        apart = away - (n[:, :1] * away[:, :1] - n * away) / rest
        noise = variance * (1 / np.maximum(n, EPSILON) + 1 / rest + 1 / (weight + EPSILON))
        prior = self._priors() ** 2
        # A day of few values says little about wander.
        worth = (prior / (prior + noise)) ** 2 * span / DAY * (weight >= KNOWN) * (rest >= 1)
        worth *= n > 0

        keep = math.exp(-span / memory)
        wander[:] = keep * wander + worth * (apart**2 - noise)
        days[:] = keep * days + worth
        old = keep * weight
        weight[:] = old + n
        share = n / np.maximum(weight, EPSILON)
        variance += share * (new_variance - variance + (1 - share) * (new_mean - mean) ** 2)
        mean += share * (new_mean - mean)
        self.state.baseline = Arrays.of(baseline, BASELINE_BITS)
        self.state.days += span / DAY
        self.state.remembered = keep * self.state.remembered + span / DAY

    def usual(self) -> Usual:
        weight, mean, variance, wander, days = self._baseline()
        pooled = (weight * variance + PRIOR_VALUES * variance[:, :1]) / (weight + PRIOR_VALUES)
        prior = self._priors() ** 2
        seen = (np.maximum(wander, 0) + PRIOR_DAYS * prior) / (days + PRIOR_DAYS)
        return Usual(weight, mean, pooled, seen)

    def tally(self, stretch: Stretch) -> Floats:
        weight, mean, variance = stretch.packed.unpack(self.zeros(3))
        return np.array([weight, weight * mean, weight * (variance + mean * mean)])

    def since(self, ts: float) -> Floats:
        """The tally of the stretches that end after `ts`."""
        return sum((self.tally(s) for s in self.state.stretches if s.reaches(ts)), self.zeros(3))

    def recent(self) -> tuple[NDArray[Any], NDArray[Any]]:
        """Weights and means by stretch, newest first."""
        stretches = self.state.stretches[::-1]
        both = np.zeros((len(stretches), 2, len(self.state.signals), self.cells), np.float32)
        for stretch, out in zip(stretches, both, strict=True):
            stretch.packed.unpack(out)
        return both[:, 0], both[:, 1]

    def clear(self, row: int, since: float) -> None:
        """Take a signal's tallies out of the stretches that end after `since`."""
        for stretch in self.state.stretches:
            if stretch.reaches(since):
                arrays = stretch.packed.unpack(self.zeros(3))
                arrays[:, row] = 0
                stretch.packed = Arrays.of(arrays, STRETCH_BITS)

    def adopt(self, row: int, shifts: Floats, cells: Mask, tally: Floats) -> None:
        """Make one signal's `tally` the baseline of `cells`, and move the others' by `shifts`."""
        self.clear(row, -math.inf)  # or the days before the change would be learnt after it
        baseline = self._baseline()
        baseline[1, row] += shifts
        baseline[2, row] = np.maximum(baseline[2, row], moments(tally)[1])
        baseline[:3, row, cells] = np.array([tally[0], *moments(tally)])[:, cells]
        self.state.baseline = Arrays.of(baseline, BASELINE_BITS)

    def add_habit(self, row: int, cell: int, shift: float) -> None:
        """Count an incident as one day's wander, so that a cell that keeps failing needs more."""
        baseline = self._baseline()
        baseline[3:, row, cell] += (shift**2, 1.0)
        self.state.baseline = Arrays.of(baseline, BASELINE_BITS)

    def reshape(self, pick: Callable[[Floats], Floats]) -> None:
        """Apply to every array a choice of its signals or cells."""
        state = self.state
        for stretch in state.stretches:
            stretch.packed = Arrays.of(pick(stretch.packed.unpack(self.zeros(3))), STRETCH_BITS)
        if state.baseline:
            state.baseline = Arrays.of(pick(self._baseline()), BASELINE_BITS)

    def _baseline(self) -> Floats:
        """Weight, mean and variance; then the wander that was seen, and the days that it is of."""
        stored = self.state.baseline
        return stored.unpack(self.zeros(5)) if stored else self.zeros(5)

    def _priors(self) -> Floats:
        return np.array([[signal_of(key).wander] for key in self.state.signals])

    def _merge(self, now: float) -> None:
        """Join the two neighbours that are shortest for their age."""
        stretches = self.state.stretches

        def cost(at: int) -> tuple[bool, float]:
            span = stretches[at + 1].end - stretches[at].start
            return span > LONGEST_STRETCH, span / (now - stretches[at + 1].end + 1)

        at = min(range(len(stretches) - 2), key=cost)
        first, second = stretches[at : at + 2]
        joined = _pack(self.tally(first) + self.tally(second))
        stretches[at : at + 2] = [Stretch(first.start, second.end, joined)]


def moments(tally: Floats) -> tuple[Floats, Floats]:
    """The mean and the variance; 0 where there is no weight."""
    weight = np.maximum(tally[0], EPSILON)
    mean = tally[1] / weight
    return mean, np.maximum(tally[2] / weight - mean * mean, 0.0)


def _pack(tally: Floats) -> Arrays:
    return Arrays.of(np.array([tally[0], *moments(tally)]), STRETCH_BITS)
