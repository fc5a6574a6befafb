"""Routes an agent's events to its loops, its coordinator and its experiment."""

from msgspec import Struct, field, structs

from trimtab.core.arms import UNSTEERED
from trimtab.processors.actions.holds import WHOLE
from trimtab.processors.actions.proposer import Proposer, ProposerContext
from trimtab.processors.control.experiment import Experiment, ExperimentState, close_tickets
from trimtab.processors.control.health import ALERTS
from trimtab.processors.control.loop import Loop, LoopState
from trimtab.processors.control.pipeline import Coordinator, CoordinatorState, as_lever
from trimtab.processors.seams.admitted import Scored, Work
from trimtab.processors.seams.context import FRESH
from trimtab.processors.seams.digests import digest, renewed
from trimtab.wire.commands import Command
from trimtab.wire.config.control import Control
from trimtab.wire.events import Call, Tool, Turn
from trimtab.wire.reports import Report
from trimtab.wire.reports.control import ControlReport

_WATCH_ONLY = Control()


class ControllerState(Struct):
    config: str = ""  # a digest of the config that all this was last brought in line with
    loops: dict[str, LoopState] = {}
    coordinator: CoordinatorState = field(default_factory=CoordinatorState)
    experiment: ExperimentState = field(default_factory=ExperimentState)


