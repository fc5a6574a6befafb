"""Which figures of a report are followed over time. `static/timeline.js` draws them by kind."""

from trimtab.console.series import Key
from trimtab.wire.reports import Report

QUALITY: Key = ("quality", "")


def figures_of(report: Report) -> dict[Key, float | None]:
    """The most telling first, since a series takes only so many."""
    return {
        QUALITY: report.quality,
        ("setpoint", ""): report.control.setpoint if report.control else None,
        ("disturbance", ""): report.disturbance,
        ("effort", ""): report.effort,
        ("entropy", ""): report.entropy,
    }
