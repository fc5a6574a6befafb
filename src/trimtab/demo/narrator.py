"""Tells what the pipeline emits as a timeline, in the pipeline's own words."""

import time
from collections.abc import Iterable

from rich.console import Console
from rich.table import Table
from rich.text import Text

from trimtab.demo.agents import CAST
from trimtab.streams.service.view import View
from trimtab.wire.outputs import Action, Alert, Output
from trimtab.wire.reports import Report

SYMPTOM = "ErrorRateHigh"  # it reaches no pager if a SharedCause follows
_STYLES = {"world": "bold", "page": "bold red", "ticket": "yellow", "resolved": "green"}


class Narrator:
    def __init__(self) -> None:
        self.console = Console(highlight=False, markup=False)
        self.started = time.monotonic()
        self.told = View()  # without reports, which on Kafka can show an alert before it comes
        self._news: dict[tuple[str, str], tuple[object, ...]] = {}  # of each alert, as last heard
        self._steps: dict[str, tuple[str, float]] = {}  # of each agent's rollout or fallback

    def say(self, kind: str, text: str) -> None:
        line = Table.grid(padding=(0, 2))
        line.add_column(width=4, justify="right", style="dim")
        line.add_column(width=8)
        line.add_column(overflow="fold")
        seconds = f"{time.monotonic() - self.started:.0f} s"
        line.add_row(seconds, Text(kind, _STYLES.get(kind, "cyan")), Text(text))
        self.console.print(line)

    def begin_scene(self, title: str) -> None:
        self.console.print()
        self.console.rule(Text(title, "bold"), align="left")

    def hear(self, item: Output | Report) -> None:
        if isinstance(item, Alert) and item.agent in CAST:
            self._hear_alert(item)
            self.told.add(item)
        elif isinstance(item, Action) and item.rollout:
            step = item.rollout.state, item.rollout.share
            if step != self._steps.get(item.agent):
                self.say("action", f"{item.agent}: {item.reason}.")
            self._steps[item.agent] = step

    def _hear_alert(self, alert: Alert) -> None:
        """Only a new state, cause or place is news: a fallback's steps are told as actions."""
        is_shared = alert.name == "SharedCause"  # each agent has one, and they say the same
        subject = alert.name, alert.labels["shared"] if is_shared else alert.agent
        news = alert.state, alert.severity, alert.evidence.get("cause"), alert.evidence.get("where")
        earlier, self._news[subject] = self._news.get(subject), news
        if news == earlier:
            return
        if alert.state == "resolved":
            self.say("resolved", f"{alert.name} for {subject[1]} is over.")
        elif earlier and earlier[0] == "firing":
            self.say("update", f"{alert.name}. {alert.summary}")
        else:
            kind = "alert" if alert.name == SYMPTOM else alert.severity
            self.say(kind, f"{alert.name}. {alert.summary}")


def listed(names: Iterable[str]) -> str:
    *others, last = sorted(names)
    return f"{', '.join(others)} and {last}" if others else last
