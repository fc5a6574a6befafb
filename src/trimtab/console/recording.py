"""The console as one file, which opens with no server and no network."""

import secrets
from base64 import b64encode
from os import PathLike
from pathlib import Path

import msgspec

from trimtab.console import page, views
from trimtab.console.history import History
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
        self._traces: dict[tuple[str, str], object] = {}

    def add(self, output: Output | Report) -> None:
        self._history.add(output)
        if isinstance(output, Report):
            self._reports[output.agent] = output

    def wanted_traces(self) -> list[tuple[str, str]]:
        """(agent, trace) for the examples that alerts name, those still firing first."""
        alerts = [alert for report in self._reports.values() for alert in report.alerts]
        for name in self._reports:
            past = self._history.of(name).alerts.newest_first()
            alerts += [msgspec.json.decode(alert, type=Alert) for alert in past]
        named = [(a.agent, trace) for a in alerts for trace in a.evidence.get("traces") or ()]
        return list(dict.fromkeys(named))[:MAX_TRACES]

    def add_trace(self, agent: str, trace: str, timeline: object) -> None:
        self._traces[agent, trace] = timeline

    def write(self, path: str | PathLike[str]) -> None:
        recorded = {
            "fleet": views.fleet(self._reports, self._history),
            "agents": [views.agent(report, self._history) for report in self._reports.values()],
            "traces": [(*key, timeline) for key, timeline in self._traces.items()],
        }
        data = {"title": self._title, "runbook": views.runbook(), "recorded": recorded}
        Path(path).write_text(page.render(_inline_head(), data), encoding="utf-8")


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
