"""Which rollout an agent has, by its config and by its operators, and which came before."""

from msgspec import Struct

from trimtab.core.units import DAY
from trimtab.core.wording import moment
from trimtab.processors.actions.operator import signature
from trimtab.processors.rollouts.lane import FIRST_SHARE, Ending, Lane
from trimtab.processors.rollouts.rollout import ALERT, Ramp, RolloutState
from trimtab.processors.seams.candidates import OTHERS
from trimtab.processors.seams.context import Context
from trimtab.processors.seams.processor import Refused
from trimtab.wire.commands import Command
from trimtab.wire.config.rollouts import RolloutPlan
from trimtab.wire.outputs import Split

EARLIER = 16  # promotions that can stand at once; every action carries them
NEWS = 3 * DAY  # for which a rollback is a ticket, and alerts mention a promotion
SHIFTS = ("ScoreDrift", "DisturbanceHigh", "LatencyDrift", "CostDrift", "BehaviourDrift")


class ReleasesState(Struct):
    configured: RolloutPlan | None = None  # as it was last followed
    current: RolloutState | None = None
    earlier: list[RolloutState] = []  # whose promotions still stand, oldest first

    def every(self) -> list[RolloutState]:
        return [*self.earlier, self.current] if self.current else self.earlier

    def promotions(self, with_current: bool) -> list[Split]:
        parts = (each.promoted_part() for each in (self.every() if with_current else self.earlier))
        return [part for part in parts if part]


