"""Tallies every signal by slice, raises what no judge sees, and tells each alert where it is."""

from msgspec import structs

from trimtab.alerts.lifecycle import Condition
from trimtab.core.arms import STEERED
from trimtab.core.units import HOUR
from trimtab.processors.seams.admitted import Scored, Work
from trimtab.processors.seams.context import Context
from trimtab.processors.seams.processor import Processor
from trimtab.processors.signals.section import section
from trimtab.processors.slices.batch import Rows
from trimtab.processors.slices.breakdown import breakdown
from trimtab.processors.slices.cases import Cases
from trimtab.processors.slices.directory import Directory
from trimtab.processors.slices.explain import in_words
from trimtab.processors.slices.incident import SliceIncident
from trimtab.processors.slices.knobs import EFFORT_LEVELS
from trimtab.processors.slices.recorder import RowWriter
from trimtab.processors.slices.scan import Finding, scan
from trimtab.processors.slices.signals import UNJUDGED, key_of, score_key, signal_of
from trimtab.processors.slices.tallier import FIRST_TALLIES, MOST_STREAMS, SlicesState, Tallier
from trimtab.processors.store.frozen import Frozen
from trimtab.wire.commands import Command
from trimtab.wire.events import Call, Tool
from trimtab.wire.reports import Report
from trimtab.wire.reports.signals import AmountReport
from trimtab.wire.reports.slices import Breakdown

# A tally costs as much as a hundred events, so a quiet agent's are fewer.
SOONEST, ENOUGH_ROWS, ENOUGH_FAILURES = 300.0, 200, 2
LATEST = HOUR
# A batch takes memory, so a large one is tallied early, unless that would be done all the time.
LARGE_ROWS, LARGE_SOONEST, MOST_ROWS = 1024, 120.0, 4096


