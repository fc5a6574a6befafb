"""What an agent's past traffic promises for each hour, and how long a silence is usual for it.

A silence is measured by the traffic that it should have held, so a quiet night is short and ten
minutes at the peak are long. That is time rescaling, as used to check point processes.
"""

import math
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from trimtab.core.units import HOUR

Floats: TypeAlias = NDArray[np.float64]

# `minutes` has a bit for each minute that was not silent. An hour with bits and no count is one in
# which Trimtab was down, so its traffic is unknown.
HOURS = np.dtype([("count", "<u4"), ("minutes", "<u8")])
DAY_HOURS, WEEK_HOURS = 24, 168
WEEKS = 4  # of history
AHEAD = DAY_HOURS + 1  # hours that are foreseen: today, and the hour by which clocks may change
NIGHT = (2 * HOUR, 6 * HOUR)  # of silence, from surely no night to perhaps a whole one
LULL = 5  # minutes; shorter silences say nothing about those that are long enough to raise
SMALLEST_LULL = 20.0  # in expected events, which may be only a few conversations
OUTAGES = 2  # of the largest silences are taken for outages or holes in an export, not for habit
TAIL = 12  # silences after those, which show how fast large ones get rarer
RARER = 100  # times rarer than the largest usual silence is one that is worth a page
MARGINS = (3.0, 10.0)  # the least and the most times that silence that it can be
BAND = (0.05, 0.95)  # quantiles


class Habit:
    """Learnt from `hours`, which start at hour number `first` and end at midnight UTC."""

    def __init__(self, first: int, hours: NDArray[Any]) -> None:
        unknown = (hours["count"] == 0) & (hours["minutes"] != 0)
        counts = np.where(unknown, np.nan, hours["count"])
        expected = _expected(counts)
        self.first = first
        self._expected = expected.astype(np.uint32)  # each is one of the counts
        self._misses = _misses(counts, expected[: len(counts)])
        self.limit = _limit(self._sizes(*_lulls(first, hours["minutes"])))

    def promised(self, since: float, until: float) -> float:
        """The traffic that was due between two times."""
        return float(self._sizes(np.array([since]), np.array([until]))[0])

    def band(self, first: int, end: int) -> tuple[list[int], list[int], list[int]]:
        """For these hours: the expected count, and the low and the high end of the usual ones."""
        expected = self._expected[first - self.first : end - self.first].astype(float)
        low, high = (np.maximum(np.sqrt(expected) + miss, 0) ** 2 for miss in self._misses)
        rounded = np.rint([expected, low, high]).astype(int).tolist()
        return rounded[0], rounded[1], rounded[2]

    def _sizes(self, since: Floats, until: Floats) -> Floats:
        """The least for a habit that runs an hour early, on time or an hour late: clocks change.

        They may do so during a night's silence, so that loses an hour at each end.
        """
        night = np.interp(until - since, NIGHT, (0, 1))
        shifts = np.array([[[-1]], [[0]], [[1]]]) * (1 - night) + np.array([[1], [-1]]) * night
        ends = np.array([since, until]) / HOUR - self.first + shifts
        total = np.concatenate(([0.0], np.cumsum(self._expected)))
        totals = np.interp(ends, np.arange(len(total)), total)
        sizes: Floats = (totals[:, 1] - totals[:, 0]).min(axis=0)
        return sizes


def _expected(counts: Floats) -> Floats:
    """For each hour, and AHEAD more: that hour of the other weeks, or failing that, of each day.

    An hour's own count is left out, or past silences would look as if they had been foreseen.
    """
    size, reach = len(counts) + AHEAD, WEEKS * WEEK_HOURS
    padded = np.pad(counts, (reach, reach + AHEAD), constant_values=np.nan)
    starts = [start for start in range(0, 2 * reach + 1, WEEK_HOURS) if start != reach]
    weekly = _low_median(np.array([padded[start : start + size] for start in starts]))
    days = np.pad(counts, (0, -len(counts) % DAY_HOURS), constant_values=np.nan)
    daily = np.resize(_low_median(days.reshape(-1, DAY_HOURS)), size)
    return np.nan_to_num(np.where(np.isnan(weekly), daily, weekly))


def _low_median(rows: Floats) -> Floats:
    """Of each column's known values. One busy Saturday in two promises nothing."""
    middle = np.maximum(np.count_nonzero(~np.isnan(rows), axis=0) - 1, 0) // 2
    medians: Floats = np.sort(rows, axis=0)[middle, np.arange(rows.shape[1])]
    return medians


def _misses(counts: Floats, expected: Floats) -> tuple[float, float]:
    """How far an hour usually strays, in square roots, which even out the noise of counts."""
    misses = (np.sqrt(counts) - np.sqrt(expected))[counts + expected > 0]
    low, high = np.quantile(misses, BAND) if misses.size else (0.0, 0.0)
    return min(low, 0.0), max(high, 0.0)


def _lulls(first: int, minutes: NDArray[np.uint64]) -> tuple[Floats, Floats]:
    """When each past silence began and ended."""
    bits = np.unpackbits(minutes.copy().view(np.uint8), bitorder="little").reshape(-1, 64)
    heard = np.flatnonzero(bits[:, :60])
    before = np.flatnonzero(np.diff(heard) >= LULL)
    return first * HOUR + (heard[before] + 0.5) * 60, first * HOUR + (heard[before + 1] + 0.5) * 60


def _limit(sizes: Floats) -> float:
    """The size of a silence that is far outside the habit. Wild traffic gets a wider margin.

    In a Pareto tail, rank times the log of the ratio of neighbours is exponential, and its mean is
    the tail's index (Hill, 1975). The median is used, so that one leap in the ranks moves nothing.
    """
    ranks = np.arange(OUTAGES + 1, OUTAGES + TAIL + 1)
    padded = np.concatenate((sizes, np.full(OUTAGES + TAIL + 1, SMALLEST_LULL)))
    largest = np.sort(padded)[::-1][OUTAGES : OUTAGES + TAIL + 1]
    index = np.median(ranks * -np.diff(np.log(largest))) / math.log(2)
    return float(largest[0] * np.clip(RARER**index, *MARGINS))
