"""De-duplicates, counts and joins each event once, before any processor sees it."""

from collections.abc import Callable

from msgspec import Struct, field, json

from trimtab.processors.engine.history_ids import HistoryIds
from trimtab.processors.engine.joins import (
    NO_TURN,
    TurnFacts,
    named_turn,
    remember,
    turn_of,
    turn_shelf,
)
from trimtab.processors.engine.layers import Layers
from trimtab.processors.engine.open_work import MOST_STEPS, NAMELESS, TRACE, OpenWork, Steps
from trimtab.processors.engine.unjoined import Unjoined
from trimtab.processors.engine.validation import DEFAULT_JUDGE, DEFAULT_METRIC
from trimtab.processors.seams.admitted import CallStep, Scored, ToolStep, Work
from trimtab.processors.seams.context import FRESH, Context
from trimtab.processors.seams.processor import Handler, Processor
from trimtab.processors.seams.room import too_many
from trimtab.processors.seams.versions import Versions
from trimtab.processors.store.recent import Recent, RecentState
from trimtab.processors.store.shelf import ShelfState
from trimtab.wire.attributes import read_attributes
from trimtab.wire.events import Call, Event, Score, Tool, Turn
from trimtab.wire.reports import Horizons, Report

TRACED = 200  # scores that all name their trace, after which the next are taken to do so too
UNREAD_BYTES = 2048  # of a waiting step's attributes; 32 ordinary ones take half
YOUNG = 1_000  # events, after which an agent that has sent no turn is taken to send none


class AdmissionState(Struct):
    ids: RecentState = field(default_factory=RecentState)
    history_ids: HistoryIds = field(default_factory=HistoryIds)
    turns: ShelfState = field(default_factory=ShelfState)
    versions: Versions = field(default_factory=Versions)
    untraced_scores: bool = False
    open: OpenWork = field(default_factory=OpenWork)
    unjoined: Unjoined = field(default_factory=Unjoined)
    spans: ShelfState = field(default_factory=ShelfState)