class Slices(Processor[SlicesState]):
    key = "slices"
    State = SlicesState
    stand_ins = ("call", "tool")
    reads = ("judge_bounds",)
    recalls = ("effort", "overrides")
    accepts = ("LatencyDrift", "CostDrift", "BehaviourDrift", "ScoreDrift", "ErrorRateHigh")
    selectors = ("metric", "judge", "member", "where")

    def __init__(self, context: Context, state: SlicesState) -> None:
        super().__init__(context, state)
        self._tallied = state.tallied
        self._directory = Directory(state.tallied.directory, self.settings.limits.names)
        self._recorder = RowWriter(state.tallied.batch, self._directory, context.counts)
        self._cases = Cases(context, state.tallied.cases, self._directory)
        self._tallier = Tallier(context, state, self._directory, self._cases)
        self._streams: dict[tuple[str, str, str | None], int] = {}
        self._settings: dict[tuple[str | None, float | None, str], int] = {}
        self._reported: tuple[Breakdown | None, dict[str, AmountReport]] | None = None
        self._reported_for: list[tuple[str, int, float]] = []
        self._rows: Rows | None = None  # while the monitors of the last batch are announced
        context.alerts.place = self._place

    def on_work(self, work: Work, ts: float) -> None:
        if (turn := work.turn) is not None:
            self._recorder.add_work(work, ts, self._setting(turn.arm, turn.effort))
        elif self.context.counts.turns:
            self._recorder.add_work(work, ts, self._setting(None, None))
        if (batch := self._tallied.batch).rows >= MOST_ROWS or ts - batch.since >= LARGE_SOONEST:
            self._catch_up(ts)

    def on_score(self, score: Scored, ts: float) -> None:
        stream = self._streams.get(key := (score.metric, score.judge, score.part))
        if stream is None and (stream := self._open_stream(key)) is None:
            return
        self._recorder.add_score(score, ts, stream)
        if (batch := self._tallied.batch).rows >= MOST_ROWS or ts - batch.since >= LARGE_SOONEST:
            self._catch_up(ts)

    def on_call(self, call: Call, ts: float) -> None:
        self._recorder.add_call(call, ts, self._setting(None, None))
        self._catch_up(ts)

    def on_tool(self, tool: Tool, ts: float) -> None:
        self._recorder.add_tool(tool, ts, self._setting(None, None))
        self._catch_up(ts)

    def tick(self) -> None:
        state = self._tallied
        if state.batch.size and state.tallies < FIRST_TALLIES:  # a new report fills at once
            self._examine()
        self._catch_up(self.context.clock.now)
        if state.cases.incidents or state.cases.explained:
            self._cases.announce()
        if self.context.alerts.state.holding:
            self._cases.end_orphans()

    def command(self, command: Command) -> str | None:
        if command.op != "accept":
            return None
        alerts, cases, done = self.context.alerts, self._cases, []
        taken = cases.with_echoes([i for i in cases.state.incidents if _picks(command, i)])
        carried = {each.signal for each in taken if not each.number}
        heard = {*cases.state.explained}  # signals whose monitor has fired, unannounced
        for key in self.state.wholes:
            is_named = not command.where and (key in carried or _names(command, key))
            if is_named and (whole := self.state.whole(key)).monitor.accept():
                self.state.wholes[key] = Frozen.of(whole)
                whole.announce(UNJUDGED[key], self.context.agent, alerts)
                done.append(UNJUDGED[key].words)
        for incident in taken:
            signal, where = signal_of(incident.signal), incident.evidence["where"]
            if incident.number or command.where:
                done.append(f"{signal.words} for {in_words(where)}" if where else signal.words)
            elif alerts.holds(signal.alert, **signal.labels):
                continue  # the processor whose alert carries it has not taken the command
            alone = bool(command.where or (incident.number and incident.signal not in heard))
            cases.accept(self._tallier.table(), incident, alone)
            self._tallied.reviewed_at = 0.0  # so that an undo finds more than one field changed
        self._reported = None
        return (
            "; ".join(f"{words[:1].lower()}{words[1:]} is the new baseline" for words in done)
            or None
        )

    def report(self, report: Report) -> None:
        state = self._tallied
        open_now = [(each.signal, each.cell, each.onset) for each in state.cases.incidents]
        if self._reported is None or open_now != self._reported_for:  # else it has not changed
            self._reported_for = open_now
            amounts = {k: self.state.whole(k).report(UNJUDGED[k]) for k in self.state.wholes}
            self._reported = (
                breakdown(self._tallier.table(), self._directory, state.cases.incidents),
                amounts,
            )
        report.slices, amounts = self._reported
        if amounts:
            section(report).amounts = dict(amounts)

    def _setting(self, arm: str | None, effort: float | None) -> int:
        readings = self.context.readings
        key = arm, readings.effort if effort is None else effort, readings.overrides
        if (place := self._settings.get(key)) is None:
            level = None if key[1] is None else round(key[1] * EFFORT_LEVELS)
            name = f"{arm or STEERED} {level} {key[2]}"
            place = self._settings[key] = self._tallied.batch.place_of(name)
        return place

    def _open_stream(self, key: tuple[str, str, str | None]) -> int | None:
        streams, name = self._tallied.streams, score_key(*key)
        if name not in streams:
            if len(streams) >= MOST_STREAMS:
                return None
            streams.append(name)
        self._streams[key] = streams.index(name)
        return self._streams[key]

    def _catch_up(self, now: float) -> None:
        batch = self._tallied.batch
        age = now - batch.since if batch.size else 0.0
        worth_it = batch.rows >= ENOUGH_ROWS or batch.failures >= ENOUGH_FAILURES
        wait = LARGE_SOONEST if batch.rows >= LARGE_ROWS else SOONEST if worth_it else LATEST
        if batch.rows >= MOST_ROWS or age >= wait:
            self._examine()

    def _examine(self) -> None:
        state, context, cases = self._tallied, self.context, self._cases
        rows, table, moved = self._tally(), self._tallier.table(), self._tallier.moved
        for finding in list(scan(table, table.usual(), self._directory)):
            cases.take(table, finding, rows)
        for key, sign in list(state.cases.explained.items()):
            cases.hear(table, Finding(key, state.table.stretches[-1].start, sign), rows)
        self._rows = rows
        for key in self.state.wholes:
            signal = UNJUDGED[key]
            if key in moved or context.alerts.holds(signal.alert, **signal.labels):
                self.state.whole(key).announce(signal, context.agent, context.alerts)
        self._rows = None
        cases.announce()
        self._tallier.review()

    def _tally(self) -> Rows:
        self._reported = None
        self._settings.clear()
        self._streams.clear()
        return self._tallier.tally()

    def _place(self, condition: Condition) -> Condition | None:
        """The lifecycle asks this of every condition, each time that it might announce it."""
        labels, evidence, cases = condition.labels, condition.evidence, self._cases
        if "incident" in labels or (key := key_of(condition.name, labels)) is None:
            return condition
        sign = {"rose": 1, "fell": -1}.get(evidence.get("change", ""), signal_of(key).sign)
        if "version" in labels or (
            condition.name == "ScoreDrift" and key not in self._tallied.streams
        ):
            where = {"version": labels["version"]} if "version" in labels else None
            return structs.replace(condition, evidence=evidence | {"where": where})
        if (carried := cases.carried(key)) and carried.sign != sign:
            cases.end(carried)
        if not cases.carried(key) and self._tallied.cases.explained.get(key) != sign:
            rows = self._tally() if self._tallied.batch.size else self._rows
            if cases.is_accepted(key, evidence.get("shift", 0.0)):
                cases.state.explained[key] = sign
            cases.hear(self._tallier.table(), Finding(key, evidence["onset"], sign), rows)
        return cases.placed(key, condition)


def _picks(command: Command, incident: SliceIncident) -> bool:
    """An empty `where` picks the alert about the whole signal, wherever that has been placed."""
    where = command.where
    is_there = where in (None, incident.evidence["where"]) or not (where or incident.number)
    return is_there and not incident.accepted and _names(command, incident.signal)


def _names(command: Command, key: str) -> bool:
    signal = signal_of(key)
    named = {"metric": command.metric, "judge": command.judge, "member": command.member}
    return command.alert in (None, signal.alert) and all(
        value in (None, signal.labels.get(label, "")) for label, value in named.items()
    )
