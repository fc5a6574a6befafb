"""Turns proposals into the agent's one action: operator over safety over controller."""

from typing import Any

from msgspec import Struct

from trimtab.core.units import DAY
from trimtab.processors.actions import knobs
from trimtab.processors.actions.operator import (
    WHOLE,
    Hold,
    addressed,
    allows,
    moves_loops,
    signature,
    steerable,
)
from trimtab.processors.actions.timeline import Timeline
from trimtab.processors.seams.context import Context
from trimtab.processors.seams.processor import Processor
from trimtab.wire.commands import Command, KnobValue, Mode
from trimtab.wire.outputs import Action, Arm, MemberSetting, Rollout, output_id

RENEWALS_PER_TTL = 3  # two renewals in a row may be lost before an agent falls back
OPEN_MODE = DAY  # for which an operator's mode with no end outlasts the service
OWN_KNOBS = -1.0  # in a timeline of efforts: no action applied


class Proposal(Struct):
    """What one loop wants."""

    effort: float
    knobs: dict[str, KnobValue]
    shadow: bool


class ArbiterState(Struct):
    proposals: dict[str, Proposal] = {}  # by loop
    holds: dict[str, Hold] = {}
    efforts: dict[str, Timeline] = {}  # that agents were told to apply
    weights: dict[str, float] = {}
    alphas: dict[str, float] = {}
    fusion: dict[str, Any] | None = None
    mode: Mode = "normal"
    mode_until: float | None = None
    operator_mode: tuple[Mode, float | None] | None = None
    stop: list[str] = []
    rollout: Rollout | None = None  # or a fallback, which takes its place
    action: Action | None = None  # the one in force


