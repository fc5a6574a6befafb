"""Reproducible synthetic score streams.

Times are in days. Scores lie in [0, 1]; a 1-5 rating r appears as (r - 1) / 4.
"""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from trimtab.core.units import DAY

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]

BASELINE_DAYS = 30
WATCHED_DAYS = 15


@dataclass(frozen=True)
class Kind:
    """How a healthy stream behaves."""

    scale: Literal["continuous", "ordinal", "binary"] = "continuous"
    mean: float = 0.75
    spread: float = 1 / 9  # variance / (mean * (1 - mean)); 1/9 is Beta(6, 2) at 0.75
    seasonal: bool = False  # daily and weekly cycles in traffic and in the mean
    day_sd: float = 0.0  # sd of a random offset shared by a whole day
    day_memory: float = 0.0  # lag-one correlation of those offsets
    turns: float = 1.0  # mean scores per conversation (geometric)
    turn_correlation: float = 0.0


@dataclass(frozen=True)
class Fault:
    """What goes wrong from the onset on."""

    drop: float = 0.0
    variance_factor: float = 1.0  # applied before rounding to the scale
    ramp_days: float = 0.0


KINDS = {
    "beta": Kind(),
    "ordinal": Kind("ordinal", 0.80),
    "binary": Kind("binary", 0.85),
    "seasonal": Kind(seasonal=True),
    "daily": Kind(day_sd=0.015),
    "bursty": Kind(turns=5, turn_correlation=0.5),
    "messy": Kind("ordinal", 0.80, seasonal=True, day_sd=0.015, turns=5, turn_correlation=0.5),
}
STRESS_KINDS = {
    "sticky": Kind(day_sd=0.015, day_memory=0.7),
    "wild": Kind(day_sd=0.04),
    "rare": Kind("binary", 0.99),
    "long": Kind(turns=20, turn_correlation=0.8),
}
FAULTS = {
    "drop08": Fault(drop=0.08),
    "drop03": Fault(drop=0.03),
    "collapse": Fault(variance_factor=0.16),
    "polarise": Fault(variance_factor=4.0),
    "ramp": Fault(drop=0.08, ramp_days=10),
}
HEALTHY = Fault()

_TURN_DAYS = 30 / DAY
_PEAK_LOAD = 2.5
_NIGHT_DIP = 0.04
_WEEKLY_TRAFFIC = np.array([1.25, 1.2, 1.15, 1.15, 1.05, 0.6, 0.6])
_WEEKLY_MEAN = np.array([-0.01, 0.0, 0.005, 0.005, 0.0, 0.02, 0.02])


@dataclass(frozen=True)
class Stream:
    time: Floats
    score: Floats
    onset: float  # when the fault starts, if there is one
    days: int


def applies(kind: Kind, fault: Fault) -> bool:
    """Pass/fail scores cannot change shape at an equal mean."""
    return kind.scale != "binary" or fault.variance_factor == 1.0


def generate(
    kind: Kind, per_day: int, seed: int, fault: Fault = HEALTHY, watched_days: int = WATCHED_DAYS
) -> Stream:
    """Equal arguments give an equal stream. A fault starts one to three days after the baseline."""
    rng = np.random.default_rng(seed)
    days = BASELINE_DAYS + watched_days
    onset = BASELINE_DAYS + rng.uniform(1, 3)
    zone = rng.uniform(0, 7)  # local time less stream time
    start = _conversation_starts(rng, kind, per_day, days, zone)

    progress = np.clip((start - onset) / max(fault.ramp_days, 1e-9), 0, 1)
    mean = np.clip(_healthy_means(rng, kind, start + zone) - fault.drop * progress, 0.005, 0.995)
    spread = kind.spread * (1 + (fault.variance_factor - 1) * progress)
    if kind.turn_correlation:
        between = kind.turn_correlation * spread
        mean = np.clip(_beta(rng, mean, between), 1e-6, 1 - 1e-6)
        spread = (spread - between) / (1 - between)

    turns = rng.geometric(1 / kind.turns, start.size)
    conversation = np.repeat(np.arange(start.size), turns)
    turn = np.arange(conversation.size) - np.repeat(np.cumsum(turns) - turns, turns)
    time = start[conversation] + turn * _TURN_DAYS
    score = _beta(rng, mean[conversation], spread[conversation])
    if kind.scale != "continuous":  # random rounding keeps the mean
        steps = 4 if kind.scale == "ordinal" else 1
        score = np.minimum(np.floor(score * steps + rng.random(score.size)), steps) / steps
    order = np.argsort(time, kind="stable")
    order = order[time[order] < days]
    return Stream(time[order], score[order], float(onset), days)


def _conversation_starts(
    rng: np.random.Generator, kind: Kind, per_day: int, days: int, zone: float
) -> Floats:
    """A Poisson process at the peak rate, thinned to the load of each moment."""
    start = rng.uniform(0, days, rng.poisson(_PEAK_LOAD * per_day * days / kind.turns))
    load = np.ones_like(start)
    if kind.seasonal:
        local = start + zone
        load = (1 - 0.8 * np.cos(2 * np.pi * local)) * _WEEKLY_TRAFFIC[local.astype(int) % 7]
    return np.sort(start[rng.uniform(0, _PEAK_LOAD, start.size) < load])


def _healthy_means(rng: np.random.Generator, kind: Kind, local: Floats) -> Floats:
    day = local.astype(int)
    offset = rng.normal(0, kind.day_sd, day.max() + 1)
    for index in range(1, offset.size):
        offset[index] *= np.sqrt(1 - kind.day_memory**2)
        offset[index] += kind.day_memory * offset[index - 1]
    mean = kind.mean + offset[day]
    if kind.seasonal:
        night = np.abs(local % 1 - 0.5) > 0.3
        mean += _WEEKLY_MEAN[day % 7] - _NIGHT_DIP * night
    return mean


def _beta(rng: np.random.Generator, mean: Floats, spread: Floats) -> Floats:
    size = 1 / spread - 1
    return rng.beta(mean * size, (1 - mean) * size)