class Admission(Processor[AdmissionState]):
    key = "admission"
    State = AdmissionState
    writes = ("version",)
    hears_candidates = True

    def __init__(self, context: Context, state: AdmissionState) -> None:
        super().__init__(context, state)
        self.ids = Recent(state.ids, self.settings.limits.ids)
        self._turns = turn_shelf(state.turns, self.settings.limits)
        self._layers = Layers(state.spans, self.settings.limits.turns, context.counts)
        self._parts = {*self.settings.members, *self.settings.pipeline}
        # Most scores follow their turn at once, and repeat its attributes. These spare the work.
        self._last_turn: tuple[str | None, TurnFacts] = None, NO_TURN
        self._last_read: tuple[bytes, dict[str, str], int] = b"", {}, 0
        # Its agent fills these in.
        self.work_handlers: list[Handler] = []
        self.holds_events = False  # whether steps must keep their whole event
        self.is_apart: Callable[[Work], bool] | None = None  # if so, it shares no cost with others

    def repeats(self, event: Event, ts: float) -> bool:
        """Whether it has been counted, under its id or as another layer's span."""
        nesting, now = event.span_nesting, self.context.clock.now
        if nesting is not None and self._layers.is_repeat(event, nesting, ts, now):
            return True
        return event.id is not None and self._is_repeat(event.id, ts)

    def _is_repeat(self, name: str, ts: float) -> bool:
        now = self.context.clock.now
        if now - ts < FRESH:
            return self.ids.seen(name, now)
        cap = self.settings.limits.history_ids
        return name in self.ids or self.state.history_ids.seen(name, ts, cap, now)

    def admit_score(self, score: Score, value: float, ts: float) -> tuple[Scored, float] | None:
        """The joined score and its time, or None if its turn has been judged this way already."""
        counts, name = self.context.counts, score.turn
        metric, judge = score.metric or DEFAULT_METRIC, score.judge or DEFAULT_JUDGE
        turn: TurnFacts | None = NO_TURN
        if score.anchor is None:
            if name is not None and self._is_repeat(f"{name}\0{judge}\0{metric}", ts):
                counts.rescored += 1
                return None
            if counts.turns:
                last, turn = self._last_turn
                if name is None or name != last:
                    turn = turn_of(self._turns, score)
                if score.trace is None:
                    self.state.untraced_scores = True
                if name is not None or score.trace is not None:
                    self.state.unjoined.named += 1
                    if turn is None:
                        self.state.unjoined.missed += 1
                if turn is None:
                    counts.unjoined += 1
            elif score.version is not None:
                self._note_version(score.version, ts)
        else:
            counts.anchors += 1
        counts.scores += 1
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
            score.trace or facts.trace,
            score.conversation or facts.conversation,
            member,
            score.anchor,
            score.judge_version,
            score.confidence,
            turn is not None,
            version is not None and self.state.versions.is_replaced(version),
            facts.model,
            self._attributes(score, facts.attributes),
            facts.ts,
            score.scale,
        )
        return scored, (facts.ts if score.ts is None and facts.ts is not None else ts)

    def admit_turn(self, turn: Turn, ts: float) -> Work:
        self.context.counts.turns += 1
        steps = self.state.open.claim(turn)
        work = Work(turn, steps, None, None, self._attributes(turn, None), turn.arm)
        is_apart = self.is_apart is not None and self.is_apart(work)
        work.cost, work.model = self.state.open.bill(steps, not is_apart)
        traced = self.context.counts.scores >= TRACED and not self.state.untraced_scores
        now = self.context.clock.now
        self._last_turn = turn.id, remember(self._turns, turn, work, ts, now, traced)
        if turn.version is not None:
            self._note_version(turn.version, ts)
        return work

    def on_call(self, call: Call, ts: float) -> None:
        counts, failed = self.context.counts, call.error is not None
        counts.calls += 1
        if failed:
            counts.call_errors += 1
        counts.tokens_in += call.tokens_in or 0
        counts.tokens_out += call.tokens_out or 0
        if call.cost is None and call.model in self.settings.prices:
            call.cost = self.settings.prices[call.model].of(call.tokens_in, call.tokens_out)
        step = CallStep(
            ts,
            call.member,
            b"" if call.attributes is None else bytes(call.attributes),
            failed,
            call.latency,
            call.model,
            call.cost,
            call.tokens_in,
            call.tokens_out,
            call.cancelled,
        )
        self._hold(call, step)

    def on_tool(self, tool: Tool, ts: float) -> None:
        counts, failed = self.context.counts, tool.status != "ok" and tool.failed
        counts.tools += 1
        if failed:
            counts.tool_errors += 1
        if tool.status != "paused" and not tool.cancelled:  # neither has an outcome
            own = b"" if tool.attributes is None else bytes(tool.attributes)
            step = ToolStep(ts, tool.member, own, failed, tool.latency, tool.tool, tool.size)
            self._hold(tool, step)

    def tick(self) -> None:
        state, now = self.state, self.context.clock.now
        self._turns.tidy(now)
        if self.context.alerts.state.muted:  # a backfill's scores and turns may come in any order
            state.unjoined.named = state.unjoined.missed = 0
        state.unjoined.review(self.context, self._turns.span(now))
        if state.history_ids.days:
            state.history_ids.tidy(now, keep=self.settings.baseline)
        if state.open.waiting and not self.context.alerts.state.muted:  # history is all long ago
            for key in state.open.abandoned(now):
                self._hand_on(state.open.waiting.pop(key))

    def report(self, report: Report) -> None:
        state, now = self.state, self.context.clock.now
        report.versions = state.versions.report()
        report.horizons = Horizons(self.ids.span(now), self._turns.span(now))

    def _hold(self, event: Call | Tool, step: CallStep | ToolStep) -> None:
        """Keep a step for its turn, unless that has ended already or will never come."""
        if len(step.attributes) > UNREAD_BYTES:
            step.attributes = self._kept(step.attributes)
        if self.holds_events:
            step.held = json.encode(event)
        waiting = self.state.open.waiting
        key = event.turn or (TRACE + event.trace if event.trace else NAMELESS)
        if (steps := waiting.get(key)) is not None:
            steps.append(step)
            if len(steps) >= MOST_STEPS:
                self._hand_on(waiting.pop(key))
        elif (ended := self._ended_turn(event, step.ts)) is not None:
            self._hand_on([step], ended)
        elif not self.context.counts.turns and self.context.counts.events > YOUNG:
            self._hand_on([step])
        else:
            waiting[key] = [step]
            if len(waiting) > self.settings.limits.traces:
                self._hand_on(waiting.pop(next(iter(waiting))))

    def _ended_turn(self, event: Call | Tool, ts: float) -> TurnFacts | None:
        if event.turn is not None:
            return named_turn(self._turns, event.turn)
        # A trace may go on to another turn, so only the time says whose the step is.
        facts = turn_of(self._turns, event, near=True)
        return facts if facts and facts.ts is not None and ts < facts.ts else None

    def _hand_on(self, steps: Steps, facts: TurnFacts = NO_TURN) -> None:
        work = Work(None, steps, None, facts.model, facts.attributes, facts.arm)
        if self.context.counts.turns and not (self.is_apart and self.is_apart(work)):
            self.state.open.defer(steps)
        for handle in self.work_handlers:
            handle(work, steps[-1].ts)

    def _attributes(self, event: Event, inherited: dict[str, str] | None) -> dict[str, str] | None:
        if event.attributes is None:
            return inherited
        written, (last, own, dropped) = bytes(event.attributes), self._last_read
        if written != last:
            own, dropped = read_attributes(written)
            if len(written) <= UNREAD_BYTES:
                self._last_read = written, own, dropped
        if dropped:
            self.context.counts.dropped_attributes += dropped
        return inherited | own if inherited and inherited is not own else own

    def _kept(self, attributes: bytes) -> bytes:
        """A step may wait for an hour, so a whole prompt among its attributes is dropped now."""
        usable, dropped = read_attributes(attributes)
        if self.context.counts.turns:  # or the slices read them from the event itself
            self.context.counts.dropped_attributes += dropped
        return json.encode(usable)

    def _note_version(self, name: str, ts: float) -> None:
        versions = self.state.versions
        known, cap = versions.known, self.settings.limits.names
        if not versions.note_work(name, ts, cap):
            idle = self.context.room.displaced(
                too_many("versions", "names"), name, known, lambda _, v: (v.work, ts - v.last_seen)
            )
            if idle is None:
                self.context.counts.overflow += 1
            else:
                del known[idle]
                versions.note_work(name, ts, len(known) + 1)
        if self.context.readings.version != versions.busiest:  # a write costs far more
            self.context.readings.version = versions.busiest
