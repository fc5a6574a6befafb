"""Each detector gives the indices of the scores at which it would page."""

from collections.abc import Callable
from functools import partial

import numpy as np
from river.drift import ADWIN
from scipy.special import kolmogi

from benchmarks.drift.streams import BASELINE_DAYS, FAULTS, Floats, Ints, Kind, Stream, generate
from trimtab.core.units import DAY
from trimtab.processors.monitor import Monitor

EPOCH = 1_750_032_000  # a midnight
STRIDE = 20  # scores between the checks of a window
WINDOW = 200  # scores
BINS = 101
COOLDOWN_DAYS = 1.0  # the peers cannot resolve, so alarms this soon after a page belong to it

Detector = Callable[[Stream], Ints]


def trimtab(stream: Stream) -> Ints:
    monitor, pages, firing = Monitor(), [], False
    times = (EPOCH + stream.time * DAY).tolist()
    for index, changed in enumerate(map(monitor.observe, times, stream.score.tolist())):
        if changed:
            pages += [index] * (not firing)
            firing = monitor.incident is not None
    return np.array(pages, int)


def adwin(stream: Stream, delta: float) -> Ints:
    detector, alarms = ADWIN(delta=delta), []
    for index, score in enumerate(stream.score.tolist()):
        detector.update(score)
        if detector.drift_detected:
            alarms.append(index)
    return pages(stream, np.array(alarms, int))


def ks(recent: Floats, days: Floats) -> Floats:
    """The KS distance, scaled so that it follows Kolmogorov's distribution."""
    n, m = days.sum(), recent[0].sum()
    gap = np.abs(np.cumsum(recent / m - days.sum(axis=0) / n, axis=1)).max(axis=1)
    return gap * np.sqrt(n * m / (n + m))


def sigmas(recent: Floats, days: Floats) -> Floats:
    """The distance between the means, in standard deviations of the daily means."""
    grid = np.linspace(0, 1, BINS)
    gap = recent @ grid / recent.sum(axis=1) - days.sum(axis=0) @ grid / days.sum()
    return np.abs(gap) / np.std(days @ grid / days.sum(axis=1), ddof=1)


def windowed(
    stream: Stream, statistic: Callable[[Floats, Floats], Floats], limit: float, whole_day: bool
) -> Ints:
    """Sets the newest 200 scores, or a day's worth, against the 30 days before today."""
    bins, day = _bins(stream.score), stream.time.astype(int)
    ends = np.arange(STRIDE - 1, bins.size, STRIDE)
    running = _histograms(np.arange(bins.size) // STRIDE, bins).cumsum(axis=0)
    daily = _histograms(day, bins)
    back = (bins.size // stream.days if whole_day else WINDOW) // STRIDE
    alarms = []
    for today in range(BASELINE_DAYS, stream.days):
        at = np.flatnonzero(day[ends] == today)
        found = statistic(running[at] - running[at - back], daily[today - BASELINE_DAYS : today])
        alarms.append(ends[at][found >= limit])
    return pages(stream, np.concatenate(alarms))


def oracle(kind: Kind, healthy: list[Stream], false_pages: float) -> Detector:
    """Page's CUSUM, told the distributions before and after a 0.08 drop.

    Its threshold is the one that this share of the very streams that it is tested on cross.
    """
    sample = generate(kind, 5_000, 0, FAULTS["drop08"], watched_days=33)
    before, after = (
        (np.bincount(_bins(part) // 5, minlength=21) + 0.5) / part.size
        for part in np.split(sample.score, [np.searchsorted(sample.time, sample.onset)])
    )

    def cusum(stream: Stream) -> Floats:
        steps = np.log(after / before)[_bins(stream.score) // 5] * (stream.time >= BASELINE_DAYS)
        walk = np.cumsum(steps)
        return walk - np.minimum(np.minimum.accumulate(walk), 0)

    limit = np.quantile([cusum(stream).max() for stream in healthy], 1 - false_pages)
    return lambda stream: pages(stream, np.flatnonzero(cusum(stream) > limit))


def pages(stream: Stream, alarms: Ints) -> Ints:
    """One page for each run of alarms. A fault's first alarm counts even within a cooldown."""
    times, kept = stream.time[alarms], []
    at = int(np.searchsorted(times, BASELINE_DAYS))
    while at < times.size:
        kept.append(at)
        until = times[at] + COOLDOWN_DAYS
        at = int(
            np.searchsorted(times, min(until, stream.onset) if times[at] < stream.onset else until)
        )
    return alarms[kept]


def _bins(scores: Floats) -> Ints:
    return np.rint(scores * (BINS - 1)).astype(int)


def _histograms(group: Ints, bins: Ints) -> Floats:
    return np.bincount(group * BINS + bins, minlength=(group[-1] + 1) * BINS).reshape(-1, BINS)


# "Strict" thresholds aim at 0.1 false pages per 30 days, pooled over kinds and both rates.
PEERS: dict[str, Detector] = {
    "KS test, p < 0.05": partial(windowed, statistic=ks, limit=kolmogi(0.05), whole_day=False),
    "KS test, strict": partial(windowed, statistic=ks, limit=3.78, whole_day=False),
    "2 sd of daily means": partial(windowed, statistic=sigmas, limit=2, whole_day=True),
    "3 sd of daily means": partial(windowed, statistic=sigmas, limit=3, whole_day=True),
    "3.8 sd of daily means": partial(windowed, statistic=sigmas, limit=3.78, whole_day=True),
    "river's ADWIN": partial(adwin, delta=0.002),
    "river's ADWIN, strict": partial(adwin, delta=1e-48),
}
