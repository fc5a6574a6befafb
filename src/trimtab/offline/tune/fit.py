"""Fits `score = level + gain * effort + noise`, in which the level wanders.

A plain regression fails on a steered agent, whose effort is high just when its level is low. So
both series first pass through the filter that best predicts the level, and what is left of the
scores is regressed on what is left of the effort: the prediction-error method.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.ndimage import uniform_filter1d
from scipy.signal import lfilter

Floats = NDArray[np.float64]

MIN_SCORES = 100
MIN_SPREAD = 0.02  # sd of effort; under this it has hardly moved
RATES = np.geomspace(1e-4, 0.9, 60)  # candidate shares of a surprise that go into the level
BLOCKS = 40  # runs of scores whose errors are taken to be independent
STANDARD_ERRORS = 2.5  # wider than 1.96, since the model of the level is only roughly right
PRECISION = 0.4  # the interval must be within this share of the gain, to tune by it
USELESS = 0.08  # a gain that is surely under this is an answer too


class CannotTell(Exception):
    """The log does not hold what a fit needs. The message says what is missing."""


@dataclass(frozen=True)
class Fit:
    gain: float
    low: float
    high: float
    noise: float  # sd of one score
    pass_fail: bool
    levels: Floats  # the quality at zero effort, smoothed, at each score

    @property
    def is_useless(self) -> bool:
        return self.high < USELESS


def fit(efforts: Floats, scores: Floats) -> Fit:
    if not scores.size:
        raise CannotTell("no score carries an `effort` or joins a turn that does")
    if scores.size < MIN_SCORES:
        raise CannotTell(f"it has {scores.size} scores with an effort, and needs {MIN_SCORES}")
    if efforts.std() < MIN_SPREAD:
        raise CannotTell(f"the effort hardly moves from {efforts.mean():.2f}")
    gains, errors, variances = np.array([_regress(efforts, scores, rate) for rate in RATES]).T
    # Each rate counts by its likelihood, so doubt about the wander widens the interval.
    weights = np.exp(-scores.size / 2 * np.log(variances / variances.min()))
    gain = np.average(gains, weights=weights)
    radius = STANDARD_ERRORS * np.average(errors**2 + (gains - gain) ** 2, weights=weights) ** 0.5
    rate = RATES[variances.argmin()]
    result = Fit(
        gain=float(gain),
        low=float(gain - radius),
        high=float(gain + radius),
        noise=float(np.sqrt(variances.min() * (1 - rate))),
        pass_fail=bool(np.isin(scores, (0, 1)).all()),
        levels=uniform_filter1d(scores - gain * efforts, min(scores.size, round(4 / rate))),
    )
    if not result.is_useless and radius > PRECISION * gain:
        raise CannotTell(f"the gain could be anything from {result.low:.2f} to {result.high:.2f}")
    return result


def _regress(efforts: Floats, scores: Floats, rate: float) -> tuple[float, float, float]:
    """The gain, its standard error, and the variance of the one-step prediction errors."""
    ones = np.ones_like(scores)  # stands for the first level, which is unknown
    x, y, first = lfilter([1, -1], [1, rate - 1], [efforts, scores, ones])
    x, y = (series - first * (first @ series) / (first @ first) for series in (x, y))
    gain = x @ y / (x @ x)
    residuals = y - gain * x
    variance = max(residuals @ residuals / scores.size, 1e-12)
    by_block = np.array([part.sum() for part in np.array_split(x * residuals, BLOCKS)])
    error = max(np.sqrt(by_block @ by_block) / (x @ x), np.sqrt(variance / (x @ x)))
    return float(gain), float(error), float(variance)
