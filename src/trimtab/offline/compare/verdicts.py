"""The difference in each figure, its interval, and whether it is a regression."""

import math
from collections import defaultdict
from collections.abc import Iterable
from typing import Literal

from msgspec import Struct

from trimtab.core import sequential
from trimtab.core.sequential import Estimate, Interval, mean_of
from trimtab.core.units import DAY
from trimtab.offline.compare.samples import CannotCompare, Figure, Measure, Sample

ALPHA = 0.05  # shared among the scores, so that more metrics do not mean more false alarms
FEWEST_UNITS = 6  # with fewer, even a fall in every one could be chance
WEEK = 7 * DAY

Verdict = Literal["worse", "better", "higher", "lower", "no clear change", "too few"]
_Clusters = dict[str, tuple[float, float]]  # count and sum


class Difference(Struct):
    agent: str
    member: str | None
    metric: str
    judge: str | None
    before: float
    after: float
    change: float
    interval: tuple[float, float] | None
    units: tuple[int, int]  # independent cases, conversations or tasks on each side
    paired: bool
    verdict: Verdict


class Comparison(Struct):
    before: str
    after: str
    regression: bool
    differences: list[Difference]
    warnings: list[str]


def compare(before: Sample, after: Sample, margin: float, *, experiment: bool) -> Comparison:
    """A score is worse when it has surely fallen by more than `margin`.

    An experiment may be read again and again as it runs, so its intervals allow for that.
    """
    old, new = _by_figure(before.measures), _by_figure(after.measures)
    shared = sorted((f for f in old if f in new), key=lambda f: (f.judge is None, *map(str, f)))
    scores = [figure for figure in shared if figure.judge]
    if not scores:
        raise CannotCompare(
            f"no metric is scored by one judge on both sides: {before.name} has {_listed(old)}, "
            f"and {after.name} has {_listed(new)}; if only the names differ, use --agent or --set"
        )
    warnings = _short_experiment(before, after) if experiment else []
    for side, own, other in (before, old, new), (after, new, old):
        if alone := [figure for figure in own if figure.judge and figure not in other]:
            warnings.append(f"only {side.name} has {_listed(alone)}")
    differences = []
    for figure in shared:
        alpha = ALPHA / len(scores) if figure.judge else ALPHA
        found = _difference(figure, old[figure], new[figure], alpha, margin, experiment)
        differences += [found] if found else []
        if found and figure.judge:
            warnings += _doubts(found, old[figure], new[figure], before.name, after.name)
    regression = any(each.verdict == "worse" for each in differences)
    return Comparison(before.name, after.name, regression, differences, [*dict.fromkeys(warnings)])


def _difference(
    figure: Figure,
    old: list[Measure],
    new: list[Measure],
    alpha: float,
    margin: float,
    experiment: bool,
) -> Difference | None:
    sides = [_clusters((each.case or each.cluster, each) for each in side) for side in (old, new)]
    cases = [_clusters((each.case, each) for each in side if each.case) for side in (old, new)]
    common = [case for case in cases[0] if case in cases[1]]
    paired = not experiment and 2 * len(common) >= max(min(map(len, sides)), 1)
    if paired:
        sides = [{case: (1.0, own[case][1] / own[case][0]) for case in common} for own in cases]
    first, second = (mean_of(list(side.values())) for side in sides)
    if not (first.units and second.units and (figure.judge or first.value or second.value)):
        return None  # such as cost, where no call states one
    if experiment:
        interval = sequential.difference(second, first, alpha)
    elif paired:
        interval = _paired([sides[1][case][1] - sides[0][case][1] for case in common], alpha)
    else:
        interval = _welch(first, second, alpha)
    return Difference(
        *figure,
        before=first.value,
        after=second.value,
        change=second.value - first.value,
        interval=interval and (interval.low, interval.high),
        units=(first.units, second.units),
        paired=paired,
        verdict=_verdict(interval, margin if figure.judge else None),
    )


def _paired(changes: list[float], alpha: float) -> Interval | None:
    n = len(changes)
    if n < FEWEST_UNITS:
        return None
    found = mean_of([(1, change) for change in changes])
    # One more change of the usual size, or four pass/fail flips in a hundred would seem sure.
    moved = [change**2 for change in changes if change]
    extra = sum(moved) / max(len(moved), 1) / n**2
    return _student(found.value, found.variance + extra, n - 1, alpha)


def _welch(first: Estimate, second: Estimate, alpha: float) -> Interval | None:
    if min(first.units, second.units) < FEWEST_UNITS:
        return None
    variance = first.variance + second.variance
    spread = sum(side.variance**2 / (side.units - 1) for side in (first, second))
    freedom = variance**2 / spread if spread else 1
    return _student(second.value - first.value, variance, freedom, alpha)


def _student(value: float, variance: float, freedom: float, alpha: float) -> Interval:
    from scipy.special import stdtrit

    radius = float(stdtrit(freedom, 1 - alpha / 2)) * math.sqrt(variance)
    return Interval(value, value - radius, value + radius)


def _verdict(interval: Interval | None, margin: float | None) -> Verdict:
    """`margin` is None for figures that have no good direction."""
    if interval is None:
        return "too few"
    low, high = round(interval.low, 12), round(interval.high, 12)  # sums of equal scores differ
    if low > 0:
        return "higher" if margin is None else "better"
    if margin is not None and high < -margin:
        return "worse"
    return "lower" if high < 0 else "no clear change"


def _doubts(
    found: Difference, old: list[Measure], new: list[Measure], before: str, after: str
) -> list[str]:
    doubts = []
    versions = [sorted({m.judge_version or "unstated" for m in side}) for side in (old, new)]
    if versions[0] != versions[1]:
        doubts.append(
            f"judge {found.judge} has version {', '.join(versions[0])} in {before} and "
            f"{', '.join(versions[1])} in {after}, so a difference may be the judge's"
        )
    if found.paired:
        for name, side in (before, old), (after, new):
            if left_out := len({each.case or each.cluster for each in side}) - found.units[0]:
                doubts.append(f"cases of {found.metric} only in {name}, left out: {left_out}")
    return doubts


def _short_experiment(*arms: Sample) -> list[str]:
    times = [[each.ts for each in arm.measures if each.ts] or [0.0] for arm in arms]
    overlap = max(min(map(max, times)) - max(map(min, times)), 0)
    if overlap >= WEEK:
        return []
    return [f"the arms ran together for {overlap / DAY:.1f} days, which is not a full week"]


def _by_figure(measures: list[Measure]) -> dict[Figure, list[Measure]]:
    figures = defaultdict(list)
    for measure in measures:
        figures[measure.figure].append(measure)
    return figures


def _clusters(named: Iterable[tuple[str, Measure]]) -> _Clusters:
    clusters: _Clusters = {}
    for name, measure in named:
        count, total = clusters.get(name, (0.0, 0.0))
        clusters[name] = count + measure.weight, total + measure.value
    return {name: cluster for name, cluster in clusters.items() if cluster[0]}


def _listed(figures: Iterable[Figure]) -> str:
    names = [f"{f.metric} by {f.judge} for {f.member or f.agent}" for f in figures if f.judge]
    return ", ".join(names) or "no scores"
