"""Runs an agent's rollout and its fallback, which share the action's one `rollout` field."""

from collections.abc import Mapping

from msgspec import Struct, field

from trimtab.core.arms import STEERED, rollout_point
from trimtab.core.units import DAY, HOUR
from trimtab.processors.actions.operator import signature
from trimtab.processors.actions.proposer import Proposer
from trimtab.processors.rollouts.comparison import Comparison, Sample
from trimtab.processors.rollouts.fallback import Fallback, FallbackState
from trimtab.processors.rollouts.releases import Releases, ReleasesState
from trimtab.processors.rollouts.rollout import ALERT
from trimtab.processors.seams.admitted import Scored, Work
from trimtab.processors.seams.candidates import Apart
from trimtab.processors.seams.processor import Handler, Refused
from trimtab.processors.seams.readings import judge_offset
from trimtab.wire.commands import Command
from trimtab.wire.outputs import Rollout
from trimtab.wire.reports import Report

LAST_TURN = HOUR  # after a candidate is withdrawn, for which a turn under it may still be running
LAST_SCORE = 7 * DAY  # and for which its scores may still come
WITHDRAWN = 16  # candidates that are remembered for that


class RolloutsState(Struct):
    first_tick: float | None = None
    releases: ReleasesState = field(default_factory=ReleasesState)
    fallback: FallbackState = field(default_factory=FallbackState)
    proposed: Rollout | None = None
    hold: str | None = None
    withdrawn: dict[str, float] = {}  # names, and when each last had a share on trial


