"""Turns proposals and holds into the agent's one action.

The operator comes first, then safety, a fallback, a rollout, an experiment's arms, and the
controller. `holds.EFFECTS` says what each kind of hold does to those under it.
"""

from collections.abc import Sequence
from typing import Any, cast

from msgspec import Struct, field

from trimtab.processors.actions import knobs, overlays
from trimtab.processors.actions.holds import EFFECTS, WHOLE, Hold, latest
from trimtab.processors.actions.settable import allows
from trimtab.processors.actions.timeline import Timeline
from trimtab.processors.seams.context import Context
from trimtab.processors.seams.processor import Processor
from trimtab.wire.commands import KnobValue, Mode
from trimtab.wire.outputs import Action, Arm, MemberSetting, Rollout, output_id

RENEWALS_PER_TTL = 3  # two renewals in a row may be lost before an agent falls back
OWN_KNOBS = -1.0  # in a timeline of efforts: no action applied


class Proposal(Struct):
    """What one loop wants."""

    effort: float
    knobs: dict[str, KnobValue]
    shadow: bool


class ArbiterState(Struct):
    proposals: dict[str, Proposal] = {}  # by loop
    held: list[Hold] = []  # oldest first
    displaced: dict[str, Proposal | None] = {}  # by a `set`, for a pause to go back to
    suspended: Timeline = field(default_factory=Timeline)  # 1 while a hold suspends the arms
    efforts: dict[str, Timeline] = {}  # that agents were told to apply
    weights: dict[str, float] = {}
    alphas: dict[str, float] = {}
    fusion: dict[str, Any] | None = None
    mode: Mode = "normal"
    mode_until: float | None = None
    stop: list[str] = []
    rollout: Rollout | None = None  # or a fallback, which takes its place
    action: Action | None = None  # the one in force


