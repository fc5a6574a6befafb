"""Each agent's figures over time and its newest outputs, folded from what is published.

The whole of its trail is in the engine's state. These outputs cover the time since that was read.
"""

from collections.abc import Container, Iterator

from trimtab.console.entries import change
from trimtab.console.figures import figures_of
from trimtab.console.journal import Journal
from trimtab.console.series import Series
from trimtab.processors.engine.trail import is_renewal
from trimtab.wire.outputs import Action, Alert, Audit, Output
from trimtab.wire.reports import Report

FIGURE_ROWS = 400  # at a `detail` of 1; a row costs 8 bytes, and 4 more for each line
ALERT_BYTES = 16_000
COMMAND_BYTES = 32_000
CHANGE_BYTES = 5_000


class AgentHistory:
    def __init__(self, detail: int = 1) -> None:
        self.figures = Series(FIGURE_ROWS * detail)
        self.alerts = Journal(ALERT_BYTES * detail)
        self.commands = Journal(COMMAND_BYTES)
        self.changes = Journal(CHANGE_BYTES)
        self.action: Action | None = None  # the newest

    def add(self, output: Output | Report) -> None:
        match output:
            case Report():
                self.figures.add(output.ts, figures_of(output), self._moments(output))
            case Alert():
                self.alerts.put(output.id, output.ts, output)
            case Audit():
                self.commands.put((output.id, output.applied), output.ts, output)
            case Action():
                if self.action is None or output.seq > self.action.seq:
                    self.action = output
                if not is_renewal(output):
                    self.changes.put(output.seq, output.ts, change(output))

    def _moments(self, report: Report) -> Iterator[float]:
        yield from self.alerts.times()
        yield from self.commands.times()
        yield from (alert.since for alert in report.alerts)
        yield from (version.first_seen for version in report.versions.values())


class History:
    """Takes outputs and reports in any order, and more than once. `detail` scales the charts."""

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
