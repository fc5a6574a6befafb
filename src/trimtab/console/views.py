"""The data behind each page, the same for the live console and for a file. None of it is public."""

from collections.abc import Mapping, Sequence
from typing import Any

from trimtab.alerts.catalogue import CATALOGUE
from trimtab.console.entries import change
from trimtab.console.figures import CHARTS, QUALITY
from trimtab.console.history import AgentHistory, History
from trimtab.core.units import DAY
from trimtab.processors.engine.past import Curve
from trimtab.processors.engine.trail import Trail
from trimtab.wire.outputs import Action, Alert
from trimtab.wire.reports import Report

TREND_POINTS = 24
TREND_SPAN = DAY  # seconds, at most
_URGENCY = {"page": 0, "ticket": 1, "none": 2}


def fleet(reports: Mapping[str, Report], history: History) -> list[dict[str, Any]]:
    """Worst first."""
    return [_row(each, history.of(each.agent)) for each in sorted(reports.values(), key=_rank)]


def agent(report: Report, history: History) -> dict[str, Any]:
    """What changes from one report to the next."""
    recent = history.of(report.agent)
    return {
        "report": report,
        "action": recent.action,
        "accepts": {offer.alert: offer.command.flags() for offer in report.acceptable},
        "figures": recent.figures.table(),
        "recent": {
            "alerts": recent.alerts.newest_first(),
            "commands": recent.commands.newest_first(),
            "changes": recent.changes.newest_first(),
        },
    }


def past(trail: Trail, curves: Sequence[Curve]) -> dict[str, Any]:
    """What is long, and is asked for seldom."""
    actions = (*trail.entries("steering"), *trail.entries("other"))
    return {
        "curves": curves,
        "alerts": trail.entries("alerts"),
        "commands": trail.entries("commands"),
        "changes": [change(each) for each in actions if isinstance(each, Action)],
        "began": trail.began,
        "cuts": {lane: log.cut for lane, log in trail.logs.items() if log.cut},
    }


def constants() -> dict[str, Any]:
    """What is the same for every agent."""
    runbook = {name: entry._asdict() for name, entry in CATALOGUE.items()}
    return {"runbook": runbook, "charts": CHARTS}


def _rank(report: Report) -> tuple[int, int, bool, float, str]:
    """Pages, tickets, holds, and then the shortfall from the agent's own target: scales differ."""
    severities = [alert.severity for alert in report.alerts]
    target = _target(report)
    shortfall = 0.0 if target is None or report.quality is None else target[1] - report.quality
    # In steps of 0.05, so that noise does not shuffle the rows under the reader's eye.
    steps = max(shortfall, 0.0) // 0.05
    pages, tickets = severities.count("page"), severities.count("ticket")
    return -pages, -tickets, not report.holds, -steps, report.agent


def _target(report: Report) -> tuple[str, float] | None:
    """With nothing to steer, a setpoint is usually just the mean that was learnt."""
    setpoint = report.control.setpoint if report.control else None
    if report.control and report.control.status != "watching" and setpoint is not None:
        return "setpoint", setpoint
    if report.floor is not None:
        return "floor", report.floor
    return None if setpoint is None else ("expected", setpoint)


def _row(report: Report, recent: AgentHistory) -> dict[str, Any]:
    step = min(recent.figures.span, TREND_SPAN) / (TREND_POINTS - 1)
    times = [report.ts - step * back for back in reversed(range(TREND_POINTS))]
    alerts = sorted(report.alerts, key=lambda alert: (_URGENCY[alert.severity], -alert.since))
    return {
        "agent": report.agent,
        "ts": report.ts,
        "alerts": [_headline(alert) for alert in alerts],
        "quality": report.quality,
        "target": _target(report),
        "effort": report.effort,
        "control": report.control and report.control.status,
        "group": report.group is not None,
        "mode": recent.action and recent.action.mode,
        "holds": sorted({hold.kind for hold in report.holds}),
        "labels": report.labels,
        "last_event": report.last_event,
        "trend": recent.figures.sample(QUALITY, times),
    }


def _headline(alert: Alert) -> dict[str, Any]:
    return {
        "id": alert.id,
        "name": alert.name,
        "severity": alert.severity,
        "since": alert.since,
        "summary": alert.summary,
        "labels": alert.labels,
    }
