"""An agent's side of `SharedCause`: tally each source that it uses, and raise what is found."""

from math import log

from msgspec import Struct, field

from trimtab.core.units import DAY, HOUR
from trimtab.processors.fleet import explain
from trimtab.processors.fleet.ledger import SourceLedger
from trimtab.processors.fleet.notes import CommonCause, Key, Tallies, Tally, Window, packed
from trimtab.processors.fleet.series import Series
from trimtab.processors.fleet.signals import SCALES, figure
from trimtab.processors.seams.admitted import Scored
from trimtab.processors.seams.context import Context
from trimtab.processors.seams.processor import Processor
from trimtab.wire.commands import Command
from trimtab.wire.events import Call, Tool
from trimtab.wire.outputs import Alert
from trimtab.wire.reports import Report
from trimtab.wire.reports.sources import Signal, SourceUse

ROUTINE = HOUR  # seconds between tallies of a series that holds no surprise
WHILE_AFFECTED = 300.0  # and of one whose recovery the board is waiting for
WHILE_YOUNG = 60.0  # at first; the gap then grows with the series' age
VERDICT_LIFETIME = 1800.0  # watched seconds; the board repeats a verdict well within this
TALLIES_PER_NOTE = 16  # keeps a note under the size of an event
UNNAMED_JUDGE = "default"  # not one judge, but whichever each agent has
SHORTEST_LATENCY = 0.001  # seconds; the log of less is all noise
FOR_EVER = 1e18  # seconds


class SourcesState(Struct):
    ledger: SourceLedger = field(default_factory=SourceLedger)
    findings: list[CommonCause] = []
    heard: float = 0.0  # watched time of the last verdict
    accepted: list[tuple[Signal, float]] = []  # findings, by their onset


