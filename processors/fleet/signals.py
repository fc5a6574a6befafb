"""What is pooled across agents, and how much of it is only weather."""

import math
from typing import NamedTuple

from trimtab.core.units import DAY, HOUR
from trimtab.wire.reports.sources import Signal

# Seconds. An outage shows in the first, and a faint fall in quality only in the last.
SPANS = (60.0, 240.0, 900.0, 1800.0, HOUR, 3 * HOUR, 7 * HOUR, 14 * HOUR, DAY)


class Scale(NamedTuple):
    """In the units in which a signal is tallied, where more is always worse."""

    least: float  # the smallest shift that is worth an alert
    shared_wander: float  # sd of a healthy source's good and bad spells, until more is learnt
    own_wander: float  # the same for one agent; it also caps the weight of a busy one
    slack: float  # an agent sends early once its values, each less this, add up to...
    stirred: float  # ...this much over its baseline
    youngest: float  # seconds that a baseline must span
    shown: float  # the span that reports give


SCALES: dict[Signal, Scale] = {
    "failures": Scale(0.1, 0.015, 0.02, 0.05, 1.5, 0.0, HOUR),  # the share that fail
    "quality": Scale(0.035, 0.007, 0.01, 0.04, 1.5, DAY, DAY),  # 1 less the score
    "latency": Scale(math.log(2), 0.1, 0.1, 0.35, 4.0, HOUR, HOUR),  # log seconds
}


def figure(signal: Signal, tallied: float) -> float:
    """As people read it: a score, a share or seconds."""
    if signal == "latency":
        return float(f"{math.exp(tallied):.4g}")
    return round(1 - tallied if signal == "quality" else tallied, 4)
