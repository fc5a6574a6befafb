"""Carries a law's target to the arbiter: bounded, rate-limited, and with its reason."""

from msgspec import Struct, field

from trimtab.core.arms import UNSTEERED
from trimtab.processors.actions import knobs
from trimtab.processors.actions.arbiter import OWN_KNOBS, Proposal
from trimtab.processors.actions.holds import Hold
from trimtab.processors.actions.proposer import ProposerContext
from trimtab.processors.control.ceilings import Governor
from trimtab.processors.control.troubles import Troubles
from trimtab.wire.config.control import Control
from trimtab.wire.events import Call, Tool, Turn

APPLIED_MEMORY = 50  # turns
APPLIED_TURNS = 20  # fewest that give a share
ECHO_ERROR = 0.005  # an echoed effort may have been rounded
DELIVERY = 10.0  # seconds that an action may take to reach an agent


class ActuatorState(Struct):
    target: float | None = None  # None until the law has spoken
    moved_at: float = 0.0
    gliding: bool = False  # after a handover: a notch a move, until the target is reached
    restraint: float = 1.0  # the coordinator's cap on effort
    knob_efforts: dict[str, float] = {}
    governor: Governor = field(default_factory=Governor)
    troubles: Troubles = field(default_factory=Troubles)
    applied: float = 0.0
    echoes: int = 0