class Controller(Proposer[ControllerState]):
    key = "control"
    State = ControllerState
    accepts = ("DisturbanceHigh",)
    selectors = ("member",)
    writes = ("disturbance", "effort")
    reads = ("version", "baseline_means", "judge_offsets", "judge_shifts", "drifting_judges")

    def __init__(self, context: ProposerContext, state: ControllerState) -> None:
        super().__init__(context, state)
        settings = self.settings
        self.control = settings.control or _WATCH_ONLY
        config = (
            self.control,
            settings.members,
            settings.pipeline,
            settings.quality,
            settings.judges,
        )
        self._digest = digest(config)
        state.config = renewed(state.config, config)
        state.experiment.arms = renewed(state.experiment.arms, self.control.arms)
        self._assemble()
        for loop in self.loops.values():
            loop.state.knobs = renewed(loop.state.knobs, loop.control.knobs)
        actuators, arms = [loop.actuator for loop in self._steered.values()], self.control.arms
        heeds_errors = any(each.heeds_errors for each in actuators)
        needed = {
            "turn": actuators,
            "call": heeds_errors or any(each.has_ceilings for each in actuators),
            "tool": heeds_errors,
            "work": arms or any(each.has_ceilings for each in actuators),
        }
        self.ignores = tuple(kind for kind, need in needed.items() if not need)

    def on_score(self, score: Scored, ts: float) -> None:
        context = self.context
        if self._outdated:
            self._reconfigure()
        loop = self.loops.get(score.part or WHOLE)
        if loop is None or score.replaced or context.clock.now - ts >= FRESH:
            return
        if score.version is not None and context.readings.version not in (None, score.version):
            return  # of versions that overlap, the busiest steers
        compared = self.experiment and not loop.member and context.arbiter.arms_ran_at(ts)
        if self.experiment and compared and loop.sensor.listens_to(score):
            self.experiment.add_score(score, ts)
        if score.arm is not None and score.arm in self.control.arms:
            return
        if (health := loop.state.health).onset is not None and score.trace is not None:
            health.examples.add(score.trace, ts, score.value)
        effort = score.effort if loop.takes_echo else None
        if effort is None:
            effort = self._effort(loop, score, ts) if loop.alerting else loop.control.start
        if effort is not None and loop.sensor.add(score, effort):
            self._step(loop)

    def on_turn(self, turn: Turn, ts: float) -> None:
        if loop := self._steered and self._route(turn, ts):
            loop.actuator.note_turn(turn, ts, turn.arm not in self.control.arms)

    def on_work(self, work: Work, ts: float) -> None:
        if (turn := work.turn) is None or not self.context.is_fresh(ts):
            return
        loop = self._route(turn, ts)
        if loop and loop.actuator.has_ceilings:
            loop.actuator.note_spending(turn, work.cost, turn.arm not in self.control.arms)
        if self.experiment and self.context.arbiter.arms_ran_at(ts):
            self.experiment.add_turn(turn, work.cost, ts)

    def on_call(self, call: Call, ts: float) -> None:
        if loop := self._steered and self._route(call, ts):
            loop.actuator.note_call(call)

    def on_tool(self, tool: Tool, ts: float) -> None:
        if loop := self._steered and self._route(tool, ts):
            loop.actuator.note_tool(tool)

    def tick(self) -> None:
        if self._outdated and self.state.loops:
            self._reconfigure()
        for loop in self.loops.values():
            sensor = loop.state.sensor
            if sensor.pooled and self.context.clock.now >= sensor.due:
                self._step(loop)
            elif loop.control.knobs:
                loop.tick()
        if self._steered:
            self._tell_others()
        if self.experiment:
            self.experiment.review(self.context)

    def due_loops(self, now: float) -> list[Loop]:
        """Those whose next score may lead to an action, and not merely join a pool."""
        return [each for each in self.loops.values() if each.alerting and each.sensor.is_due(now)]

    def command(self, command: Command) -> str | None:
        if self._outdated:
            self._reconfigure()
        loops = [loop for loop in self.loops.values() if command.member in (None, loop.member)]
        if command.op == "set" and (command.effort is not None or command.knobs):
            for loop in loops:  # the arbiter is about to write over their settings
                loop.let_go()
                loop.state.actuator.knob_efforts = {}
        done: list[str | None] = []
        if command.op == "accept" and command.alert in (None, "DisturbanceHigh"):
            done = [loop.accept() for loop in loops]
        elif command.op == "resume":
            done = [loop.retry() for loop in loops]
            for loop in loops:
                if self.coordinator and loop.state.backed_off:
                    self.coordinator.inquiry.pardon(loop.member)
                    done.append(f"{loop.member} is no longer backed off")
        return "; ".join(filter(None, done)) or None

    def report(self, report: Report) -> None:
        whole = self.loops[WHOLE].report()
        control = report.control = ControlReport(**structs.asdict(whole))
        control.members = {name: loop.report() for name, loop in self.loops.items() if name}
        if self.coordinator:
            control.reason = self.loops[WHOLE].sensor.doubt() or self.coordinator.describe()
        control.objective = _objective(self.control, report)
        if self.experiment:
            weights = self.settings.metric_weights
            control.arms = self.experiment.report(weights, self.context.clock.now)

    def _assemble(self) -> None:
        """Wrap the state in the objects that work on it. A loop's state is stored on first use."""
        settings, state, whole = self.settings, self.state, self.control
        members = {name: m.control for name, m in settings.members.items() if m.control}
        stages = [name for name in settings.pipeline if name in members and members[name].knobs]
        # An agent with knobs of its own regulates its overall score with those.
        coordinated = bool(stages) and whole.coordinate and not whole.knobs
        self.loops: dict[str, Loop] = {}
        for name, control in ({WHOLE: as_lever(whole) if coordinated else whole} | members).items():
            stored = state.loops.get(name) or LoopState()
            self.loops[name] = Loop(self.context, stored, control, name, coordinated and not name)
        self._steered = {name: loop for name, loop in self.loops.items() if loop.control.knobs}
        self._outdated = state.config != self._digest
        self.coordinator = self.experiment = None
        if coordinated:
            staged = [self.loops[name] for name in stages]
            self.coordinator = Coordinator(state.coordinator, self.loops[WHOLE], staged)
        if whole.arms and not self._outdated:
            self.experiment = Experiment(state.experiment, whole, settings.limits.turns)

    def _reconfigure(self) -> None:
        state, context = self.state, self.context
        for name in state.loops:
            if name not in self.loops:
                for alert in ALERTS:
                    context.alerts.resolve(alert, member=name)
        state.config = self._digest
        state.loops = {name: loop.state for name, loop in self.loops.items()}
        state.coordinator = state.coordinator.renewed() if self.coordinator else CoordinatorState()
        if state.experiment.arms != (arms := digest(self.control.arms)):
            state.experiment = ExperimentState(arms)
            close_tickets(context)
        self._assemble()
        actuators = {name: loop.actuator for name, loop in self._steered.items()}
        context.arbiter.reconfigure(
            {n: a.carried_over() for n, a in actuators.items() if a.proposal}
        )
        for loop in self.loops.values():
            loop.reconfigure()
        if self.coordinator:
            self.coordinator.shift_setpoints()
        self._tell_others()

    def _route(self, event: Turn | Call | Tool, ts: float) -> Loop | None:
        """The loop whose knobs the event's work ran under."""
        if self._outdated:
            self._reconfigure()
        if self.context.clock.now - ts >= FRESH:
            return None
        return self._steered.get(event.member or WHOLE) or self._steered.get(WHOLE)

    def _effort(self, loop: Loop, score: Scored, ts: float) -> float | None:
        """The effort that the scored turn ran under. None if that cannot be known."""
        if self.coordinator and not loop.member:
            return self.coordinator.note(score, ts)
        if not loop.control.knobs:
            return loop.control.start
        if score.segment is not None:
            loop.actuator.note_segment(score.segment)
        if score.effort is not None:
            return score.effort
        if not score.joined:
            return None
        if score.arm == UNSTEERED:
            return loop.control.start
        return self.context.arbiter.effort_at(loop.member, ts, loop.control.start)

    def _step(self, loop: Loop) -> None:
        before = loop.actuator.proposal
        vitals = loop.step()
        if self.coordinator and not loop.member:
            self.coordinator.step(vitals)
        elif vitals and loop.actuator.proposal is before and loop.is_settled():
            loop.sensor.rest(vitals.scores)
        self._tell_others()

    def _tell_others(self) -> None:
        readings, proposal = self.context.readings, self.context.arbiter.state.proposals.get(WHOLE)
        readings.disturbance = self.loops[WHOLE].state.disturbance
        readings.effort = proposal.effort if proposal else None


def _objective(control: Control, report: Report) -> float | None:
    """Quality, weighed with the headroom under each ceiling that is set and measured."""
    if report.quality is None:
        return None
    weights, ceilings = control.objective, control.ceilings
    terms = [(weights.quality, report.quality)]
    for weight, usage, ceiling in (
        (weights.latency, report.latency, ceilings.latency),
        (weights.cost, report.cost, ceilings.cost),
    ):
        if usage and ceiling:
            terms.append((weight, max(0.0, 1 - usage.mean / ceiling)))
    total = sum(weight for weight, _ in terms)
    return sum(weight * value for weight, value in terms) / total if total else None
