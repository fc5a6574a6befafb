"""How much a healthy signal moves by itself, and so how far it may stray before that is news.

Three things move it besides independent noise: bursts of related values, which widen the variance
of short sums; a daily and weekly cycle, which is fitted and removed; and a wander shared by a whole
day, which no amount of traffic averages out. The constants were set by simulation
(`benchmarks/drift`), and carry no finite-sample guarantee.
"""

import math
from typing import NamedTuple

import msgspec
import numpy as np

from trimtab.processors.monitor.history import Floats

STRICTNESS = 5.6  # log-odds demanded, on top of the penalty for looking again and again
HORIZON_DAYS = 30  # the period over which those looks are counted
WANDER_Z = 3.8  # allowance for wander, in its own standard deviations
SPELL_DAYS = 1.5  # a good or bad day is often followed by another
BURST_TAIL = 1.0  # Bernstein's term: bursts fatten the tails as well as widening them
CAUTION = 1.4  # standard errors added to a variance that was estimated from few days
MATURE_DAYS = 21  # three of each weekday; by then the priors below have no weight

PRIOR_DAYS = 4.0  # how many days of data an assumed wander is worth
PRIOR_HOURS = 6.0  # how many hours of data an assumed dispersion is worth

LOCAL_VALUES = 200  # bursts are measured against the mean of about this many neighbours
DAY_OVERLAP = 2 / 3  # share of a day's wander that a 24-hour window at a random offset sees


class Prior(NamedTuple):
    """What is assumed of a young signal, whose bursts and cycles have not been seen yet."""

    dispersion: float  # variance of short sums, as a multiple of that of independent values
    wander_sd: float


BURSTY, STEADY = Prior(3.0, 0.017), Prior(1.0, 0.005)


class Noise(msgspec.Struct, frozen=True, array_like=True):
    """One feature's variances, and the size of the baseline that they came from."""

    variance: float  # of one value
    dispersion: float
    wander: float  # variance of a day's shared offset
    values: float
    days: float
    per_day: float
    cycle_terms: int

    def boundary(self, m: Floats | float, variance: Floats | float) -> Floats:
        """What the sum of `m` healthy residuals stays under, if each has this variance."""
        within_day = m * np.minimum(m, self.per_day)
        spell = m * np.minimum(m, SPELL_DAYS * self.per_day)
        misfit = (m**2 + self.cycle_terms * within_day) / self.values
        z2 = 2 * (STRICTNESS + np.log(np.maximum(HORIZON_DAYS * self.per_day / m, 1)))
        noise = z2 * variance * self.dispersion * (m + misfit)
        wander = WANDER_Z**2 * self.wander * (spell + m**2 / self.days)
        tail = BURST_TAIL * z2 / 2 * (self.dispersion - 1) * math.sqrt(self.variance)
        return np.asarray(np.sqrt(noise + wander) + tail)

    def standard_error(self, m: float, variance: float) -> float:
        """Of the mean of `m` new values, less the baseline's."""
        noise = self.dispersion * (variance / m + self.variance / self.values)
        return math.sqrt(noise + self.wander_of(m))

    def wander_of(self, m: float) -> float:
        """The variance that wander gives that difference."""
        return self.wander * (min(1, self.per_day / m) + 1 / self.days)


def dispersion(n: Floats, residual: Floats, variance: float, per_day: float, prior: Prior) -> float:
    """Variance per value of hourly sums about their local mean, over that of single values."""
    width = int(min(max(24 * LOCAL_VALUES / per_day, 5), 7 * 24)) | 1
    middle = slice(width // 2, width // 2 + n.size)
    near_n = np.maximum(_sliding(n, width)[middle], 1)
    excess = residual - n * _sliding(residual, width)[middle] / near_n
    freedom = n - n**2 / near_n
    if not freedom.any():
        return prior.dispersion
    hours = freedom.sum() ** 2 / (freedom @ freedom)
    seen = excess @ excess / freedom.sum() / variance
    blend = (hours * seen + PRIOR_HOURS * prior.dispersion) / (hours + PRIOR_HOURS)
    return max(float(blend * (1 + CAUTION / math.sqrt(hours + PRIOR_HOURS))), 1.0)


def wander(
    n: Floats, residual: Floats, short: float, days: float, fitted: int, prior: Prior
) -> float:
    """Variance left between days once short-range noise is accounted for.

    Windows slide by the hour, so the answer does not depend on the users' time zone.
    """
    day_n, day_sum = _sliding(n, 24), _sliding(residual, 24)
    freedom = max(days - fitted, 0)
    prior_days = PRIOR_DAYS * max(1 - days / MATURE_DAYS, 0)
    caution = 1 + CAUTION / math.sqrt(freedom + prior_days)
    between = day_sum**2 @ (1 / np.maximum(day_n, 1)) * days / max(freedom, 0.5)
    seen = (between - short * np.count_nonzero(day_n)) / day_n.sum() / DAY_OVERLAP
    pooled = (freedom * max(seen, 0) + prior_days * prior.wander_sd**2) / (freedom + prior_days)
    return float(caution * pooled)


def _sliding(hourly: Floats, width: int) -> Floats:
    return np.convolve(hourly, np.ones(width))
