"""The data behind each page, the same for the live console and for a file. None of it is public."""

from collections.abc import Mapping
from typing import Any

from trimtab.alerts.catalogue import CATALOGUE
from trimtab.console.figures import QUALITY
from trimtab.console.history import AgentHistory, History
from trimtab.core.units import DAY
from trimtab.wire.outputs import Alert
from trimtab.wire.reports import Report

TREND_POINTS = 24
TREND_SPAN = DAY  # seconds, at most
_URGENCY = {"page": 0, "ticket": 1, "none": 2}


def fleet(reports: Mapping[str, Report], history: History) -> list[dict[str, Any]]:
    """Worst first."""
    return [_row(each, history.of(each.agent)) for each in sorted(reports.values(), key=_rank)]


def agent(report: Report, history: History) -> dict[str, Any]:
    past = history.of(report.agent)
    return {
        "report": report,
        "action": past.action,
        "figures": past.figures.table(),
        "settings": past.settings.table(),
        "choices": past.choices,
        "alerts": past.alerts.newest_first(),
        "commands": past.commands.newest_first(),
        "changes": past.steering.newest_first() + past.other_actions.newest_first(),
    }


def runbook() -> dict[str, Any]:
    return {name: entry._asdict() for name, entry in CATALOGUE.items()}


def _rank(report: Report) -> tuple[int, int, float, str]:
    """Pages, then tickets, then the shortfall from the agent's own target: scales differ."""
    severities = [alert.severity for alert in report.alerts]
    target = _target(report)
    shortfall = 0.0 if target is None or report.quality is None else target - report.quality
    # In steps of 0.05, so that noise does not shuffle the rows under the reader's eye.
    steps = max(shortfall, 0.0) // 0.05
    return -severities.count("page"), -severities.count("ticket"), -steps, report.agent


def _target(report: Report) -> float | None:
    setpoint = report.control.setpoint if report.control else None
    return report.floor if setpoint is None else setpoint


def _row(report: Report, past: AgentHistory) -> dict[str, Any]:
    step = min(past.figures.span, TREND_SPAN) / (TREND_POINTS - 1)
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
        "mode": past.action and past.action.mode,
        "last_event": report.last_event,
        "trend": past.figures.sample(QUALITY, times),
    }


def _headline(alert: Alert) -> dict[str, Any]:
    return {
        "name": alert.name,
        "severity": alert.severity,
        "since": alert.since,
        "summary": alert.summary,
        "labels": alert.labels,
    }