class Arbiter(Processor[ArbiterState]):
    """Each proposal is published at once, so a proposer limits its own rate."""

    key = "arbiter"
    State = ArbiterState
    reads = ("drifting_judges",)

    def __init__(self, context: Context, state: ArbiterState) -> None:
        super().__init__(context, state)
        self.controls = steerable(self.settings)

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

    def overridden_knobs(self) -> set[str]:
        """Those that an operator has set, which no rollout or fallback may move."""
        return {name for hold in self.state.holds.values() for name in hold.knobs}

    def ramp_hold(self) -> str | None:
        """Why no rollout may grow now, if anything that outranks it says so."""
        if (mode := self._mode(self.context.clock.now)[0]) != "normal":
            return f"the agent is {mode}"
        hold = self.state.holds.get(WHOLE)
        return hold.reason if hold and not hold.forced else None

    def reconfigure(self, proposals: dict[str, Proposal]) -> None:
        """Replace every proposal at once, and drop overrides of what is no longer allowed."""
        state = self.state
        state.holds = {loop: hold for loop, hold in state.holds.items() if loop in self.controls}
        for loop, hold in state.holds.items():
            known = self.controls[loop].knobs
            hold.knobs = {k: v for k, v in hold.knobs.items() if k in known and allows(known[k], v)}
        if state.proposals:
            state.proposals = proposals
            self._publish("the config has changed")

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

    def check(self, command: Command) -> None:
        if command.op in ("pause", "set") and moves_loops(command):
            addressed(command, self.controls)

    def command(self, command: Command) -> str | None:
        if command.op == "resume":
            done = self._resume(command)
        elif command.op in ("pause", "set"):
            done = self._take_over(command)
        else:
            return None
        if done:
            self._publish(done)
        return done

    def tick(self) -> None:
        state, now, drifting = (
            self.state,
            self.context.clock.now,
            self.context.readings.drifting_judges,
        )
        if (action := state.action) is None:
            return
        if (state.holds or state.operator_mode) and self._expire(now):
            self._publish("an operator's override has run out")
        elif drifting != action.drifting_judges:
            self._publish(f"drifting judges: {', '.join(drifting) or 'none'}")
        elif now >= (renewal := action.ts + action.ttl / RENEWALS_PER_TTL):
            self._publish(f"renewed: {action.reason.removeprefix('renewed: ')}")
        else:
            self.context.wake_at(renewal)

    def _take_over(self, command: Command) -> str | None:
        state, now, done = self.state, self.context.clock.now, []
        until = None if command.duration is None else now + command.duration
        if moves_loops(command):
            for loop in addressed(command, self.controls):
                done.append(f"{loop}{': ' * bool(loop)}{self._hold(loop, command, until)}")
        if command.op == "set" and command.mode is not None:
            state.operator_mode = (command.mode, until)
            done.append(f"mode set to {command.mode}")
        return f"{', '.join(done)} {signature(command)}" if done else None

    def _hold(self, loop: str, command: Command, until: float | None) -> str:
        """The effort is written into the proposal, so that the controller carries on from it."""
        state, control = self.state, self.controls[loop]
        hold = state.holds.setdefault(loop, Hold(""))
        values = {k: v for k, v in (command.knobs or {}).items() if k in control.knobs}
        what = "paused"
        if command.op == "set":
            effort, told = command.effort, dict(values)
            if effort is not None:
                hold.knobs, told = {}, {"effort": effort} | values
            elif not self.is_live(loop):
                effort = control.start  # the knobs that were not named stay where they really are
            if effort is not None:
                settings = knobs.settings(control, effort)
                state.proposals[loop] = Proposal(effort, settings, self.is_shadow(loop))
            hold.knobs, hold.forced = hold.knobs | values, True
            what = ", ".join(f"{name} set to {value}" for name, value in told.items())
        hold.reason, hold.until = f"{what} {signature(command)}", until
        return what

    def _resume(self, command: Command) -> str | None:
        state = self.state
        loops = [loop for loop in state.holds if command.member in (None, loop)]
        for loop in loops:
            del state.holds[loop]
        done = ["control resumed"] if loops else []
        if command.member is None and state.operator_mode:
            state.operator_mode = None
            done.append("mode override lifted")
        return f"{', '.join(done)} {signature(command)}" if done else None

    def _expire(self, now: float) -> bool:
        """End the overrides whose time is up, and say whether there were any."""
        state = self.state
        ends = [hold.until for hold in state.holds.values()]
        ends += [state.operator_mode[1]] if state.operator_mode else []
        for end in ends:
            if end is not None and end > now:
                self.context.wake_at(end)
        state.holds = {k: h for k, h in state.holds.items() if h.until is None or h.until > now}
        if state.operator_mode and (end := state.operator_mode[1]) is not None and end <= now:
            state.operator_mode = None
        return any(end is not None and end <= now for end in ends)

    def _settings(self) -> tuple[dict[str, MemberSetting], bool]:
        """Each loop's setting, and whether they are a shadow. One action cannot hold both."""
        live, shadows = {}, {}
        for loop, proposal in self.state.proposals.items():
            hold = self.state.holds.get(loop) or Hold("")
            setting = MemberSetting(effort=proposal.effort, knobs=proposal.knobs | hold.knobs)
            if proposal.shadow and not hold.forced:
                shadows[loop] = setting
            else:
                live[loop] = setting
        return live or shadows, bool(shadows and not live)

    def _arms(self) -> dict[str, Arm]:
        control, arms = self.settings.control, {}
        for name, arm in control.arms.items() if control else ():
            mapped = (
                knobs.settings(control, arm.effort) if control and arm.effort is not None else {}
            )
            arms[name] = Arm(share=arm.share, effort=arm.effort, knobs=mapped | arm.knobs)
        return arms

    def _mode(self, now: float) -> tuple[Mode, float | None]:
        if self.state.operator_mode is None:
            return self.state.mode, self.state.mode_until
        mode, until = self.state.operator_mode
        return mode, None if mode == "normal" else until or now + OPEN_MODE

    def _record_efforts(self, applied: dict[str, MemberSetting], now: float) -> None:
        efforts, last = self.state.efforts, self.state.action
        for loop in applied:
            efforts.setdefault(loop, Timeline())
        for loop, timeline in efforts.items():
            if last and last.ts + last.ttl < now:  # the service was down, and agents fell back
                timeline.record(last.ts + last.ttl, OWN_KNOBS)
            effort = applied[loop].effort if loop in applied else None
            timeline.record(now, OWN_KNOBS if effort is None else effort)

    def _publish(self, reason: str) -> None:
        context, state = self.context, self.state
        now, ttl = context.clock.now, float(self.settings.action_ttl)
        # Taking the log's time keeps `seq` rising even if the state is lost.
        seq = max(state.action.seq + 1 if state.action else 1, int(now * 1000))
        members, shadow = self._settings()
        self._record_efforts({} if shadow else members, now)
        arms = self._arms() if members else {}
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
            rollout=state.rollout,
            drifting_judges=list(context.readings.drifting_judges),
        )
        context.emit(state.action)
        context.wake_at(now + ttl / RENEWALS_PER_TTL)


def _describe(old: Proposal | None, new: Proposal) -> str:
    was = {} if old is None else {"effort": f"{old.effort:.2f}"} | old.knobs
    changes = [
        f"{name} {was[name]} to {value}" if name in was else f"{name} {value}"
        for name, value in ({"effort": f"{new.effort:.2f}"} | new.knobs).items()
        if was.get(name) != value
    ]
    return ", ".join(changes) or f"effort stays at {new.effort:.2f}"
