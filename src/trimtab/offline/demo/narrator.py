"""Tells what the pipeline emits as a timeline."""

import time

from rich.console import Console
from rich.table import Table
from rich.text import Text

from trimtab.offline.demo.agents import AGENTS, STEERED, TWIN, USUAL_QUALITY
from trimtab.wire.outputs import Action, Alert, Output
from trimtab.wire.reports import Report

KNOB_PAUSE = 2.0  # seconds between lines about knobs
_STYLES = {"world": "bold", "page": "bold red", "ticket": "yellow", "resolved": "green"}


class Narrator:
    def __init__(self) -> None:
        self.console = Console(highlight=False, markup=False)
        self.started = time.monotonic()
        self._knobs: object = None
        self._knobs_told = 0.0
        self._told: dict[tuple[str, str], str] = {}  # the latest id, by agent and alert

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
        elif isinstance(item, Action) and item.knobs and item.knobs != self._knobs:
            if self._knobs and time.monotonic() - self._knobs_told > KNOB_PAUSE:
                knobs = ", ".join(f"{name} = {value}" for name, value in item.knobs.items())
                self.say("action", f"{item.agent} is set to {knobs}: {item.reason}")
                self._knobs_told = time.monotonic()
            self._knobs = item.knobs

    def compare(self, reports: dict[str, Report]) -> None:
        steered, twin = reports[STEERED].quality, reports[TWIN].quality
        if steered is not None and twin is not None:
            self.say(
                "report",
                f"Quality is {steered:.2f} for {STEERED}, whose setpoint is {USUAL_QUALITY}, "
                f"and {twin:.2f} for the unsteered {TWIN}.",
            )

    def _tell_alert(self, alert: Alert) -> None:
        key = alert.agent, alert.name
        if self._told.get(key) == alert.id:
            return
        self._told[key] = alert.id
        if alert.state == "resolved":
            self.say("resolved", f"{alert.name} for {alert.agent} is over.")
        else:
            self.say(alert.severity, f"{alert.name}. {alert.summary}")