class Releases:
    """Each method that changes anything gives the steps that it took, in words."""

    def __init__(self, context: Context, state: ReleasesState) -> None:
        self.context, self.state = context, state

    def follow_config(self) -> list[str]:
        """Only a change to the config acts, so a restart undoes no verdict and no command."""
        state, plan, current = self.state, self.context.settings.rollout, self.state.current
        if plan == state.configured:
            return []
        state.configured = plan
        if plan is None:
            gone = [each for each in state.every() if each.from_config]
            self._remove(gone)
            return [
                f"rollout {each.plan.name} is withdrawn, as the config has none" for each in gone
            ]
        if current and _candidate(current.plan) == _candidate(plan):
            current.plan, current.from_config = plan, True
            return [f"rollout {plan.name} takes its limits from the config"]
        return self._start(plan, "as the config asks", from_config=True)

    def review(self, hold: str | None, watched_since: float, urgent: bool) -> list[str]:
        assert self.state.current
        return Ramp(self.context, self.state.current).review(hold, watched_since, urgent)

    def tidy(self) -> None:
        """End what is no longer news. Baselines outlive a promotion, so alerts name it instead."""
        alerts, rollout, remark = self.context.alerts, self.state.current, None
        if rollout and rollout.ended and self.context.clock.now - rollout.ended < NEWS:
            if rollout.promoted_part():
                loss = max(lane.loss for lane in rollout.lanes.values())
                self.context.readings.promotion = (rollout.ended, loss) if loss else None
                remark = (
                    f"Rollout {rollout.plan.name} was promoted by {moment(rollout.ended)}: if "
                    "this is what it was expected to do, run `trimtab accept`."
                )
        else:
            self._close_tickets()
        alerts.remark("rollout", SHIFTS, remark)

    def check(self, command: Command) -> None:
        current, plan, settings = self.state.current, command.plan, self.context.settings
        if command.step is None:
            raise Refused("`step` must be start, promote or abort")
        if command.step != "start":
            self._lanes(command)
        elif plan is None:
            raise Refused("a rollout needs a `plan` to start")
        elif current and current.state == "ramping":
            raise Refused(f"rollout {current.plan.name} is still ramping; promote or abort it")
        elif plan.name in settings.other_arms:
            raise Refused(f"{plan.name!r} is the name of the fallback or of an experiment's arm")
        elif len(self.state.earlier) >= EARLIER:
            oldest = self.state.earlier[0].plan.name
            raise Refused(f"{EARLIER} promotions stand; put one in code and abort it, as {oldest}")

    def obey(self, command: Command) -> list[str]:
        if command.step == "start":
            assert command.plan
            return self._start(command.plan, signature(command), from_config=False)
        rollout, values = self._lanes(command)
        ending: Ending = "promoted" if command.step == "promote" else "rolled_back"
        rollout.is_settled |= command.value is None
        steps = []
        for value in values:
            rollout.lanes.setdefault(value, Lane(self.context.clock.now))
            steps.append(Ramp(self.context, rollout).end(value, ending, signature(command)))
            self.context.alerts.resolve(ALERT, rollout=rollout.plan.name, value=value)
        self.state.earlier = [each for each in self.state.earlier if each.promoted_part()]
        return steps

    def accept(self, command: Command) -> str | None:
        """An experiment's arm is told of once, so its ticket too stays closed."""
        if command.alert not in (None, ALERT) or not self.context.alerts.conditions(ALERT):
            return None
        self.context.alerts.resolve_all(ALERT)
        return f"{ALERT} is acknowledged"

    def _lanes(self, command: Command) -> tuple[RolloutState, list[str]]:
        """The rollout and the values that a command to promote or abort is for. Raises Refused."""
        named = [each for each in self.state.every() if command.name in (None, each.plan.name)]
        if not named:
            raise Refused("there is no rollout" + f" named {command.name!r}" * bool(command.name))
        rollout, value = named[-1], command.value
        if value is not None:
            if known := [each for each in rollout.lanes if each != OTHERS]:
                if value in known:
                    return rollout, [value]
                raise Refused(f"{value!r} is not one of the values so far: {', '.join(known)}")
            raise Refused(f"rollout {rollout.plan.name} has no values to decide apart")
        values = list(dict.fromkeys([*rollout.lanes, OTHERS]))
        if command.step == "promote" and rollout.state != "rolled_back":
            # A value that has failed is promoted only by name.
            failed = [v for v, lane in rollout.lanes.items() if lane.ending == "rolled_back"]
            values = [each for each in values if each not in failed] or values
        return rollout, values

    def _start(self, plan: RolloutPlan, why: str, from_config: bool) -> list[str]:
        state, now, steps = self.state, self.context.clock.now, []
        if last := state.current:
            making_way = f"to make way for {plan.name}"
            for value, lane in last.lanes.items():
                if lane.ending is None:
                    steps.append(Ramp(self.context, last).end(value, "rolled_back", making_way))
            state.earlier = _still_standing(state.every())
        if len(state.earlier) > EARLIER:
            steps.append(f"rollout {state.earlier.pop(0).plan.name} is withdrawn for lack of room")
        self._close_tickets()
        state.current = RolloutState(plan, now, from_config, {} if plan.by else {OTHERS: Lane(now)})
        return [*steps, f"rollout {plan.name} started on {FIRST_SHARE:.0%} of conversations {why}"]

    def _remove(self, gone: list[RolloutState]) -> None:
        state = self.state
        state.earlier = [each for each in state.earlier if each not in gone]
        if state.current in gone:
            self._close_tickets()
            state.current = state.earlier.pop() if state.earlier else None

    def _close_tickets(self) -> None:
        for ticket in self.context.alerts.conditions(ALERT):
            if "rollout" in ticket.labels:
                self.context.alerts.resolve(ALERT, **ticket.labels)


def _candidate(plan: RolloutPlan) -> tuple[object, ...]:
    """What evidence is about. Limits can change without making it void."""
    return plan.name, plan.knobs, plan.by


def _still_standing(rollouts: list[RolloutState]) -> list[RolloutState]:
    """Those with a promotion that later ones have not wholly replaced."""
    standing: list[RolloutState] = []
    replaced: set[str] = set()
    for rollout in reversed(rollouts):
        if rollout.promoted_part() and not rollout.plan.knobs.keys() <= replaced:
            standing.insert(0, rollout)
            if all(share == 1 for share in rollout.shares().values()):
                replaced.update(rollout.plan.knobs)
    return standing
