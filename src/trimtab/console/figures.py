"""Which figures of a report are followed over time. `static/panels.js` draws them by kind."""

from collections.abc import Iterator
from itertools import islice

from trimtab.console.series import Key
from trimtab.wire.reports import Report
from trimtab.wire.reports.drift import DriftReport
from trimtab.wire.reports.monitor import MonitorReport

QUALITY: Key = ("quality", "")
STREAMS = 6  # of scores that are charted, those that have moved first
MEMBERS = 6  # as many as there are colours
ENOUGH = 20  # values; the mean of fewer is mostly noise

_Figures = Iterator[tuple[Key, float | None]]


def figures_of(report: Report) -> dict[Key, float | None]:
    """The most telling first, since a series takes only so many."""
    return dict([*_overall(report), *_scores(report), *_members(report)])


def _overall(report: Report) -> _Figures:
    yield QUALITY, report.quality
    yield ("setpoint", ""), report.control.setpoint if report.control else None
    yield ("disturbance", ""), report.disturbance
    yield ("effort", ""), report.effort
    yield ("entropy", ""), report.entropy
    yield ("latency", ""), report.latency.p50 if report.latency else None
    yield ("cost", ""), report.cost.mean if report.cost else None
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


def _members(report: Report) -> _Figures:
    for name, voter in islice(report.group.members.items(), MEMBERS) if report.group else ():
        yield ("weight", name), voter.weight
    for name, loop in islice(report.control.members.items(), MEMBERS) if report.control else ():
        yield ("member effort", name), loop.effort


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
