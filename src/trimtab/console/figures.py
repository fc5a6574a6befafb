"""Which figures of a report are followed over time. `static/panels.js` draws them by kind."""

from collections.abc import Iterator
from itertools import islice

from trimtab.console.series import Key
from trimtab.wire.reports import Report
from trimtab.wire.reports.drift import DriftReport
from trimtab.wire.reports.figures import FIGURES, Figure
from trimtab.wire.reports.monitor import MonitorReport

QUALITY: Key = ("quality", "")
STREAMS = 6  # of scores that are charted, those that have moved first
LINES = 6  # of one figure: as many as there are colours
ENOUGH = 20  # values; the mean of fewer is mostly noise

_CHARTED = [figure for figure in FIGURES if figure.chart]
_LABELLED = [figure for figure in _CHARTED if "{" in str(figure.source)]
_PLAIN = [figure for figure in _CHARTED if figure not in _LABELLED]
_Figures = Iterator[tuple[Key, float | None]]


def figures_of(report: Report) -> dict[Key, float | None]:
    """The most telling first, since a series takes only so many."""
    return dict(
        [
            *_tabled(report, _PLAIN),
            *_monitored(report),
            *_scores(report),
            *_tabled(report, _LABELLED),
        ]
    )


def _tabled(report: Report, figures: list[Figure]) -> _Figures:
    for figure in figures:
        for labels, value in islice(figure.samples(report), LINES):
            yield (figure.chart or "", ", ".join(labels.values())), value


def _monitored(report: Report) -> _Figures:
    for what, failures in report.signals.errors.items() if report.signals else ():
        yield ("errors", what), _level(failures)
    if report.signals and report.signals.outcomes:
        yield from _banded("outcomes", "outcomes", report.signals.outcomes)
    if report.group:
        yield from _banded("disagreement", "disagreement", report.group.baseline)


def _scores(report: Report) -> _Figures:
    for stream in sorted(report.drift, key=lambda stream: stream.onset is None)[:STREAMS]:
        if stream.version is None:
            yield from _banded("mean", _name(stream), stream)
        else:
            yield ("canary", f"{_name(stream)}, version {stream.version}"), _level(stream)


def _banded(kind: str, name: str, monitor: MonitorReport) -> _Figures:
    yield (kind, name), _level(monitor)
    if monitor.band:
        yield ("low", name), monitor.band[0]
        yield ("high", name), monitor.band[1]


def _level(monitor: MonitorReport) -> float | None:
    """The mean that a monitor's band is for."""
    return monitor.current.mean if monitor.current and monitor.current.n >= ENOUGH else None


def _name(stream: DriftReport) -> str:
    name = f"{stream.metric} by {stream.judge}"
    return f"{stream.member}: {name}" if stream.member else name
