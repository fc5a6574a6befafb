"""`pause`, `set` and `resume`: turns them into holds, and says exactly what came of them."""

import math

from msgspec import Struct, field, structs

from trimtab.processors.actions import holds
from trimtab.processors.actions.holds import EFFECTS, Hold
from trimtab.processors.actions.proposer import Proposer
from trimtab.processors.actions.settable import Declared, check_knob, knob_reports
from trimtab.processors.seams.processor import Refused
from trimtab.wire.commands import Command, KnobValue, Mode
from trimtab.wire.events import Turn
from trimtab.wire.reports import Report
from trimtab.wire.reports.operator import HoldKind, HoldReport

MOST_HOLDS = 100  # of one agent; each is listed in every report
NAMED_HOLDS = 8  # in a command's result, which a person reads


class OperatorState(Struct):
    declared: Declared = field(default_factory=Declared)


class Operator(Proposer[OperatorState]):
    key = "operator"
    State = OperatorState
    hears_candidates = True

    def on_turn(self, turn: Turn, ts: float) -> None:
        if turn.knob_types is not None:
            cap, now = self.settings.limits.names, self.context.clock.now
            self.context.counts.overflow += self.state.declared.note(turn.knob_types, now, cap)

    def tick(self) -> None:
        arbiter = self.context.arbiter
        if not arbiter.holds:
            return
        if over := [hold for hold in arbiter.holds if hold.end <= self.context.clock.now]:
            left = [hold for hold in arbiter.holds if hold not in over]
            ended = ", ".join(hold.what for hold in over)
            arbiter.hold(left, f"an operator's override has run out: {ended}")
        for hold in arbiter.holds:
            self.context.wake_at(hold.end)

    def check(self, command: Command) -> None:
        if command.op == "rollout" and command.plan:  # the controller's ranges do not bind it
            for name, value in command.plan.knobs.items():
                check_knob(name, value, {}, self.state.declared)
        if command.op not in ("pause", "set"):
            return
        arbiter, member, new = self.context.arbiter, command.member, self._asked(command)
        if not new:
            raise Refused("a `set` needs an effort, a knob or a mode")
        if member and holds.latest(new, "mode"):
            raise Refused("a mode belongs to the whole agent, not to a member")
        loops = {name: each for name, each in arbiter.controls.items() if member in (None, name)}
        steers = command.op == "pause" or command.effort is not None
        known = member in self.settings.members or member in self.settings.pipeline
        if member and not loops and (steers or not known):
            raise Refused(f"member {member!r} has no knobs in the config")
        if steers and not loops and not (command.op == "pause" and arbiter.state.rollout):
            raise Refused("the config declares no knobs for this agent")
        for name, value in (command.knobs or {}).items() if command.op == "set" else ():
            check_knob(name, value, loops, self.state.declared)
        # However many there are, it must stay possible to halt.
        if len(holds.added(arbiter.holds, new)) > MOST_HOLDS and not self._is_last_word(new):
            raise Refused(f"the agent has {len(arbiter.holds)} holds already; `resume` ends them")

    def command(self, command: Command) -> str | None:
        if command.op == "resume":
            return self._resume(command)
        if command.op not in ("pause", "set"):
            return None
        arbiter, new = self.context.arbiter, self._asked(command)
        done = f"{', '.join(hold.what for hold in new)} {signature(command)}"
        arbiter.hold(holds.added(arbiter.holds, new), done)
        return "; ".join([done, *self._side_effects(new), *self._others(new)])

    def report(self, report: Report) -> None:
        arbiter = self.context.arbiter
        report.holds = [self._hold_report(hold) for hold in arbiter.holds]
        report.knobs = knob_reports(arbiter.controls, self.state.declared, arbiter.state.action)

    def _asked(self, command: Command) -> list[Hold]:
        now = self.context.clock.now
        until = None if command.duration is None else now + command.duration
        pause = Hold("pause", by=command.by, why=command.reason, since=now, until=until)
        pause.member = command.member
        if command.op == "pause":
            return [pause]
        asked = [] if command.effort is None else [_like(pause, "effort", command.effort)]
        asked += [_like(pause, "knob", v, knob=k) for k, v in (command.knobs or {}).items()]
        return asked + ([_like(pause, "mode", command.mode, member=None)] if command.mode else [])

    def _is_last_word(self, new: list[Hold]) -> bool:
        """A mode that replaces every other, and so adds one hold at most."""
        return all(hold.kind == "mode" and hold.until is None for hold in new)

    def _resume(self, command: Command) -> str | None:
        arbiter, member = self.context.arbiter, command.member
        control = None if member is None else arbiter.controls.get(member)
        kept, ended = [], []
        for hold in arbiter.holds:
            if member in (None, hold.member):
                ended.append(hold)
            elif member is not None and control and hold.is_on(member, control):
                ended.append(structs.replace(hold, member=member))
                rest = structs.replace(hold, exempt=[*hold.exempt, member])
                if any(rest.is_on(*loop) for loop in arbiter.controls.items()):
                    kept.append(rest)
            else:
                kept.append(hold)
        if not ended:
            return None
        verbs = ["control resumed"] * any(hold.kind != "mode" for hold in ended)
        verbs += ["mode override lifted"] * any(hold.kind == "mode" for hold in ended)
        arbiter.hold(kept, done := f"{', '.join(verbs)} {signature(command)}")
        notes = [f"ended: {_listed(ended)}", *self._others([])]
        if not holds.latest(kept, "mode") and (mode := arbiter.state.mode) != "normal":
            notes.append(f"safety keeps the agent {mode}")
        return "; ".join([done, *notes])

    def _side_effects(self, new: list[Hold]) -> list[str]:
        arbiter, control, notes = self.context.arbiter, self.settings.control, []
        effects, named = [EFFECTS[hold.kind] for hold in new], {hold.knob for hold in new}
        on = [c for name, c in arbiter.controls.items() if any(h.is_on(name, c) for h in new)]
        if new[0].kind == "knob" and any(each.knobs.keys() - named for each in on):
            notes.append("the controller leaves the other knobs where they are meanwhile")
        if not self.state.declared.heard:
            configured = {name for each in on for name in each.knobs}
            if unsure := ", ".join(h.knob for h in new if h.knob and h.knob not in configured):
                notes.append(
                    "the agent has not said which knobs it has, so this works only if it gave "
                    f"{unsure} to `connect`"
                )
        if control and control.arms and any(effect.suspends_arms for effect in effects):
            notes.append(f"the experiment is suspended meanwhile ({', '.join(control.arms)})")
        if rollout := arbiter.state.rollout:
            running = [] if rollout.state == "rolled_back" else [rollout]
            for split in *rollout.beneath, *running:
                if taken := sorted(split.knobs.keys() & arbiter.overridden_knobs(new)):
                    notes.append(f"{split.name} no longer moves {', '.join(taken)}")
            if {"ramping": arbiter.ramp_hold(), "trying": arbiter.pause()}.get(rollout.state):
                notes.append(f"the ramp of {rollout.name} is held")
        if (mode := holds.latest(new, "mode")) and (safe := self._overridden_mode(mode)):
            notes.append(f"this overrides safety's {safe}")
        return notes

    def _others(self, new: list[Hold]) -> list[str]:
        """The holds that earlier commands left."""
        every = self.context.arbiter.holds
        old = [hold for hold in every if hold not in new]
        shown = [hold for hold in old if not holds.is_hidden(hold, every)]
        groups = {"still in force": shown, "afterwards": [h for h in old if h not in shown]}
        return [f"{title}: {_listed(group)}" for title, group in groups.items() if group]

    def _overridden_mode(self, hold: Hold) -> Mode | None:
        safe = self.context.arbiter.state.mode
        return safe if hold.kind == "mode" and safe not in ("normal", hold.value) else None

    def _hold_report(self, hold: Hold) -> HoldReport:
        every = self.context.arbiter.holds
        end = holds.real_end(hold, every)
        return HoldReport(
            kind=hold.kind,
            knob=hold.knob,
            value=hold.value,
            member=hold.member,
            exempt=list(hold.exempt),
            by=hold.by,
            reason=hold.why,
            since=hold.since,
            until=None if math.isinf(end) else end,
            hidden=holds.is_hidden(hold, every),
            overrides=self._overridden_mode(hold),
        )


def signature(command: Command) -> str:
    """Who, for how long and why, to follow a verb."""
    lasting = "until resumed" if command.duration is None else f"for {command.duration:g}s"
    parts = (
        f"by {command.by or 'an operator'}",
        lasting if command.op in ("pause", "set") else "",
        f"({command.reason})" if command.reason else "",
    )
    return " ".join(filter(None, parts))


def _like(hold: Hold, kind: HoldKind, value: KnobValue, **other: str | None) -> Hold:
    return structs.replace(hold, kind=kind, value=value, **other)


def _listed(some: list[Hold]) -> str:
    more = [f"and {len(some) - NAMED_HOLDS} more"] * (len(some) > NAMED_HOLDS)
    return ", ".join([*(hold.reason for hold in some[-NAMED_HOLDS:]), *more])
