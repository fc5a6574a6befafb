"""One agent: its processors, and the services that they share."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeVar
from zlib import crc32

from msgspec import Struct, field, structs

from trimtab.alerts.lifecycle import Lifecycle, LifecycleState
from trimtab.processors.actions.arbiter import Arbiter
from trimtab.processors.actions.operator import signature
from trimtab.processors.actions.proposer import Proposer, ProposerContext
from trimtab.processors.control.processor import Controller
from trimtab.processors.engine.accepts import UNDOABLE_FOR, Accepts, Conditions, acceptable
from trimtab.processors.engine.admission import Admission, AdmissionState
from trimtab.processors.engine.passed import PassedSpans
from trimtab.processors.engine.rejects import Rejects
from trimtab.processors.engine.screen import Screen
from trimtab.processors.engine.trail import Trail
from trimtab.processors.engine.validation import unit_value
from trimtab.processors.fleet.processor import Sources
from trimtab.processors.seams.context import FRESH, Clock, Context
from trimtab.processors.seams.processor import Handler, Processor, Refused
from trimtab.processors.seams.readings import Readings, narrowed
from trimtab.processors.seams.room import Room, RoomState
from trimtab.processors.store.frozen import Frozen
from trimtab.wire.commands import Command
from trimtab.wire.config.agent import Settings
from trimtab.wire.events import Call, Event, Gate, Memory, Outcome, Passed, Score, Tool, Turn, Vote
from trimtab.wire.outputs import Audit, Output
from trimtab.wire.reports import Counts, Report
from trimtab.wire.reports.operator import Accepted

P = TypeVar("P", bound=Processor[Any])

BUSY_TICK = 15.0  # seconds from an event to the agent's next tick, at most
IDLE_TICK = 300.0  # the longest between ticks
MUTE = 10.0  # seconds for which alerts are held after history has moved on
REMEMBERED_COMMANDS = 256  # far more than are issued within one command's lifetime
WHAT_STAYS = (
    "its events stay in the log until retention removes them, by default after 7 days, and its "
    "commands stay in the audit trail"
)


class AgentState(Struct):
    counts: Counts = field(default_factory=Counts)
    readings: Readings = field(default_factory=Readings)
    alerts: LifecycleState = field(default_factory=LifecycleState)
    last_event: float = 0.0
    due: float = 0.0  # the next tick
    history_mark: float = 0.0  # event time at which the backfill last extended the mute
    muted_until: float = 0.0
    commands: list[str] = []
    room: RoomState = field(default_factory=RoomState)
    accepts: Accepts = field(default_factory=Accepts)
    trail: Trail = field(default_factory=Trail)


class Agent:
    """`states` holds what was stored, by processor key; the agent's own is under `agent`."""

    def __init__(
        self,
        identity: dict[str, str],
        settings: Settings,
        clock: Clock,
        emit: Callable[[Output], None],
        lineup: Sequence[type[Processor[Any]]],
        states: Mapping[str, Any],
    ) -> None:
        self.name = identity["agent"]
        self._identity, self._lineup = identity, lineup
        self.clock = clock
        self._send = emit
        self.state: AgentState = states.get("agent") or AgentState(last_event=clock.now)
        self.counts, self.readings = self.state.counts, self.state.readings
        self.dirty = not states  # changed since the last checkpoint
        self.room = Room(self.state.room, self.counts.overflow)
        self._assemble(settings, states)

    def states(self) -> dict[str, Any]:
        """All that it remembers, as the constructor takes it."""
        return {"agent": self.state, **{each.key: each.state for each in self.processors}}

    def reassemble(self, settings: Settings) -> None:
        """Carry on as after a restart: with new processors around the same state."""
        self._assemble(settings, self.states())
        self.dirty = True
        self.wake_at(self.clock.now)

    def _assemble(self, settings: Settings, states: Mapping[str, Any]) -> None:
        clock, emit, identity, lineup = self.clock, self.emit, self._identity, self._lineup
        self.settings = settings
        self.alerts = Lifecycle(
            self.state.alerts, settings, identity, lambda: clock.now, self._circumstances, emit
        )
        admitted: AdmissionState = states.get(Admission.key) or AdmissionState()
        states = {**states, Admission.key: admitted}
        shared = (
            self.name,
            settings,
            clock,
            self.counts,
            admitted.versions,
            self.alerts,
            self.room,
        )
        services = (emit, self.report, self.wake_at)

        def make(kind: type[P]) -> P:
            readings = narrowed(self.readings, kind.reads + kind.recalls, kind.writes)
            if issubclass(kind, Proposer):
                context: Context = ProposerContext(*shared, readings, *services, self.arbiter)
            else:
                context = Context(*shared, readings, *services)
            return kind(context, states[kind.key] if kind.key in states else kind.State())

        self.arbiter: Arbiter = make(Arbiter)
        self.admission, self._rejects = make(Admission), make(Rejects)
        self._ids = self.admission.ids
        self._passed = make(PassedSpans)
        last = self._passed, self._rejects, self.arbiter
        self.processors = [self.admission, *map(make, lineup), *last]
        self.sources = next((p for p in self.processors if isinstance(p, Sources)), None)
        self.controller = next((p for p in self.processors if isinstance(p, Controller)), None)
        self._connect()
        self._ticking = [each for each in self.processors if type(each).tick != Processor.tick]

    def emit(self, output: Output) -> None:
        self.state.trail.note(output)
        self._send(output)

    def wake_at(self, when: float) -> None:
        if when < self.state.due:
            self.state.due = when

    def observe(self, event: Event, ts: float) -> None:
        """Raises BadEvent, before anything has changed."""
        state, counts, now = self.state, self.counts, self.clock.now
        value = unit_value(event, self.settings) if type(event) is Score else 0.0
        self.dirty, state.last_event = True, now
        if state.due - now > BUSY_TICK:
            state.due = now + BUSY_TICK
        name = event.id
        if event.span_nesting is not None or now - ts >= FRESH:
            is_repeat = self.admission.repeats(event, ts)
        else:  # the same, for most events and less two calls
            is_repeat = name is not None and self._ids.seen(name, now)
        if is_repeat:
            counts.duplicates += 1
            return
        overflow, forgotten = counts.overflow, counts.forgotten
        if type(event) is Score:
            if (joined := self.admission.admit_score(event, value, ts)) is None:
                counts.duplicates += 1
                return
            counts.events += 1
            scored, ts = joined
            for handle in self._on_score if event.anchor is None else self._on_anchor:
                handle(scored, ts)
        elif type(event) is Turn:
            work = self.admission.admit_turn(event, ts)
            counts.events += 1
            if counts.turns == 1:
                self._connect()
            for handle in self._on[Turn]:
                handle(event, ts)
            for handle in self.admission.work_handlers:
                handle(work, ts)
        else:
            counts.events += 1
            for handle in self._on[type(event)]:
                handle(event, ts)
        if counts.overflow != overflow:  # an event is turned away once, however many limits it met
            counts.overflow = min(counts.overflow, overflow + counts.forgotten - forgotten + 1)

    def note_passed(self, passed: Passed) -> None:
        """They are no sign that the agent's work goes on, but they keep it listed until it does."""
        self.dirty = True
        if not self.counts.events:
            self.state.last_event = self.clock.now
        if passed.id is None or not self._ids.seen(passed.id, self.clock.now):
            self._passed.note(passed)

    def note_reject(self, reason: str) -> None:
        self.dirty = True
        self._rejects.note(reason)

    def mute_for_history(self, ts: float) -> None:
        """Hold alerts while a backfill races through time.

        Only progress extends the hold, so a judge that is always hours late can still page.
        """
        state = self.state
        if not state.alerts.muted or ts > state.history_mark + FRESH:
            state.alerts.muted, state.history_mark = True, ts
            state.muted_until = self.clock.now + MUTE
            self.wake_at(state.muted_until)

    def tick(self) -> None:
        state, now = self.state, self.clock.now
        self.dirty = True
        if (idle := now - state.last_event) > BUSY_TICK:
            state.due = now + min(idle, IDLE_TICK)
        else:  # each has a phase of its own, or a fleet's ticks would hold up its actions together
            state.due = now + BUSY_TICK - (now + crc32(self.name.encode())) % BUSY_TICK
        if state.accepts.undoable:
            state.accepts.expire(now)
        for processor in self._ticking:
            processor.tick()
        self.room.review(self.name, self.counts.overflow, self.clock.watched, self.alerts)
        if self.readings.candidates is not self._candidates:
            self._connect()
        if now < state.muted_until:
            self.wake_at(state.muted_until)
        else:
            state.alerts.muted = False
            if state.alerts.holding or state.alerts.announced:
                self.alerts.reconcile()

    def command(self, command: Command) -> None:
        state = self.state
        if command.id in state.commands:
            return
        self.dirty = True
        state.commands = [*state.commands[-REMEMBERED_COMMANDS:], command.id]
        self.wake_at(self.clock.now)
        try:
            done = self._undo(command) if command.op == "undo" else self._obey(command)
        except Refused as refusal:
            self.emit(audit(command, self.clock.now, str(refusal), applied=False))
            return
        if self.readings.candidates is not self._candidates:
            self._connect()
        notes = [f"`{name}` means nothing to `{command.op}`" for name in command.ignored()]
        if command.op == "accept" and not done:
            offers = acceptable(self.alerts.firing(), self.processors)
            notes += [f"it could take {offer.command.flags()}" for offer in offers]
        outcome = "; ".join([done or "nothing to do", *notes])
        self.emit(audit(command, self.clock.now, outcome, applied=bool(done)))

    def leave(self, command: Command) -> bool:
        """For `forget`: end whatever others hold of this agent. False if that was refused."""
        now, alerts = self.clock.now, self.state.alerts
        if ignored := command.ignored():
            result = f"`forget` removes a whole agent, so it takes no `{ignored[0]}`"
            self.emit(audit(command, now, result, applied=False))
            return False
        alerts.holding, alerts.muted = {}, False
        self.alerts.reconcile()
        self.arbiter.withdraw(done := f"forgotten {signature(command)}")
        self.emit(audit(command, now, f"{done}; {WHAT_STAYS}", applied=True))
        return True

    def report(self) -> Report:
        report = Report(
            agent=self.name,
            ts=self.clock.now,
            counts=structs.replace(self.counts),
            labels=self.settings.labels,
            last_event=self.state.last_event,
            alerts=self.alerts.firing(),
            disturbance=self.readings.disturbance,
            effort=self.readings.effort,
        )
        for processor in self.processors:
            processor.report(report)
        report.acceptable = acceptable(report.alerts, self.processors)
        report.accepted = [undo.accepted for undo in self.state.accepts.undoable]
        return report

    def _obey(self, command: Command) -> str:
        """What was done, if anything. Raises Refused."""
        addressed = [each for each in self.processors if each.is_addressed(command)]
        for each in addressed:
            each.check(command)
        parts = self._parts() if command.op == "accept" else {}
        before = {key: Frozen.of(part) for key, part in parts.items()}
        done = "; ".join(result for each in addressed if (result := each.command(command)))
        if before and done:
            accepted = Accepted(command, done, self.clock.now + UNDOABLE_FOR)
            self.state.accepts.remember(accepted, before, self._parts())
        return done

    def _undo(self, command: Command) -> str:
        conditions = Conditions(self.state.alerts.holding)
        self.state.accepts.expire(self.clock.now)
        done = self.state.accepts.undo(command, self._parts() | {"conditions": conditions})
        self.state.alerts.holding = conditions.holding
        self.reassemble(self.settings)
        self.alerts.reconcile()
        return done

    def _parts(self) -> dict[str, Struct]:
        """All that an `accept` may change."""
        obeying = (each for each in self.processors if type(each).command != Processor.command)
        shared = {"readings": self.readings, "conditions": Conditions(self.state.alerts.holding)}
        return shared | {each.key: each.state for each in obeying}

    def _connect(self) -> None:
        """Work out who hears each kind of event. It changes with candidates and the first turn."""
        self._candidates = self.readings.candidates
        screen = Screen(self.processors, self._candidates)
        self._on_score, self._on_anchor = screen.handlers("score"), screen.handlers("anchor")
        self._on: dict[type[Event], list[Handler]] = {
            kind: screen.handlers(kind.__name__.lower())
            for kind in (Turn, Call, Tool, Vote, Outcome, Gate, Memory)
        }
        self.admission.work_handlers = screen.handlers("work")
        self.admission.holds_events = screen.holds_calls
        self.admission.is_apart = screen.is_apart if self._candidates else None

    def _circumstances(self) -> dict[str, Any]:
        return {"effort": self.readings.effort, "disturbance": self.readings.disturbance}


def audit(command: Command, now: float, result: str, applied: bool) -> Audit:
    return Audit(
        agent=command.agent, ts=now, id=command.id, command=command, applied=applied, result=result
    )
