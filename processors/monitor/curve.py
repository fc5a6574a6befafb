"""All that a monitor remembers as a line over the values' own time, with the baseline's band."""

from collections.abc import Callable, Iterator

import numpy as np
from msgspec import Struct

from trimtab.core.units import DAY
from trimtab.processors.monitor.baseline import LEVEL
from trimtab.processors.monitor.evidence import BAND_Z
from trimtab.processors.monitor.history import GRID, Floats
from trimtab.processors.monitor.monitor import Monitor

MOST_POINTS = 720  # one for each hour of 30 days
POINT_VALUES = 40  # the mean of fewer is mostly noise
BREAK = DAY  # seconds with no value, across which no line is drawn
BREAK_GAPS = 10  # unless it is under this many of the signal's usual gaps


class Point(Struct, array_like=True):
    ts: float
    mean: float | None = None  # None: a break in the line
    low: float | None = None  # where a healthy mean of as many values would be, at that time
    high: float | None = None


def curve(monitor: Monitor, natural: Callable[[float], float] = float) -> list[Point]:
    """`natural` takes a level from the monitor's [0, 1] to the signal's own unit."""
    rows, baseline = monitor.history.rows(), monitor.baseline
    times = np.minimum((rows.start + rows.end) / 2, monitor.newest)
    n, sums = rows.counts.sum(axis=1), rows.counts @ GRID
    # Before an accepted change, another baseline held.
    banded_from = next((until for since, until in monitor.excluded if not since), 0.0)
    points = []
    for part, breaks in _stretches(times, n):
        count = float(n[part].sum())
        ts, levels = float(n[part] @ times[part]) / count, [float(sums[part].sum()) / count]
        if baseline and ts >= banded_from:
            level = baseline.features[LEVEL]
            expected = float(n[part] @ [level.expected(each) for each in times[part]]) / count
            margin = BAND_Z * level.noise.standard_error(count, level.noise.variance)
            levels += [max(expected - margin, 0.0), min(expected + margin, 1.0)]
        points.append(Point(round(ts, 3), *(float(f"{natural(x):.4g}") for x in levels)))
        if breaks:
            points.append(Point(round(ts + 1, 3)))
    return points


def _stretches(times: Floats, n: Floats) -> Iterator[tuple[slice, bool]]:
    """The rows of each point, and whether a break follows it."""
    if not times.size:
        return
    gaps = np.diff(times, append=times[-1])
    breaks = gaps > max(BREAK, BREAK_GAPS * float(np.median(gaps)))
    step, first, count = (times[-1] - times[0]) / MOST_POINTS, 0, 0.0
    left = float(n.sum())
    for at in range(times.size):
        count, left = count + n[at], left - n[at]
        is_full = count >= POINT_VALUES and times[at] + gaps[at] - times[first] > step
        if count and (breaks[at] or not left or (is_full and left >= POINT_VALUES / 2)):
            yield slice(first, at + 1), bool(breaks[at])
            first, count = at + 1, 0.0
