"""A monitor's state as figures: for reports, and for the evidence of an alert."""

import math
from collections.abc import Sequence
from operator import mul
from typing import Any

import numpy as np

from trimtab.processors.monitor.baseline import LEVEL, Baseline
from trimtab.processors.monitor.history import BINS, STEPS, Floats
from trimtab.processors.monitor.incident import Kind
from trimtab.processors.monitor.monitor import Monitor
from trimtab.wire.reports.monitor import Distribution, MonitorReport

CURRENT_VALUES = 200  # what "now" means while nothing is firing
BAND_Z = 3.0
DIGITS = 4
PSI_SMOOTHING = 0.5  # values added to each bin: an empty one would make the index infinite

_SQUARES = [index**2 for index in range(BINS)]


def distribution(counts: Sequence[int]) -> Distribution | None:
    n = sum(counts)
    if not n:
        return None
    mean = sum(map(mul, counts, range(BINS))) / n
    sd = math.sqrt(max(sum(map(mul, counts, _SQUARES)) / n - mean**2, 0)) / STEPS
    return Distribution(n, round(mean / STEPS, DIGITS), round(sd, DIGITS), list(counts))


def summarise(monitor: Monitor) -> MonitorReport:
    baseline, incident = monitor.baseline, monitor.incident
    newest = (monitor.history.bins[-CURRENT_VALUES:] + monitor.pending)[-CURRENT_VALUES:]
    current = distribution(list(map(newest.count, range(BINS))))
    if baseline is None:
        return MonitorReport("learning", current=current)
    level = baseline.features[LEVEL]
    expected = level.expected(monitor.newest)
    margin = BAND_Z * level.noise.standard_error(len(newest) or 1, level.noise.variance)
    low, high = (round(min(max(expected + x, 0.0), 1.0), DIGITS) for x in (-margin, margin))
    return MonitorReport(
        state=incident.kind if incident else "normal",
        maturity=round(baseline.maturity, 2),
        baseline_days=round(baseline.days, 2),
        baseline=distribution(baseline.counts),
        current=current,
        daily_sd=round(baseline.daily_sd, DIGITS),
        band=(low, high),
        onset=incident.onset if incident else None,
    )


def evidence(monitor: Monitor) -> dict[str, Any]:
    """The baseline against everything since the onset; empty unless the monitor is firing."""
    baseline, incident = monitor.baseline, monitor.incident
    if baseline is None or incident is None:
        return {}
    return contrast(baseline, incident.kind, incident.onset, incident.shift(), incident.counts)


def contrast(
    baseline: Baseline, change: Kind, onset: float, shift: float, counts: Sequence[int]
) -> dict[str, Any]:
    before, now = distribution(baseline.counts), distribution(counts)
    assert before and now  # neither is ever made from no values
    return {
        "change": change,
        "onset": onset,
        "shift": round(shift, DIGITS),
        "baseline_mean": before.mean,
        "baseline_sd": before.sd,
        "baseline_n": before.n,
        "baseline_days": round(baseline.days, 2),
        "maturity": round(baseline.maturity, 2),
        "current_mean": now.mean,
        "current_sd": now.sd,
        "current_n": now.n,
        **distances(baseline.counts, counts),
    }


def distances(before: Sequence[int], now: Sequence[int]) -> dict[str, float]:
    """The usual measures of distance between two histograms. They describe, and never trigger.

    They equal SciPy's. Importing it at a first alert would stall a worker, and take 65 MB.
    """
    counts = np.array([before, now], float)
    used = counts[:, counts.any(axis=0)]
    (p, q), (smooth_p, smooth_q) = _shares(counts), _shares(used + PSI_SMOOTHING)
    gaps, middle = np.abs(np.cumsum(p - q)), (p + q) / 2
    bits = (_kl(p, middle) + _kl(q, middle)) / 2 / math.log(2)
    found = {
        "ks": gaps.max(),
        "psi": _kl(smooth_p, smooth_q) + _kl(smooth_q, smooth_p),
        "jensen_shannon": math.sqrt(max(bits, 0.0)),  # rounding can take it below zero
        "wasserstein": gaps.sum() / STEPS,
    }
    return {name: round(float(value), DIGITS) for name, value in found.items()}


def _shares(counts: Floats) -> Floats:
    return np.asarray(counts / counts.sum(axis=1, keepdims=True))


def _kl(p: Floats, q: Floats) -> float:
    return float(p[p > 0] @ np.log(p[p > 0] / q[p > 0]))
