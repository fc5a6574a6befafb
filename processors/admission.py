"""De-duplicates, counts and joins each event once, before any processor sees it."""

from msgspec import Struct, field

from trimtab.processors.base import Processor, Scored
from trimtab.processors.joins import TurnFacts, Turns
from trimtab.processors.repeats import Repeats
from trimtab.processors.validation import DEFAULT_JUDGE, DEFAULT_METRIC
from trimtab.processors.versions import Versions
from trimtab.wire.events import Call, Score, Tool, Turn
from trimtab.wire.reports import Horizons, Report

FRESH = 3600.0  # seconds behind the present at which an event becomes history

_NO_TURN = TurnFacts()


class AdmissionState(Struct):
    repeats: Repeats = field(default_factory=Repeats)
    turns: Turns = field(default_factory=Turns)
    versions: Versions = field(default_factory=Versions)


class Admission(Processor[AdmissionState]):
    key = "admission"
    State = AdmissionState

    def is_repeat(self, name: str, ts: float) -> bool:
        now, limits, repeats = self.agent.clock.now, self.settings.limits, self.state.repeats
        if now - ts < FRESH:
            return repeats.seen(name, limits.ids, now)
        return repeats.seen_in_history(name, ts, limits.history_ids, now)

    def admit_score(self, score: Score, value: float, ts: float) -> tuple[Scored, float] | None:
        """The joined score and its time, or None if its turn has been judged this way already."""
        counts, settings = self.agent.counts, self.settings
        metric, judge = score.metric or DEFAULT_METRIC, score.judge or DEFAULT_JUDGE
        turn: TurnFacts | None = _NO_TURN
        if score.anchor is None:
            if score.turn is not None and self.is_repeat(f"{score.turn}\0{judge}\0{metric}", ts):
                return None
            if counts.turns:
                turn = self.state.turns.find(score)
            elif score.version is not None:
                self._note_version(score.version, ts)
        else:
            counts.anchors += 1
        counts.scores += 1
        counts.unjoined += turn is None
        turn_ts, index, effort, arm, version, segment = turn or _NO_TURN
        member, version = score.member, score.version or version
        scored = Scored(
            value,
            metric,
            judge,
            member if member in settings.members or member in settings.pipeline else None,
            effort if score.effort is None else score.effort,
            score.arm or arm,
            version,
            score.segment or segment,
            score.index or index,
            score.trace,
            score.conversation,
            member,
            score.anchor,
            score.judge_version,
            score.confidence,
            turn is not None,
            version is not None and self.state.versions.is_replaced(version),
        )
        return scored, (turn_ts if score.ts is None and turn_ts is not None else ts)

    def on_turn(self, turn: Turn, ts: float) -> None:
        self.agent.counts.turns += 1
        self.state.turns.add(turn, ts, self.settings.limits.turns, self.agent.clock.now)
        if turn.version is not None:
            self._note_version(turn.version, ts)

    def on_call(self, call: Call, ts: float) -> None:
        counts = self.agent.counts
        counts.calls += 1
        counts.call_errors += call.error is not None
        counts.tokens_in += call.tokens_in or 0
        counts.tokens_out += call.tokens_out or 0

    def on_tool(self, tool: Tool, ts: float) -> None:
        counts = self.agent.counts
        counts.tools += 1
        counts.tool_errors += tool.failed

    def tick(self) -> None:
        if self.state.repeats.history:
            self.state.repeats.tidy(self.agent.clock.now, keep=self.settings.baseline)

    def report(self, report: Report) -> None:
        state, now = self.state, self.agent.clock.now
        report.versions = state.versions.report()
        report.horizons = Horizons(state.repeats.recent.span(now), state.turns.recent.span(now))

    def _note_version(self, name: str, ts: float) -> None:
        versions = self.state.versions
        self.agent.counts.overflow += not versions.note_work(name, ts, self.settings.limits.names)
        self.agent.readings.version = versions.busiest
