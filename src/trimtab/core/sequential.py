"""Intervals that stay valid however often, and whenever, they are read.

An ordinary 95% interval, read after every score, excludes the truth sooner or later. These are
wider by the normal-mixture boundary (Robbins, 1970), so that the chance of ever excluding it is
`alpha`. They rest on the central limit theorem, which is why few units give no interval.
"""

import math
from typing import NamedTuple

MIN_UNITS = 20  # independent units; with fewer, the standard error is itself too unsure
MIXTURE_UNITS = 60  # puts the boundary's tightest point at about 500 units


class Estimate(NamedTuple):
    value: float
    variance: float  # of `value`: the square of its standard error
    units: int  # the independent units behind it


class Interval(NamedTuple):
    value: float
    low: float
    high: float


def boundary(units: int, alpha: float = 0.05, mixture: float = MIXTURE_UNITS) -> float:
    """The number of standard errors that takes the place of 1.96. About 3 for most sizes."""
    growth = 1 + units / mixture
    return math.sqrt(growth / (growth - 1) * math.log(growth / alpha**2))


def mean_of(clusters: list[tuple[float, float]]) -> Estimate:
    """The mean of all values, from the (count, sum) of each independent cluster of them.

    Scores of one conversation move together, so a conversation is one cluster.
    """
    clusters = [cluster for cluster in clusters if cluster[0]]
    units, count = len(clusters), sum(n for n, _ in clusters)
    mean = sum(total for _, total in clusters) / count if units else 0.0
    if units < 2:
        return Estimate(mean, 0.0, units)
    scatter = sum((total - mean * n) ** 2 for n, total in clusters)
    return Estimate(mean, scatter / count**2 * units / (units - 1), units)


def interval(estimate: Estimate, alpha: float = 0.05) -> Interval | None:
    """None while there are too few units to say."""
    if estimate.units < MIN_UNITS:
        return None
    radius = boundary(estimate.units, alpha) * math.sqrt(estimate.variance)
    return Interval(estimate.value, estimate.value - radius, estimate.value + radius)


def difference(first: Estimate, second: Estimate, alpha: float = 0.05) -> Interval | None:
    """`first` less `second`, for independent samples. The smaller one sets the boundary."""
    units = min(first.units, second.units)
    gap = Estimate(first.value - second.value, first.variance + second.variance, units)
    return interval(gap, alpha)
