"""What each agent has been through: a bounded fold of published outputs and reports."""

from collections.abc import Container, Iterator

from msgspec import Struct

from trimtab.console.figures import figures_of
from trimtab.console.journal import Journal
from trimtab.console.series import MAX_COLUMNS, Series
from trimtab.wire.commands import KnobValue
from trimtab.wire.outputs import Action, Alert, Audit, Output, output_id
from trimtab.wire.reports import Report

# For each agent, at a `detail` of 1. A row costs 8 bytes and 4 more for each line.
FIGURE_ROWS = 400
SETTING_ROWS = 120
ALERT_BYTES = 16_000
COMMAND_BYTES = 4_000
STEERING_BYTES = 4_000
OTHER_ACTION_BYTES = 1_000
MAX_CHOICES = 32  # distinct values of a knob that is not a number


class Change(Struct, omit_defaults=True):
    """An action as the audit trail shows it."""

    ts: float
    reason: str
    shadow: bool = False


class AgentHistory:
    def __init__(self, detail: int = 1) -> None:
        self.figures = Series(FIGURE_ROWS * detail)
        self.settings = Series(SETTING_ROWS * detail)
        self.choices: dict[str, list[KnobValue]] = {}  # such knobs are charted by their index here
        self.alerts = Journal(ALERT_BYTES * detail)  # the last word on each incident
        self.commands = Journal(COMMAND_BYTES * detail)
        # Kept apart, so that a storm of stopped tasks cannot push out what the controller did.
        self.steering = Journal(STEERING_BYTES * detail)
        self.other_actions = Journal(OTHER_ACTION_BYTES * detail)
        self.action: Action | None = None  # the newest
        self._received: Action | None = None  # the last to come, which is older after a restart

    def add(self, output: Output | Report) -> None:
        match output:
            case Report():
                self.figures.add(output.ts, figures_of(output), self._moments(output))
            case Alert():
                incident = output_id(output.since, repr(sorted(output.labels.items())))
                self.alerts.put(incident, output.ts, output)
            case Audit():
                self.commands.put((output.id, output.applied), output.ts, output)
            case Action():
                self._add_action(output)

    def _moments(self, report: Report) -> Iterator[float]:
        yield from self.alerts.times()
        yield from self.commands.times()
        yield from (alert.since for alert in report.alerts)
        yield from (version.first_seen for version in report.versions.values())

    def _add_action(self, action: Action) -> None:
        knobs, before, self._received = _knobs_of(action), self._received, action
        if self.action is None or action.seq > self.action.seq:
            self.action = action
        steers = not before or action.seq <= before.seq or _steering(action) != _steering(before)
        if steers:
            row = {("knob", name): self._position(name, value) for name, value in knobs.items()}
            self.settings.add(action.ts, row)
        if not action.reason.startswith("renewed"):
            journal = self.steering if steers else self.other_actions
            journal.put(action.seq, action.ts, Change(action.ts, action.reason, action.shadow))

    def _position(self, knob: str, value: KnobValue) -> float | None:
        if not isinstance(value, str | bool):
            return value
        if knob not in self.choices and len(self.choices) >= MAX_COLUMNS:
            return None
        choices = self.choices.setdefault(knob, [])
        if value not in choices and len(choices) < MAX_CHOICES:
            choices.append(value)
        return choices.index(value) if value in choices else None


class History:
    """Takes outputs and reports in any order, and more than once. `detail` scales every bound."""

    def __init__(self, detail: int = 1) -> None:
        self._detail = detail
        self._agents: dict[str, AgentHistory] = {}

    def add(self, output: Output | Report) -> None:
        if not isinstance(output, Report | Alert | Audit | Action):
            return
        if isinstance(output, Audit) and output.forgets():
            self._agents.pop(output.agent, None)
        if output.agent not in self._agents:
            self._agents[output.agent] = AgentHistory(self._detail)
        self._agents[output.agent].add(output)

    def of(self, agent: str) -> AgentHistory:
        return self._agents.get(agent) or AgentHistory()

    def keep_only(self, agents: Container[str]) -> None:
        self._agents = {name: past for name, past in self._agents.items() if name in agents}


def _knobs_of(action: Action) -> dict[str, KnobValue]:
    return action.knobs | {
        f"{member}: {name}": value
        for member, setting in action.members.items()
        for name, value in setting.knobs.items()
    }


def _steering(action: Action) -> object:
    return action.effort, _knobs_of(action), action.mode, action.shadow