class Rollouts(Proposer[RolloutsState]):
    key = "rollouts"
    State = RolloutsState
    writes = ("candidates", "promotion")
    reads = ("drifting_judges", "judge_offsets")
    hears_candidates = True
    accepts = (ALERT,)
    selectors = ()

    def handler(self, kind: str) -> Handler | None:
        return super().handler(kind) if self.context.readings.candidates else None

    def on_work(self, work: Work, ts: float) -> None:
        context, turn, wire = self.context, work.turn, self.state.proposed
        if wire is None or (turn is None and work.arm is None):
            return
        if turn and (rollout := self.state.releases.current) and ts >= rollout.since:
            rollout.count_turn(work, context)
        action = context.arbiter.state.action
        in_arms = (
            sum(arm.share for arm in action.arms.values()) if action and not action.shadow else 0
        )
        conversation, trace = (turn.conversation, turn.trace) if turn else (None, None)
        for name, comparison in self._comparisons(work.arm, work.attributes):
            comparison.add_work(
                work, self._sample(name, work.arm, conversation, trace, ts), in_arms
            )
            if turn and turn.error is not None:
                context.wake_at(context.clock.now)

    def on_score(self, score: Scored, ts: float) -> None:
        context, rollout = self.context, self.state.releases.current
        if score.part is not None or score.judge in context.readings.drifting_judges:
            return
        if score.arm is None and not score.joined:
            if rollout and ts >= rollout.since:
                rollout.unplaced += 1
            return
        value = score.value - judge_offset(context.readings, score.metric, score.judge)
        ran = ts if score.turn_ts is None else score.turn_ts
        for name, comparison in self._comparisons(score.arm, score.attributes):
            sample = self._sample(name, score.arm, score.conversation, score.trace, ran)
            if not comparison.add_score(score, value, sample, context.room):
                context.counts.overflow += 1

    def tick(self) -> None:
        state, settings = self.state, self.settings
        if state.first_tick is None:
            state.first_tick = self.context.clock.now
        in_use = settings.rollout or settings.fallback or state.releases.configured
        if in_use or state.fallback.spare or state.proposed or self.context.readings.candidates:
            self._review(self._releases.follow_config())

    def check(self, command: Command) -> None:
        if command.op != "rollout":
            return
        if not self._is_for_fallback(command):
            self._releases.check(command)
        elif command.step != "abort":
            raise Refused("only a page starts a fallback; `trimtab set` can force its knobs")
        elif self.state.fallback.state == "standby":
            raise Refused("the fallback is on standby")

    def command(self, command: Command) -> str | None:
        if command.op == "accept":
            return self._releases.accept(command)
        if command.op != "rollout":
            return None
        if self._is_for_fallback(command):
            steps = [Fallback(self.context, self.state.fallback).abort(signature(command))]
        else:
            steps = self._releases.obey(command)
        self._publish(steps)
        return "; ".join(steps)

    def report(self, report: Report) -> None:
        state = self.state
        if rollout := state.releases.current:
            report.rollout = rollout.report(self.context.clock.now)
            report.rollout.hold = state.hold if rollout.state == "ramping" else None
        report.promoted = {each.plan.name: dict(each.plan.knobs) for each in state.releases.earlier}
        if self.settings.fallback:
            report.fallback = state.fallback.report(self.settings.fallback)

    @property
    def _releases(self) -> Releases:
        return Releases(self.context, self.state.releases)

    def _is_for_fallback(self, command: Command) -> bool:
        spare = self.settings.fallback
        if command.step == "start" or spare is None:
            return False
        if command.name is None:  # whichever is in force
            return self.state.fallback.state != "standby"
        return command.name == spare.name

    def _comparisons(
        self, arm: str | None, attributes: dict[str, str] | None
    ) -> list[tuple[str, Comparison]]:
        """Those that a turn of this arm may belong to. Its time then says to which it does."""
        state, found = self.state, []
        if self.context.arbiter.overridden_knobs():
            self._mark_stages()  # the next tick would be too late for this turn
        if (spare := state.fallback.spare) and arm in (None, STEERED, spare.name):
            found.append((spare.name, state.fallback.comparison))
        if (rollout := state.releases.current) and arm in (None, STEERED, rollout.plan.name):
            lane = rollout.lane_of(arm, attributes, self.context)
            if lane and lane.ending is None:
                found.append((rollout.plan.name, lane.comparison))
        return found

    def _sample(
        self, name: str, arm: str | None, conversation: str | None, trace: str | None, ts: float
    ) -> Sample:
        key = conversation or trace
        point = rollout_point(self.context.agent, name, key or repr(ts))
        return Sample(arm == name, point, key is not None, ts, trace)

    def _review(self, steps: list[str]) -> None:
        context, state, spare = self.context, self.state, self.settings.fallback
        if spare or state.fallback.spare:
            hold = context.arbiter.pause() or (self._overridden(spare.knobs) if spare else None)
            if step := Fallback(context, state.fallback).review(hold):
                steps.append(step)
        if (rollout := state.releases.current) and rollout.state == "ramping":
            hold = self._hold(rollout.plan.knobs)
            changed, state.hold = hold != state.hold, hold
            if changed:
                words = f"is held: {hold}" if hold else "is no longer held"
                steps.append(f"rollout {rollout.plan.name} {words}")
            steps += self._releases.review(hold, state.first_tick or 0.0, urgent=bool(steps))
        self._releases.tidy()
        self._publish(steps)

    def _hold(self, knobs: Mapping[str, object]) -> str | None:
        """Why the rollout may not grow."""
        if self.state.fallback.state != "standby":
            return "the fallback has the traffic"
        if drifting := self.context.readings.drifting_judges:
            return f"judge {drifting[0]} has drifted"
        return self._overridden(knobs) or self.context.arbiter.ramp_hold()

    def _overridden(self, knobs: Mapping[str, object]) -> str | None:
        overridden = self.context.arbiter.overridden_knobs()
        return next((f"an operator has set {name}" for name in knobs if name in overridden), None)

    def _publish(self, steps: list[str]) -> None:
        state, releases = self.state, self.state.releases
        wire = state.fallback.on_wire(releases.promotions(with_current=True))
        if wire is None and releases.current:
            wire = releases.current.on_wire(releases.promotions(with_current=False))
        if steps or wire != state.proposed:
            if state.proposed and (wire is None or wire.name != state.proposed.name):
                self._note_withdrawn(state.proposed.name)
            state.proposed = wire
            reason = "; ".join(steps) or f"rollout {wire and wire.name} has met a new value"
            self.context.arbiter.propose_rollout(wire, reason)
        self._mark_stages()
        self._set_apart()

    def _mark_stages(self) -> None:
        """Tell each comparison the share that it really has now."""
        state, now = self.state, self.context.clock.now
        fallback, rollout = state.fallback, state.releases.current
        if is_away := fallback.state != "standby":
            assert fallback.spare
            share = 0.0 if self._overridden(fallback.spare.knobs) else fallback.share
            fallback.comparison.split(share, now)
        if rollout:
            is_blind = is_away or self._overridden(rollout.plan.knobs)
            for lane in rollout.lanes.values():
                if lane.ending is None:
                    lane.comparison.split(0.0 if is_blind else lane.share, now)

    def _note_withdrawn(self, name: str) -> None:
        withdrawn = self.state.withdrawn
        withdrawn.pop(name, None)
        withdrawn[name] = self.context.clock.now
        if len(withdrawn) > WITHDRAWN:
            del withdrawn[next(iter(withdrawn))]

    def _set_apart(self) -> None:
        """Tell the engine whose turns to keep from the other processors."""
        state, now = self.state, self.context.clock.now
        state.withdrawn = {k: ts for k, ts in state.withdrawn.items() if now - ts < LAST_SCORE}
        arms = self.settings.control.arms if self.settings.control else {}  # a name may be reused
        apart = {
            k: Apart(now - ts < LAST_TURN) for k, ts in state.withdrawn.items() if k not in arms
        }
        for each in state.releases.every():
            promoted = {value: share == 1 for value, share in each.shares().items()}
            is_on = each is state.releases.current and each.state == "ramping"
            is_running = is_on or now - (each.ended or 0.0) < LAST_TURN
            apart[each.plan.name] = Apart(is_running, each.plan.by, promoted)
        if state.fallback.spare and state.fallback.state != "standby":
            apart[state.fallback.spare.name] = Apart(True)
        for one in apart.values():  # with no turn to wait for, a call must not wait
            one.is_running &= self.context.counts.turns > 0
        if apart != self.context.readings.candidates:
            self.context.readings.candidates = apart
