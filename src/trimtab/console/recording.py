"""The console as one file, which opens with no server and no network."""

import secrets
from base64 import b64encode
from collections import defaultdict
from os import PathLike
from pathlib import Path

from trimtab.console import page, views
from trimtab.console.history import History
from trimtab.processors.engine.agent import Agent
from trimtab.processors.engine.past import Curve, Past
from trimtab.processors.engine.trail import Trail
from trimtab.wire.outputs import Alert, Output
from trimtab.wire.reports import Report

DETAIL = 4  # a file is read once the story is over, so it keeps more of it than the live console
MAX_TRACES = 200


class Recording:
    """Give it every output and some reports along the way, then `write`."""

    def __init__(self, title: str) -> None:
        self._title = title
        self._history = History(DETAIL)
        self._reports: dict[str, Report] = {}
        self._trails: dict[str, Trail] = defaultdict(Trail)
        self._curves: dict[str, list[Curve]] = {}
        self._traces: dict[tuple[str, str], object] = {}

    def add(self, output: Output | Report) -> None:
        self._history.add(output)
        if isinstance(output, Report):
            self._reports[output.agent] = output
        else:
            self._trails[output.agent].keep(output)

    def add_curves(self, agent: Agent) -> None:
        """At the end, for charts by the events' own time."""
        self._curves[agent.name] = Past.of(agent).curves()

    def wanted_traces(self) -> list[tuple[str, str]]:
        """(agent, trace) for the examples that alerts name, those still firing first."""
        alerts = [alert for report in self._reports.values() for alert in report.alerts]
        for name in self._reports:
            alerts += [a for a in self._trails[name].entries("alerts")[::-1] if type(a) is Alert]
        named = [(alert.agent, trace) for alert in alerts for trace in examples_of(alert)]
        return list(dict.fromkeys(named))[:MAX_TRACES]

    def add_trace(self, agent: str, trace: str, timeline: object) -> None:
        self._traces[agent, trace] = timeline

    def write(self, path: str | PathLike[str]) -> None:
        agents = [
            views.agent(report, self._history)
            | {"past": views.past(self._trails[name], self._curves.get(name, ()))}
            for name, report in self._reports.items()
        ]
        recorded = {
            "fleet": views.fleet(self._reports, self._history),
            "agents": agents,
            "traces": [(*key, timeline) for key, timeline in self._traces.items()],
        }
        data = {"title": self._title, "recorded": recorded, **views.constants()}
        Path(path).write_text(page.render(_inline_head(), data), encoding="utf-8")


def examples_of(alert: Alert) -> list[str]:
    """The traces and the rounds that it names."""
    return [name for key in ("traces", "rounds") for name in _listed(alert.evidence.get(key))]


def _listed(found: object) -> list[str]:
    return found if isinstance(found, list) else []


def _inline_head() -> str:
    static = {name: content.decode() for name, content in page.static_files().items()}
    styles, library = static.pop(page.STYLES), static.pop(page.CHART_LIBRARY)
    # A module in a data: URL has no neighbours, so each is imported by its bare name instead.
    imports = {
        name: "data:text/javascript;base64,"
        + b64encode(source.replace('from "./', 'from "').encode()).decode()
        for name, source in static.items()
    }
    nonce = secrets.token_urlsafe()
    policy = f"{page.POLICY}; script-src 'nonce-{nonce}'; style-src 'nonce-{nonce}'"
    return f"""<meta http-equiv="Content-Security-Policy" content="{policy}">
<style nonce="{nonce}">{styles}</style>
<script nonce="{nonce}">{library}</script>
<script nonce="{nonce}" type="importmap">{page.embedded({"imports": imports})}</script>
<script nonce="{nonce}" type="module">import "main.js";</script>"""
