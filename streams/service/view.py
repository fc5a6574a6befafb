"""The fleet as it stands, folded from what is published. It does no I/O.

Items come from several topics and workers, so they may repeat, or arrive after newer ones.
"""

import math
from collections import deque
from collections.abc import Callable
from typing import TypeAlias

from msgspec import json

from trimtab.wire.outputs import Action, Alert, Audit, Output
from trimtab.wire.reports import Report

Item: TypeAlias = Output | Report
Labels: TypeAlias = tuple[tuple[str, str], ...]

KEPT_AUDITS = 1000
KEPT_ACTIONS = 10_000  # so that a trace can show the knobs that it ran under
FUTURE = 20.0  # seconds ahead of the clock at which an item outranks nothing
SWEEPS_UNHEARD = 5  # a live agent is reported at least once between two sweeps

_SEVERITY_ORDER = {"page": 0, "ticket": 1, "none": 2}
_NO_AGENT = ""  # holds the alerts about partitions and workers, which no report lists


def identity(alert: Alert) -> Labels:
    return tuple(sorted(alert.labels.items()))


class View:
    """`now` tells what was stamped by a clock that has since been put back."""

    def __init__(self, now: Callable[[], float] = lambda: math.inf) -> None:
        self._now = now
        self.reports: dict[str, Report] = {}
        self.actions: dict[str, Action] = {}
        self.audit: deque[Audit] = deque(maxlen=KEPT_AUDITS)
        self._past_actions: deque[bytes] = deque(maxlen=KEPT_ACTIONS)  # as JSON, which is smaller
        # A resolved alert stays until a later report, so that a repeat cannot revive it.
        self._alerts: dict[str, dict[Labels, Alert]] = {}
        self._audited: dict[str, None] = {}  # ids, oldest first
        self._unheard: dict[str, int] = {}
        self._forgotten: dict[str, Audit] = {}  # oldest first
        self.farewells: dict[str, Action] = {}  # theirs, for clients that hold an earlier action
        self._subscribers: list[Callable[[Item], None]] = []

    def subscribe(self, callback: Callable[[Item], None]) -> None:
        """`callback` gets every item, stale or not, once it is folded."""
        self._subscribers.append(callback)

    def add(self, item: Item) -> None:
        if self._is_forgotten(item):
            return
        if isinstance(item, Report):
            self._add_report(item)
        elif isinstance(item, Action):
            self._add_action(item)
        elif isinstance(item, Alert):
            self._add_alert(item)
        elif isinstance(item, Audit):
            self._add_audit(item)
        for callback in self._subscribers:
            callback(item)

    def firing(self, agent: str | None = None) -> list[Alert]:
        """Pages first, then the newest."""
        held = self._alerts.values() if agent is None else [self._alerts.get(agent, {})]
        alerts = [alert for each in held for alert in each.values() if alert.state == "firing"]
        return sorted(alerts, key=lambda alert: (_SEVERITY_ORDER[alert.severity], -alert.since))

    def known_actions(self) -> list[Action]:
        """The latest of those that were replaced, and each that stands."""
        past = (json.decode(packed, type=Action) for packed in self._past_actions)
        return [*past, *self.actions.values()]

    def heard(self, agent: str) -> None:
        """It is still being reported."""
        self._unheard[agent] = 0

    def sweep(self) -> None:
        """Forget agents that are no longer reported. Call it as often as idle ones are."""
        for agent in list(self._unheard):
            self._unheard[agent] += 1
            if self._unheard[agent] > SWEEPS_UNHEARD:
                for table in self._unheard, self.reports, self.actions, self._alerts:
                    table.pop(agent, None)

    def _is_after(self, known: Item, new: Item) -> bool:
        return known.ts != new.ts and self._is_as_new(known, new)

    def _is_as_new(self, known: Item, new: Item) -> bool:
        return known.ts >= new.ts and not known.ts > max(self._now(), new.ts) + FUTURE

    def _add_action(self, action: Action) -> None:
        self._unheard[action.agent] = 0
        known = self.actions.setdefault(action.agent, action)
        if action.seq != known.seq:
            older, self.actions[action.agent] = sorted((action, known), key=lambda each: each.seq)
            self._past_actions.append(json.encode(older))

    def _add_report(self, report: Report) -> None:
        self._unheard[report.agent] = 0
        if report.agent in self.reports and self._is_after(self.reports[report.agent], report):
            return
        self.reports[report.agent] = report
        alerts = {identity(alert): alert for alert in report.alerts}
        for labels, known in self._alerts.get(report.agent, {}).items():
            # The report has the fresher evidence for an alert that it already lists.
            if self._is_as_new(known, report) and (
                labels not in alerts or alerts[labels].id != known.id
            ):
                alerts[labels] = known
        self._alerts[report.agent] = alerts

    def _add_alert(self, alert: Alert) -> None:
        agent = _NO_AGENT if alert.is_about_trimtab() else alert.agent
        if agent != _NO_AGENT:
            self._unheard[agent] = 0
        if agent in self.reports and self._is_after(self.reports[agent], alert):
            return
        alerts, labels = self._alerts.setdefault(agent, {}), identity(alert)
        if labels not in alerts or not self._is_after(alerts[labels], alert):
            alerts[labels] = alert

    def _add_audit(self, audit: Audit) -> None:
        if audit.id not in self._audited:
            self.audit.append(audit)
            if audit.forgets():
                self._forget(audit)
            self._audited[audit.id] = None
            if len(self._audited) > 8 * KEPT_AUDITS:
                del self._audited[next(iter(self._audited))]

    def _is_forgotten(self, item: Item) -> bool:
        audit = self._forgotten.get(item.agent)
        if audit is None or isinstance(item, Audit):
            return False
        return self._is_as_new(audit, item) and not (
            isinstance(item, Alert) and item.is_about_trimtab()
        )

    def _forget(self, audit: Audit) -> None:
        """What came after it stays: the agent may be back, and topics are read in any order."""
        agent = audit.agent
        self._forgotten[agent] = audit
        if len(self._forgotten) > KEPT_AUDITS:
            del self._forgotten[oldest := next(iter(self._forgotten))]
            self.farewells.pop(oldest, None)
        if agent in self.reports and self._is_forgotten(self.reports[agent]):
            del self.reports[agent]
        if agent in self.actions and self._is_forgotten(self.actions[agent]):
            self.farewells[agent] = self.actions.pop(agent)
        alerts = self._alerts.get(agent, {})
        self._alerts[agent] = {k: a for k, a in alerts.items() if not self._is_forgotten(a)}
        self._unheard[agent] = 0
        past = ((packed, json.decode(packed, type=Action)) for packed in self._past_actions)
        kept = [packed for packed, action in past if not self._is_forgotten(action)]
        self._past_actions = deque(kept, maxlen=KEPT_ACTIONS)
