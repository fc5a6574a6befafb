"""Fitting what is normal, and tabulating it so that checking a value is a few additions."""

import math
from operator import mul
from typing import Literal

import msgspec
import numpy as np

from trimtab.core.units import DAY, HOUR
from trimtab.processors.monitor import noise
from trimtab.processors.monitor.history import BINS, GRID, Floats, Histograms
from trimtab.processors.monitor.noise import Noise, Prior
from trimtab.processors.store.packed import Doubles

Watch = Literal["both", "level", "rise", "fall"]

LEVEL, SPREAD = 0, 1  # the features: a value, and its capped distance from the baseline's mean
LANES = 6  # CUSUMs for each feature and direction, each tuned to one size of shift
MIN_EFFECT = 0.02  # shifts under half of this never accumulate
MIN_EXTREMES = 3.5  # however clean the baseline, three bad values are not a page
MATURE_VALUES = 400
UNSEEN_VALUES = 2.0  # spread over every bin, so that nothing is thought impossible
CYCLE_SD = 0.012  # prior size of one term of the daily or weekly cycle
DAILY_FROM_DAYS, WEEKLY_FROM_DAYS = 3, 14

_WEEK = 168  # hours
_PERIODS = (24, 12, 8, _WEEK, _WEEK / 2)
_DAILY_TERMS, _WEEKLY_TERMS = 6, 4
_WAVES = [
    [1.0, *(f(2 * math.pi * (hour + 0.5) / p) for p in _PERIODS for f in (math.sin, math.cos))]
    for hour in range(_WEEK)
]
_WAVE_TABLE = np.array(_WAVES)
_TILTS = np.geomspace(0.01, 2000, 48)
_LANE_POWERS = np.linspace(0, 1, LANES)
_LENGTH_POWERS = np.linspace(0, 1, 40)[:, None]


