"""Tells what the pipeline emits as a timeline."""

import time

from rich.console import Console
from rich.table import Table
from rich.text import Text

from trimtab.demo.agents import AGENTS, STEERED, TWIN, USUAL_QUALITY
from trimtab.wire.outputs import Action, Alert, Output
from trimtab.wire.reports import Report

KNOB_PAUSE = 1.0  # seconds between lines about knobs
_STYLES = {"world": "bold", "page": "bold red", "ticket": "yellow", "resolved": "green"}


class Narrator:
    def __init__(self) -> None:
        self.console = Console(highlight=False, markup=False)
        self.started = time.monotonic()
        self._action: Action | None = None
        self._knobs: object = None  # as last told
        self._knobs_told = 0.0
        self._told: dict[tuple[str, str], Alert] = {}  # by agent and name

    def say(self, kind: str, text: str) -> None:
        line = Table.grid(padding=(0, 2))
        line.add_column(width=4, justify="right", style="dim")
        line.add_column(width=8)
        line.add_column(overflow="fold")
        seconds = f"{time.monotonic() - self.started:.0f} s"
        line.add_row(seconds, Text(kind, _STYLES.get(kind, "cyan")), Text(text))
        self.console.print(line)

    def hear(self, item: Output | Report) -> None:
        if isinstance(item, Alert) and item.agent in AGENTS:
            self._tell_alert(item)
        elif isinstance(item, Action) and item.knobs and not item.reason.startswith("renewed"):
            self._action = item
        self._tell_knobs()

    def compare(self, reports: dict[str, Report]) -> None:
        steered, twin = reports[STEERED].quality, reports[TWIN].quality
        if steered is not None and twin is not None:
            self.say(
                "report",
                f"Quality is {steered:.2f} for {STEERED}, whose setpoint is {USUAL_QUALITY}, "
                f"and {twin:.2f} for the unsteered {TWIN}.",
            )

    def _tell_knobs(self) -> None:
        action, now = self._action, time.monotonic()
        if action and action.knobs != self._knobs and now - self._knobs_told > KNOB_PAUSE:
            if self._knobs:  # the first action only confirms where the agent started
                self.say("action", f"{action.agent}: {action.reason}.")
                self._knobs_told = now
            self._knobs = action.knobs

    def _tell_alert(self, alert: Alert) -> None:
        earlier = self._told.get((alert.agent, alert.name))
        self._told[alert.agent, alert.name] = alert
        if earlier and earlier.id == alert.id:
            return
        if alert.state == "resolved":
            self.say("resolved", f"{alert.name} for {alert.agent} is over.")
        else:
            kind = "update" if earlier and earlier.state == "firing" else alert.severity
            self.say(kind, f"{alert.name}. {alert.summary}")