class Sources(Processor[SourcesState]):
    key = "sources"
    State = SourcesState
    writes = ("blamed_judges",)
    accepts = ("SharedCause",)
    selectors = ("judge",)

    def __init__(self, context: Context, state: SourcesState) -> None:
        super().__init__(context, state)
        people = (name for name, judge in self.settings.judges.items() if judge.human)
        self._blameless = {UNNAMED_JUDGE, *people}

    def on_call(self, call: Call, ts: float) -> None:
        ledger, name = self.state.ledger, call.model
        if name and (use := ledger.models.get(name) or ledger.open_model(name, self.context)):
            if call.error is not None:
                use.failures.add(ts, 1.0)
            elif not call.cancelled:
                use.failures.add(ts, 0.0)
                if call.latency:
                    use.latency.add(ts, log(call.latency + SHORTEST_LATENCY))

    def on_tool(self, tool: Tool, ts: float) -> None:
        ledger, name = self.state.ledger, tool.tool
        if name and (use := ledger.tools.get(name) or ledger.open_tool(name, self.context)):
            if tool.status != "ok" and tool.failed:
                use.failures.add(ts, 1.0)
            elif tool.status != "paused":
                use.failures.add(ts, 0.0)
                if tool.latency:
                    use.latency.add(ts, log(tool.latency + SHORTEST_LATENCY))

    def on_score(self, score: Scored, ts: float) -> None:
        judge = None if score.judge in self._blameless else score.judge
        if (judge or score.model) and score.part is None and not score.replaced:
            ledger, scoring = self.state.ledger, (score.model, judge, score.metric)
            if series := ledger.scores.get(scoring) or ledger.open_scores(scoring, self.context):
                series.add(ts, 1 - score.value)

    def tick(self) -> None:
        state = self.state
        if state.findings and self.context.clock.watched - state.heard > VERDICT_LIFETIME:
            self.hear([])

    def tallies(self) -> list[Tallies]:
        """Those that are due, and any that are worse than the board would assume."""
        context, now = self.context, self.context.clock.now
        firing, tallies, urgent = context.alerts.firing(), [], False
        for series in self.state.ledger.series():
            key = series.key
            news = series.stir > SCALES[key.signal].stirred
            is_alarmed = bool(firing) and any(self._is_about(key, alert) for alert in firing)
            if is_alarmed != (series.alarmed is not None):
                news, series.alarmed = True, now if series.alarmed is None else None
            if (news or now >= series.due) and (tally := self._tally(key, series)):
                tallies.append(tally)
                urgent |= news
        starts = range(0, len(tallies), TALLIES_PER_NOTE)
        return [Tallies(context.agent, tallies[n : n + TALLIES_PER_NOTE], urgent) for n in starts]

    def hear(self, findings: list[CommonCause]) -> None:
        state, clock = self.state, self.context.clock
        state.accepted = [each for each in map(_identity, findings) if each in state.accepted]
        state.findings = [each for each in findings if _identity(each) not in state.accepted]
        state.heard = clock.watched
        for series in state.ledger.series():
            onset, end = series.incident
            if finding := self._finding_of(series.key):
                # The last incident may not have left the buckets yet.
                onset = onset if end > finding.onset - 2 * DAY else finding.onset
                series.incident = min(onset, finding.onset), FOR_EVER
                series.due = min(series.due, clock.now + WHILE_AFFECTED)
            elif end == FOR_EVER:
                series.incident = onset, clock.now
        self._announce()

    def command(self, command: Command) -> str | None:
        if command.op != "accept" or command.alert not in (None, "SharedCause"):
            return None
        state, done = self.state, []
        for finding in [f for f in state.findings if command.judge in (None, f.where.get("judge"))]:
            for key in [series.key for series in state.ledger.series()]:
                if self._finding_of(key) is finding:
                    state.ledger.restart(key)
            state.findings.remove(finding)
            state.accepted.append(_identity(finding))
            done.append(f"{explain.subject(finding.where)} gets a new baseline of {finding.signal}")
        if done:
            self._announce()
        return "; ".join(done) or None

    def report(self, report: Report) -> None:
        for series in self.state.ledger.series():
            scale, signal = SCALES[series.key.signal], series.key.signal
            shown, day = series.windows(self.context.clock.now, scale.youngest, (scale.shown, DAY))
            if day.n:
                current = figure(signal, shown.mean) if shown.n else None
                usual = figure(signal, shown.usual) if shown.usual_n else None
                report.sources.append(SourceUse(*series.key, round(shown.n), current, usual))

    def _tally(self, key: Key, series: Series) -> Tally | None:
        now, scale, affected = self.context.clock.now, SCALES[key.signal], self._finding_of(key)
        gap = min(max(now - (series.first or now), WHILE_YOUNG), ROUTINE)
        gap = min(gap, WHILE_AFFECTED) if affected else gap
        series.due, series.stir = now + gap - now % gap, 0.0  # in step, so one review serves all
        series.memory = self.settings.baseline / 2
        troubled = bool(affected or series.alarmed)
        windows = series.windows(now, 0.0 if troubled else scale.youngest)
        if not windows[-1].n:
            return None
        usual = next((each.usual for each in reversed(windows) if each.usual_n), windows[-1].mean)
        if key.signal == "failures" and key.model and troubled:
            _assume_health(windows)
        elif (setpoint := self._setpoint(key)) is not None:
            for window in windows:  # a controller that was asked to lower the scores is no cause
                window.usual = max(window.usual, 1 - setpoint)
        series.bar = usual + scale.slack
        dispersion = series.dispersion(usual) * self._readings_of_one_turn(key)
        return Tally(key, now, packed(windows), dispersion, series.alarmed)

    def _readings_of_one_turn(self, key: Key) -> int:
        """Several scores of the same turns are one piece of evidence."""
        if key.signal != "quality":
            return 1
        return sum(model == key.model for model, _, _ in self.state.ledger.scores)

    def _setpoint(self, key: Key) -> float | None:
        control = self.settings.control
        if control and control.knobs and not control.shadow:
            return control.setpoint if key.metric in self.settings.metric_weights else None
        return None

    def _is_about(self, key: Key, alert: Alert) -> bool:
        """Whether the shipped routes would hold it back under a `SharedCause` of this series."""
        name, labels = alert.name, alert.labels
        if key.signal == "latency":
            return name == "LatencyDrift"
        if alert.severity != "page":
            return False
        if "incident" in labels:
            is_here = labels.get("shared") in [explain.label(dict([s])) for s in key.sources()]
            return is_here and name == (
                "ScoreDrift" if key.signal == "quality" else "ErrorRateHigh"
            )
        if key.signal == "failures":
            return name == "ErrorRateHigh" and (labels.get("metric") == "tools") == bool(key.tool)
        if name == "ScoreDrift":
            return labels.get("judge") in ({key.judge} if key.judge else self._blameless)
        return name in ("QualityLow", "DisturbanceHigh")

    def _finding_of(self, key: Key) -> CommonCause | None:
        findings = self.state.findings
        return next((f for f in findings if f.signal == key.signal and key.is_of(f.where)), None)

    def _announce(self) -> None:
        """One alert for each source, about the gravest thing that is wrong with it."""
        context, findings = self.context, self.state.findings
        leading: dict[str, CommonCause] = {}
        for finding in sorted(findings, key=lambda each: list(SCALES).index(each.signal)):
            leading.setdefault(explain.label(finding.where), finding)
        wanted = [{"shared": shared, "signal": each.signal} for shared, each in leading.items()]
        stale = [c.labels for c in context.alerts.conditions("SharedCause")]
        for shared, finding in leading.items():
            context.alerts.fire(
                "SharedCause",
                explain.summary(finding),
                {"where": finding.where, "onset": finding.onset} | finding.evidence,
                severity="ticket" if finding.signal == "latency" else None,
                shared=shared,
                signal=finding.signal,
            )
        for labels in stale:
            if labels not in wanted:
                context.alerts.resolve("SharedCause", **labels)
        blamed = {f.where["judge"]: -f.size for f in findings if [*f.where] == ["judge"]}
        if blamed.keys() != context.readings.blamed_judges.keys():
            context.wake_at(context.clock.now)
        context.readings.blamed_judges = blamed


def _identity(finding: CommonCause) -> tuple[Signal, float]:
    return finding.signal, finding.onset


def _assume_health(windows: list[Window]) -> None:
    """A model that fails from an agent's first call has no baseline to leave."""
    for window in windows:
        if not window.usual_n:
            window.usual_n = window.n
