"""Which figures of a report are followed over time. `static/panels.js` draws them by kind.

A line's band is two more columns, whose kinds are its own with " low" and " high" added.
"""

from collections.abc import Iterator, Sequence

from trimtab.console.series import Key
from trimtab.processors.engine.past import STREAMS, stream_line
from trimtab.wire.reports import Report
from trimtab.wire.reports.figures import FIGURES, Figure
from trimtab.wire.reports.monitor import MonitorReport

QUALITY: Key = ("quality", "")
LINES = 16  # of one figure
ENOUGH = 20  # values; the mean of fewer is mostly noise
EDGES = ("low", "high")  # values of the label `bound`

_CHARTED = [figure for figure in FIGURES if figure.chart]
_LABELLED = [f for f in _CHARTED if not isinstance(f.source, str) or "{" in f.source]
_PLAIN = [figure for figure in _CHARTED if figure not in _LABELLED]
_Figures = Iterator[tuple[Key, float | None]]


def charts_of(figures: Sequence[Figure]) -> dict[str, dict[str, str]]:
    """All that a plain panel needs. Where rows share a chart, the first speaks for it."""
    charts: dict[str, dict[str, str]] = {}
    for figure in figures:
        if figure.chart:
            charts.setdefault(figure.chart, {"figure": figure.name, "help": figure.help})
    return charts


CHARTS = charts_of(FIGURES)


def figures_of(report: Report) -> dict[Key, float | None]:
    """The most telling first, since a series takes only so many."""
    return dict(
        [
            *_tabled(report, _PLAIN),
            *_monitored(report),
            *_scores(report),
            *_rollout(report),
            *_tabled(report, _LABELLED),
        ]
    )


def _tabled(report: Report, figures: list[Figure]) -> _Figures:
    for figure in figures:
        found: dict[Key, float] = {}
        for labels, value in figure.samples(report):
            bound = labels.get("bound")
            if bound is None or bound in EDGES:
                name = ", ".join(each for label, each in labels.items() if label != "bound")
                found[f"{figure.chart} {bound}" if bound else figure.chart or "", name] = value
        yield from _most_telling(found, report) if len(found) > LINES else found.items()


def _most_telling(found: dict[Key, float], report: Report) -> _Figures:
    """The lines that an alert names, and then the lowest."""
    blamed = [name for each in report.alerts for name in each.evidence.get("moved", ())]
    ranked = sorted(found, key=lambda key: (key[1] not in blamed, found[key]))
    names = list(dict.fromkeys(name for _, name in ranked))[:LINES]
    return ((key, found[key]) for key in ranked if key[1] in names)


def _monitored(report: Report) -> _Figures:
    for what, failures in report.signals.errors.items() if report.signals else ():
        yield ("errors", what), _level(failures)
    if report.signals and report.signals.outcomes:
        yield from _banded("outcomes", "", report.signals.outcomes)
    if report.group:
        yield from _banded("disagreement", "", report.group.baseline)


def _scores(report: Report) -> _Figures:
    for stream in sorted(report.drift, key=lambda stream: stream.onset is None)[:STREAMS]:
        kind, name = stream_line(stream.metric, stream.judge, stream.member, stream.version)
        if stream.version is None:
            yield from _banded(kind, name, stream)
        else:
            yield (kind, name), _level(stream)


def _rollout(report: Report) -> _Figures:
    if (rollout := report.rollout) is None:
        return
    for value, standing in [("", rollout.overall), *rollout.values.items()][:STREAMS]:
        if (
            standing
            and standing.state == "ramping"
            and (quality := standing.measures.get("quality"))
        ):
            yield ("difference", value), quality.difference
            yield ("difference low", value), quality.low
            yield ("difference high", value), quality.high
            yield ("margin", value), quality.limit


def _banded(kind: str, name: str, monitor: MonitorReport) -> _Figures:
    yield (kind, name), _level(monitor)
    for edge, value in zip(EDGES, monitor.band or (), strict=False):
        yield (f"{kind} {edge}", name), value


def _level(monitor: MonitorReport) -> float | None:
    """The mean that a monitor's band is for."""
    return monitor.current.mean if monitor.current and monitor.current.n >= ENOUGH else None