class Arbiter(Processor[ArbiterState]):
    """Each proposal is published at once, so a proposer limits its own rate."""

    key = "arbiter"
    State = ArbiterState
    heeded = True  # False in a history that no action of this run could have reached
    reads = ("drifting_judges",)
    writes = ("overrides",)

    def __init__(self, context: Context, state: ArbiterState) -> None:
        super().__init__(context, state)
        members = {name: member.control for name, member in self.settings.members.items()}
        loops = {WHOLE: self.settings.control} | members
        self.controls = {name: each for name, each in loops.items() if each and each.knobs}

    @property
    def holds(self) -> list[Hold]:
        return self.state.held

    def hold(self, holds: list[Hold], reason: str) -> None:
        """Replace the operator's holds."""
        self.state.held = holds
        self._publish(reason)

    def hold_on(self, loop: str) -> Hold | None:
        """The latest that keeps this loop from the controller."""
        holds = self.state.held and self._holds_on(loop)
        return holds[-1] if holds else None

    def propose_effort(self, loop: str, proposal: Proposal, why: str) -> None:
        change = _describe(self.state.proposals.get(loop), proposal)
        self.state.proposals[loop] = proposal
        self._publish(f"{loop}{': ' * bool(loop)}{change}, as {why}")

    def propose_weights(
        self,
        weights: dict[str, float],
        alphas: dict[str, float],
        fusion: dict[str, Any] | None,
        reason: str,
    ) -> None:
        self.state.weights, self.state.alphas, self.state.fusion = weights, alphas, fusion
        self._publish(reason)

    def propose_mode(self, mode: Mode, until: float | None, reason: str) -> None:
        self.state.mode, self.state.mode_until = mode, until
        self._publish(reason)

    def propose_stop(self, traces: list[str], reason: str) -> None:
        self.state.stop = traces
        self._publish(reason)

    def propose_rollout(self, rollout: Rollout | None, reason: str) -> None:
        self.state.rollout = rollout
        self._publish(reason)

    def withdraw(self, reason: str) -> None:
        """Give running agents their own knobs and mode back. Nothing may be proposed after it."""
        if self.state.action:
            self.state = ArbiterState(action=self.state.action)
            self._publish(reason)

    def overridden_knobs(self, holds: Sequence[Hold] | None = None) -> set[str]:
        """Those that an operator has set, by name or by effort. No rollout may move them."""
        holds = self.state.held if holds is None else holds
        return {hold.knob for hold in holds if hold.knob is not None} | {
            name
            for hold in holds
            for loop, control in self.controls.items()
            if hold.kind == "effort" and hold.addresses(loop)
            for name in control.knobs
        }

    def ramp_hold(self) -> str | None:
        """Why no rollout may grow now, if anything that outranks it says so."""
        if (mode := self._mode(self.context.clock.now)[0]) != "normal":
            return f"the agent is {mode}"
        return self.pause()

    def pause(self) -> str | None:
        """Why not even a fallback may grow. No mode holds one: it may cure the mode's cause."""
        return next((h.reason for h in self.state.held if EFFECTS[h.kind].holds_ramp), None)

    def arms_ran_at(self, ts: float) -> bool:
        """If not, every conversation was steered, and says nothing about the experiment."""
        return self.state.suspended.at(ts, 0.0) == 0

    def reconfigure(self, proposals: dict[str, Proposal]) -> None:
        """Replace every proposal at once, and end the holds that the config no longer allows."""
        state = self.state
        ended = [hold for hold in state.held if not self._is_allowed(hold)]
        state.held = [hold for hold in state.held if hold not in ended]
        state.displaced = {
            loop: None if was is None or was.shadow else self._at(loop, was.effort)
            for loop, was in state.displaced.items()
            if loop in self.controls
        }
        if state.proposals or state.held or ended:
            state.proposals = proposals
            lost = "".join(f"; it no longer allows {hold.reason}" for hold in ended)
            self._publish(f"the config has changed{lost}")

    def is_shadow(self, loop: str) -> bool:
        """By config. Shadow mode for an agent covers its members."""
        whole = self.settings.control
        return self.controls[loop].shadow or bool(whole and whole.shadow)

    def is_live(self, loop: str) -> bool:
        """Whether agents are being told to apply this loop's effort."""
        efforts = self.state.efforts.get(loop)
        return efforts is not None and efforts.values[-1] != OWN_KNOBS

    def effort_at(self, loop: str, ts: float, start: float) -> float | None:
        """The effort in force at `ts`, if that is still remembered."""
        efforts = self.state.efforts.get(loop)
        effort = OWN_KNOBS if efforts is None else efforts.at(ts, OWN_KNOBS)
        return start if effort == OWN_KNOBS else effort

    def tick(self) -> None:
        if (action := self.state.action) is None:
            return
        now, drifting = self.context.clock.now, self.context.readings.drifting_judges
        if drifting != action.drifting_judges:
            self._publish(f"drifting judges: {', '.join(drifting) or 'none'}")
        elif now >= (renewal := action.ts + action.ttl / RENEWALS_PER_TTL):
            self._publish(f"renewed: {action.reason.removeprefix('renewed: ')}")
        else:
            self.context.wake_at(renewal)

    def _holds_on(self, loop: str) -> list[Hold]:
        control = self.controls.get(loop)
        return [hold for hold in self.state.held if control and hold.is_on(loop, control)]

    def _is_allowed(self, hold: Hold) -> bool:
        loops = [each for name, each in self.controls.items() if hold.is_on(name, each)]
        if hold.knob is None:
            return hold.kind != "effort" or bool(loops)
        return all(allows(control.knobs[hold.knob], hold.value) for control in loops)

    def _at(self, loop: str, effort: float) -> Proposal:
        return Proposal(effort, knobs.settings(self.controls[loop], effort), self.is_shadow(loop))

    def _displace_proposals(self) -> None:
        """A set effort is written into the proposal, so that the controller carries on from it."""
        proposals, displaced = self.state.proposals, self.state.displaced
        for loop, control in self.controls.items():
            holds = self._holds_on(loop)
            if any(EFFECTS[hold.kind].applies_in_shadow for hold in holds):
                was = displaced.setdefault(loop, proposals.get(loop))
                if effort := latest(holds, "effort"):
                    proposals[loop] = self._at(loop, cast(float, effort.value))
                else:  # the knobs that were not named stay where they really are
                    is_live = was is not None and not was.shadow
                    proposals[loop] = was if was and is_live else self._at(loop, control.start)
            elif loop in displaced:
                was = displaced.pop(loop)
                if holds and was:
                    proposals[loop] = was
                elif holds:
                    proposals.pop(loop, None)

    def _settings(self) -> tuple[dict[str, MemberSetting], bool]:
        """Each loop's setting, and whether they are a shadow. One action cannot hold both."""
        live, shadows = {}, {}
        for loop, proposal in self.state.proposals.items():
            setting = MemberSetting(effort=proposal.effort, knobs=dict(proposal.knobs))
            if proposal.shadow and loop not in self.state.displaced:
                shadows[loop] = setting
            else:
                live[loop] = setting
        if live or latest(self.state.held, "knob"):
            return live, False
        return shadows, bool(shadows)

    def _arms(self) -> dict[str, Arm]:
        control, arms = self.settings.control, {}
        for name, arm in control.arms.items() if control else ():
            mapped = (
                knobs.settings(control, arm.effort) if control and arm.effort is not None else {}
            )
            arms[name] = Arm(share=arm.share, effort=arm.effort, knobs=mapped | arm.knobs)
        return arms

    def _mode(self, now: float) -> tuple[Mode, float | None]:
        return overlays.over_mode(self.state.held, self.state.mode, self.state.mode_until, now)

    def _record_efforts(self, applied: dict[str, MemberSetting], now: float) -> None:
        efforts, last = self.state.efforts, self.state.action
        for loop in applied:
            efforts.setdefault(loop, Timeline())
        for loop, timeline in efforts.items():
            if last and last.ts + last.ttl < now:  # the service was down, and agents fell back
                timeline.record(last.ts + last.ttl, OWN_KNOBS)
            effort = applied[loop].effort if loop in applied and self.heeded else None
            timeline.record(now, OWN_KNOBS if effort is None else effort)

    def _publish(self, reason: str) -> None:
        context, state = self.context, self.state
        now, ttl = context.clock.now, float(self.settings.action_ttl)
        # Taking the log's time keeps `seq` rising even if the state is lost.
        seq = max(state.action.seq + 1 if state.action else 1, int(now * 1000))
        self._displace_proposals()
        members, shadow = self._settings()
        self._record_efforts({} if shadow else members, now)
        suspended = any(EFFECTS[hold.kind].suspends_arms for hold in state.held)
        if suspended or state.suspended.times:
            state.suspended.record(now, suspended)
        arms = self._arms() if members and not suspended else {}
        overlays.over_knobs(state.held, self.controls, members)
        whole = members.pop(WHOLE, None) or MemberSetting()
        for name, alpha in state.alphas.items():
            members.setdefault(name, MemberSetting()).alpha = alpha
        mode, mode_until = self._mode(now)
        state.action = Action(
            agent=context.agent,
            ts=now,
            id=output_id("action", context.agent, seq),
            seq=seq,
            ttl=ttl,
            reason=reason,
            effort=whole.effort,
            knobs=whole.knobs,
            members=members,
            arms=arms,
            shadow=shadow,
            weights=state.weights,
            fusion=state.fusion,
            mode=mode,
            mode_until=mode_until,
            stop=state.stop,
            rollout=overlays.over_rollout(state.rollout, self.overridden_knobs()),
            drifting_judges=list(context.readings.drifting_judges),
        )
        context.readings.overrides = _overrides(state.action, state.proposals.get(WHOLE))
        context.emit(state.action)
        context.wake_at(now + ttl / RENEWALS_PER_TTL)


def _overrides(action: Action, proposal: Proposal | None) -> str:
    mapped = proposal.knobs if proposal else {}
    return " ".join(f"{k}={v}" for k, v in sorted(action.knobs.items()) if mapped.get(k) != v)


def _describe(old: Proposal | None, new: Proposal) -> str:
    was = {} if old is None else {"effort": f"{old.effort:.2f}"} | old.knobs
    changes = [
        f"{name} {was[name]} to {value}" if name in was else f"{name} {value}"
        for name, value in ({"effort": f"{new.effort:.2f}"} | new.knobs).items()
        if was.get(name) != value
    ]
    return ", ".join(changes) or f"effort stays at {new.effort:.2f}"
