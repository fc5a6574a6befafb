"""The fleet as it stands, folded from what is published. Pure: no I/O and no clock.

Items come from several topics and workers, so they may repeat, or arrive after newer ones.
"""

from collections import deque
from collections.abc import Callable
from typing import TypeAlias

from trimtab.wire.outputs import Action, Alert, Audit, Decision, Output
from trimtab.wire.reports import Report

Item: TypeAlias = Output | Report
Labels: TypeAlias = tuple[tuple[str, str], ...]

KEPT = 1000  # audit records, and decisions
KEPT_ACTIONS = 10_000  # so that a trace can show the knobs that it ran under
SWEEPS_UNHEARD = 5  # a live agent is reported at least once between two sweeps

_SEVERITY_ORDER = {"page": 0, "ticket": 1, "none": 2}
_NO_AGENT = ""  # holds the alerts about partitions, which no report lists


def identity(alert: Alert) -> Labels:
    return tuple(sorted(alert.labels.items()))


class View:
    def __init__(self) -> None:
        self.reports: dict[str, Report] = {}
        self.actions: dict[str, Action] = {}
        self.past_actions: deque[Action] = deque(maxlen=KEPT_ACTIONS)
        self.audit: deque[Audit] = deque(maxlen=KEPT)
        self.decisions: deque[Decision] = deque(maxlen=KEPT)
        # A resolved alert stays until a later report, so that a repeat cannot revive it.
        self._alerts: dict[str, dict[Labels, Alert]] = {}
        self._recent: dict[tuple[type, str], None] = {}
        self._unheard: dict[str, int] = {}
        self._subscribers: list[Callable[[Item], None]] = []

    def subscribe(self, callback: Callable[[Item], None]) -> Callable[[], None]:
        """`callback` gets every item, stale or not, once it is folded. Returns the way to stop."""
        self._subscribers = [*self._subscribers, callback]

        def unsubscribe() -> None:
            self._subscribers = [each for each in self._subscribers if each is not callback]

        return unsubscribe

    def add(self, item: Item) -> None:
        if isinstance(item, Report):
            self._add_report(item)
        elif isinstance(item, Action):
            self._add_action(item)
        elif isinstance(item, Alert):
            self._add_alert(item)
        elif isinstance(item, Audit) and self._is_new(item):
            self.audit.append(item)
        elif isinstance(item, Decision) and self._is_new(item):
            self.decisions.append(item)
        for callback in self._subscribers:
            callback(item)

    def firing(self, agent: str | None = None) -> list[Alert]:
        """Pages first, then the newest."""
        held = self._alerts.values() if agent is None else [self._alerts.get(agent, {})]
        alerts = [alert for each in held for alert in each.values() if alert.state == "firing"]
        return sorted(alerts, key=lambda alert: (_SEVERITY_ORDER[alert.severity], -alert.since))

    def sweep(self) -> None:
        """Forget agents that are no longer reported. Call it as often as idle ones are."""
        for agent in list(self._unheard):
            self._unheard[agent] += 1
            if self._unheard[agent] > SWEEPS_UNHEARD:
                for table in self._unheard, self.reports, self.actions, self._alerts:
                    table.pop(agent, None)

    def _add_action(self, action: Action) -> None:
        self._unheard[action.agent] = 0
        known = self.actions.setdefault(action.agent, action)
        if action.seq != known.seq:
            older, self.actions[action.agent] = sorted((action, known), key=lambda each: each.seq)
            self.past_actions.append(older)

    def _add_report(self, report: Report) -> None:
        self._unheard[report.agent] = 0
        if report.agent in self.reports and report.ts < self.reports[report.agent].ts:
            return
        self.reports[report.agent] = report
        alerts = {identity(alert): alert for alert in report.alerts}
        for labels, known in self._alerts.get(report.agent, {}).items():
            # The report has the fresher evidence for an alert that it already lists.
            if known.ts >= report.ts and (labels not in alerts or alerts[labels].id != known.id):
                alerts[labels] = known
        self._alerts[report.agent] = alerts

    def _add_alert(self, alert: Alert) -> None:
        agent = _NO_AGENT if "partition" in alert.labels else alert.agent
        if agent != _NO_AGENT:
            self._unheard[agent] = 0
        if agent in self.reports and alert.ts < self.reports[agent].ts:
            return
        alerts, labels = self._alerts.setdefault(agent, {}), identity(alert)
        if labels not in alerts or alert.ts >= alerts[labels].ts:
            alerts[labels] = alert

    def _is_new(self, item: Audit | Decision) -> bool:
        key = type(item), item.id
        if key in self._recent:
            return False
        self._recent[key] = None
        if len(self._recent) > 8 * KEPT:
            del self._recent[next(iter(self._recent))]
        return True
