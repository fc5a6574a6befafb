"""De-duplicates, counts and joins each event once, before any processor sees it."""

from msgspec import Struct, field

from trimtab.processors.engine.history_ids import HistoryIds
from trimtab.processors.engine.joins import NO_TURN, TurnFacts, remember, turn_of
from trimtab.processors.engine.validation import DEFAULT_JUDGE, DEFAULT_METRIC
from trimtab.processors.seams.admitted import Scored
from trimtab.processors.seams.context import FRESH, Context
from trimtab.processors.seams.processor import Processor
from trimtab.processors.seams.versions import Versions
from trimtab.processors.store.recent import Recent, RecentState
from trimtab.processors.store.shelf import Shelf, ShelfState
from trimtab.wire.events import Call, Score, Tool, Turn
from trimtab.wire.reports import Horizons, Report


class AdmissionState(Struct):
    ids: RecentState = field(default_factory=RecentState)
    history_ids: HistoryIds = field(default_factory=HistoryIds)
    turns: ShelfState = field(default_factory=ShelfState)
    versions: Versions = field(default_factory=Versions)


class Admission(Processor[AdmissionState]):
    key = "admission"
    State = AdmissionState
    writes = ("version",)

    def __init__(self, context: Context, state: AdmissionState) -> None:
        super().__init__(context, state)
        self.ids = Recent(state.ids, self.settings.limits.ids)
        self._turns = Shelf(state.turns, self.settings.limits.turns)
        self._parts = {*self.settings.members, *self.settings.pipeline}

    def is_repeat(self, name: str, ts: float) -> bool:
        now = self.context.clock.now
        if now - ts < FRESH:
            return self.ids.seen(name, now)
        cap = self.settings.limits.history_ids
        return name in self.ids or self.state.history_ids.seen(name, ts, cap, now)

    def admit_score(self, score: Score, value: float, ts: float) -> tuple[Scored, float] | None:
        """The joined score and its time, or None if its turn has been judged this way already."""
        counts = self.context.counts
        metric, judge = score.metric or DEFAULT_METRIC, score.judge or DEFAULT_JUDGE
        turn: TurnFacts | None = NO_TURN
        if score.anchor is None:
            if score.turn is not None and self.is_repeat(f"{score.turn}\0{judge}\0{metric}", ts):
                return None
            if counts.turns:
                turn = turn_of(self._turns, score)
            elif score.version is not None:
                self._note_version(score.version, ts)
        else:
            counts.anchors += 1
        counts.scores += 1
        counts.unjoined += turn is None
        facts = turn or NO_TURN
        member, version = score.member, score.version or facts.version
        scored = Scored(
            value,
            metric,
            judge,
            member if member in self._parts else None,
            facts.effort if score.effort is None else score.effort,
            score.arm or facts.arm,
            version,
            score.segment or facts.segment,
            score.index or facts.index or None,
            score.trace,
            score.conversation,
            member,
            score.anchor,
            score.judge_version,
            score.confidence,
            turn is not None,
            version is not None and self.state.versions.is_replaced(version),
        )
        return scored, (facts.ts if score.ts is None and facts.ts is not None else ts)

    def on_turn(self, turn: Turn, ts: float) -> None:
        self.context.counts.turns += 1
        remember(self._turns, turn, ts, self.context.clock.now)
        if turn.version is not None:
            self._note_version(turn.version, ts)

    def on_call(self, call: Call, ts: float) -> None:
        counts = self.context.counts
        counts.calls += 1
        counts.call_errors += call.error is not None
        counts.tokens_in += call.tokens_in or 0
        counts.tokens_out += call.tokens_out or 0

    def on_tool(self, tool: Tool, ts: float) -> None:
        counts = self.context.counts
        counts.tools += 1
        counts.tool_errors += tool.failed

    def tick(self) -> None:
        if self.state.history_ids.days:
            self.state.history_ids.tidy(self.context.clock.now, keep=self.settings.baseline)

    def report(self, report: Report) -> None:
        state, now = self.state, self.context.clock.now
        report.versions = state.versions.report()
        report.horizons = Horizons(self.ids.span(now), self._turns.span(now))

    def _note_version(self, name: str, ts: float) -> None:
        versions = self.state.versions
        self.context.counts.overflow += not versions.note_work(name, ts, self.settings.limits.names)
        self.context.readings.version = versions.busiest