class Actuator:
    def __init__(
        self, context: ProposerContext, state: ActuatorState, control: Control, member: str
    ) -> None:
        self.context, self.state, self.control, self.member = context, state, control, member
        self._calm = knobs.reach(control, (), {})
        self.watches_mix = any(knob.when == "mix" for knob in control.knobs.values())
        self.heeds_errors = any(
            knob.when or knobs.adds_calls(name, knob) for name, knob in control.knobs.items()
        )
        self.has_ceilings = bool(control.ceilings.cost or control.ceilings.latency)

    @property
    def proposal(self) -> Proposal | None:
        """The last that was made, or that an operator left."""
        return self.context.arbiter.state.proposals.get(self.member)

    @property
    def effort(self) -> float:
        return proposal.effort if (proposal := self.proposal) else self.control.start

    @property
    def hold(self) -> Hold | None:
        return self.context.arbiter.hold_on(self.member)

    def top(self) -> tuple[float, str]:
        """The most effort that is allowed and would move a knob, and what limits it."""
        governor, useful = self.state.governor, max(high for _, high in self._reach().values())
        if governor.cap < useful:
            return governor.cap, f"the {governor.cause} ceiling"
        if useful == 1:
            return 1.0, "the end of its knobs' range"
        limited = self.state.troubles.is_rate_limited(self.context.clock.now)
        return useful, "rate limits" if limited else "its knobs' `when`"

    def move(self, why: str) -> None:
        """Propose the next setting on the way to the target, if it is new and may go now."""
        state, control, current = self.state, self.control, self.effort
        if self.hold or (state.target is None and self.proposal is None):
            return
        top, limit = self.top()
        least = min(low for low, _ in self._reach().values())
        wanted = max(current if state.target is None else state.target, least)
        target = min(wanted, top, state.restraint)
        step = 0.0 if state.gliding else control.max_step
        effort = knobs.approach(target, current, step, control.steps)
        efforts = self._knob_efforts(effort)
        if effort == current and efforts == state.knob_efforts:
            state.gliding = False
        elif (
            0 < self.context.clock.now < state.moved_at + control.min_interval
        ):  # 0: undated events
            self.context.wake_at(state.moved_at + control.min_interval)
        else:
            if target == state.restraint < 1:
                why = "its effort may be lowering the whole pipeline's quality"
            elif effort == top < 1:
                why += f"; limited by {limit}"
            self._propose(effort, efforts, why)

    def carried_over(self) -> Proposal:
        """For a new config: the effort that agents really run at, mapped to the new knobs."""
        effort = self._in_force()
        self.state.knob_efforts = self._knob_efforts(effort)
        return self._map(effort)

    def note_turn(self, turn: Turn, ts: float, steered: bool) -> None:
        """`steered` is false for a turn in another arm of an experiment."""
        stands_for_a_call = not (self.context.counts.calls or turn.cancelled)
        if self.heeds_errors and (turn.error == "rate_limit" or stands_for_a_call):
            self.state.troubles.add_call(turn.error, self.context.clock.now)
        if self.watches_mix and turn.segment is not None:
            self.state.troubles.mix.add(turn.segment, self.context.settings.limits.names)
        if steered:
            self._note_echo(turn, ts)

    def note_spending(self, turn: Turn, cost: float | None, steered: bool) -> None:
        self._spend(cost, turn.latency, turn.effort if steered and turn.arm != UNSTEERED else None)

    def note_call(self, call: Call) -> None:
        if not call.cancelled:
            self.state.troubles.add_call(call.error, self.context.clock.now)
        if self.has_ceilings and not self.context.counts.turns:
            self._spend(call.cost, call.latency, None)

    def note_tool(self, tool: Tool) -> None:
        if tool.error == "rate_limit":
            self.state.troubles.refuse(self.context.clock.now)
        elif tool.status != "paused" and not tool.cancelled:
            self.state.troubles.tool_errors.add(tool.failed)

    def note_segment(self, segment: str) -> None:
        """A score's, which counts only if the agent sends no turns."""
        if self.watches_mix and not self.context.counts.turns:
            self.state.troubles.mix.add(segment, self.context.settings.limits.names)

    def _in_force(self) -> float:
        return self.effort if self.context.arbiter.is_live(self.member) else self.control.start

    def _reach(self) -> dict[str, tuple[float, float]]:
        troubles = self.state.troubles.present(self.context.clock.now)
        return (
            knobs.reach(self.control, troubles, self.state.knob_efforts) if troubles else self._calm
        )

    def _knob_efforts(self, effort: float) -> dict[str, float]:
        """How much of `effort` each knob may follow in the present troubles."""
        return {name: min(max(effort, low), high) for name, (low, high) in self._reach().items()}

    def _map(self, effort: float) -> Proposal:
        declared, efforts = self.control.knobs, self.state.knob_efforts
        values = {name: knobs.setting(declared[name], at) for name, at in efforts.items()}
        return Proposal(effort, values, self.context.arbiter.is_shadow(self.member))

    def _propose(self, effort: float, efforts: dict[str, float], why: str) -> None:
        self.state.knob_efforts = efforts
        if (new := self._map(effort)) != self.proposal:
            self.state.moved_at = self.context.clock.now
            self.context.arbiter.propose_effort(self.member, new, why)

    def _spend(self, cost: float | None, latency: float | None, effort: float | None) -> None:
        governor, now = self.state.governor, self.context.clock.now
        governor.tally.add(cost, latency, self._in_force() if effort is None else effort)
        if governor.is_due(now):
            governor.review(self.control, now)

    def _note_echo(self, turn: Turn, ts: float) -> None:
        """Did this turn run under an action that was in force while it ran?"""
        state, efforts = self.state, self.context.arbiter.state.efforts.get(self.member)
        if efforts is None or (told := efforts.values[-1]) == OWN_KNOBS:
            return
        if turn.effort is None and turn.arm is None:
            return  # this agent does not echo
        applied = turn.arm != UNSTEERED
        if applied and turn.effort is not None and turn.effort != told:
            recent = efforts.since(ts - (turn.latency or 0.0) - DELIVERY)
            applied = any(abs(turn.effort - effort) < ECHO_ERROR for effort in recent)
        state.echoes += 1
        state.applied += (applied - state.applied) / min(state.echoes, APPLIED_MEMORY)

    def applied(self) -> float | None:
        known = self.state.echoes >= APPLIED_TURNS and self.context.arbiter.is_live(self.member)
        return self.state.applied if known else None