class Feature(msgspec.Struct, frozen=True, array_like=True):
    table: Doubles  # its value in each bin
    cycle: Doubles  # its mean, then the terms of its daily and weekly cycle
    noise: Noise

    def expected(self, ts: float) -> float:
        total: float = sum(map(mul, self.cycle, _WAVES[int(ts // HOUR) % _WEEK]))
        return total

    def residuals(self, rows: Histograms) -> Floats:
        expected = _waves(rows.start // HOUR, len(self.cycle)) @ self.cycle
        return np.asarray(rows.counts @ self.table - rows.counts.sum(axis=1) * expected)


class Baseline(msgspec.Struct, frozen=True):
    counts: list[int]
    mean: float
    sd: float
    daily_sd: float  # of the means of whole days
    days: float
    maturity: float
    until: float  # the start of its newest stretch
    features: list[Feature]
    # Lane i adds up residual number sides[i], in the order: level up, level down, spread up, down.
    sides: list[int]
    allowances: Doubles
    thresholds: Doubles


def fit(
    rows: Histograms, watch: Watch, full_days: int, prior: Prior, least: float = MIN_EFFECT
) -> Baseline:
    counts = rows.counts.sum(axis=0)
    values = float(counts.sum())
    mean = float(counts @ GRID) / values
    sd = math.sqrt(counts @ (GRID - mean) ** 2 / values)
    shares = (counts + UNSEEN_VALUES / BINS) / (values + UNSEEN_VALUES)
    tables = [GRID]
    if watch == "both" and counts[1:-1].any():  # pass/fail has no shape apart from its mean
        tables.append(np.minimum(np.abs(GRID - mean), max(2 * sd, GRID[1])))

    hours = _Hours(rows)
    features = [hours.fit(table, shares, prior) for table in tables]
    watched = {"rise": range(1), "fall": range(1, 2)}.get(watch, range(2 * len(tables)))
    lanes = [_lanes(features[side // 2], 1 - 2 * (side % 2), shares, least) for side in watched]
    return Baseline(
        counts=counts.astype(int).tolist(),
        mean=mean,
        sd=sd,
        daily_sd=hours.daily_sd(mean),
        days=hours.days,
        maturity=min(1.0, hours.days / min(noise.MATURE_DAYS, full_days), values / MATURE_VALUES),
        until=float(rows.start[-1]),
        features=features,
        sides=[side for side in watched for _ in range(LANES)],
        allowances=Doubles(k for allowances, _ in lanes for k in allowances),
        thresholds=Doubles(h for _, thresholds in lanes for h in thresholds),
    )


class _Hours:
    """The baseline's rows on a regular grid of hours, with empty days closed up."""

    def __init__(self, rows: Histograms) -> None:
        days, rank = np.unique(rows.start // DAY, return_inverse=True)
        self.rows = rows
        self.slot = rank * 24 + (rows.start % DAY // HOUR).astype(int)
        self.hour = (days[:, None] * 24 + np.arange(24)).ravel()
        self.n = self.sums(np.ones(BINS))
        self.days = float(self.slot[-1] - self.slot[0] + 1) / 24

    def sums(self, table: Floats) -> Floats:
        return np.bincount(self.slot, self.rows.counts @ table, self.hour.size).astype(float)

    def daily_sd(self, mean: float) -> float:
        n = self.n.reshape(-1, 24).sum(axis=1)
        excess = self.sums(GRID - mean).reshape(-1, 24).sum(axis=1)
        return math.sqrt((excess**2 / n).sum() / n.sum() * n.size / max(n.size - 1, 1))

    def fit(self, table: Floats, shares: Floats, prior: Prior) -> Feature:
        values, sums = float(self.n.sum()), self.sums(table)
        variance = float(shares @ (table - shares @ table) ** 2)
        weekly = _WEEKLY_TERMS * (self.days >= WEEKLY_FROM_DAYS)
        terms = _DAILY_TERMS * (self.days >= DAILY_FROM_DAYS) + weekly
        waves = _waves(self.hour, 1 + terms)
        ridge = np.diag([0, *[prior.dispersion * variance / CYCLE_SD**2] * terms])
        gram = (waves.T * self.n) @ waves
        inverse = np.linalg.inv(gram + ridge)
        cycle = inverse @ (waves.T @ sums)
        used = float((inverse * gram).sum() - 1) / max(terms, 1)  # how little the ridge held back
        residual = sums - self.n * (waves @ cycle)

        per_day, days = values / self.days, max(self.days, 1.0)
        dispersion = noise.dispersion(self.n, residual, variance, per_day, prior)
        slow_terms = 1 + round(used * weekly)
        wander = noise.wander(self.n, residual, variance * dispersion, days, slow_terms, prior)
        found = Noise(variance, dispersion, wander, values, days, per_day, round(used * terms))
        return Feature(Doubles(table), Doubles(cycle), found)


def _waves(hours: Floats, terms: int) -> Floats:
    return _WAVE_TABLE[hours.astype(int) % _WEEK, :terms]


def _lanes(feature: Feature, sign: int, shares: Floats, least: float) -> tuple[Floats, Floats]:
    """Allowances and thresholds of CUSUMs that are each a tangent to the healthy boundary."""
    found = feature.noise
    steps = sign * (feature.table - shares @ feature.table)
    sd, reach = math.sqrt(found.variance), float(steps.max())
    longest = noise.HORIZON_DAYS * found.per_day
    m = longest**_LENGTH_POWERS
    gentlest = float(found.boundary(longest, found.variance)) / longest
    lowest = max(least / 2, 1.1 * gentlest)
    highest = max(min(0.7 * sd, 0.6 * reach), 3 * lowest)
    allowances = lowest * (highest / lowest) ** _LANE_POWERS

    # A skewed signal reaches its long tail more easily than its variance says. The exponential
    # tilt that a likelihood-ratio CUSUM with this allowance would use gives the variance to assume.
    cumulant = np.log(np.exp(_TILTS[:, None] * (steps - reach)) @ shares) + _TILTS * reach
    tilts = np.exp(np.interp(allowances, cumulant / _TILTS, np.log(_TILTS)))
    variances = np.maximum(2 * allowances / tilts, found.variance / 2)
    thresholds = (found.boundary(m, variances) - m * allowances).max(axis=0)
    return allowances, np.maximum(thresholds, MIN_EXTREMES * max(reach, sd))
