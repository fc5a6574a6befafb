"""One rollout, from its first share to its promotion or its rollback."""

from typing import Literal

from msgspec import Struct, to_builtins

from trimtab.alerts.lifecycle import EASED
from trimtab.core.units import DAY
from trimtab.processors.rollouts.comparison import FAILURES, QUALITY, TURNS
from trimtab.processors.rollouts.findings import describe, measures
from trimtab.processors.rollouts.lane import FIRST_SHARE, RAMP, Demands, Ending, Lane, Wait
from trimtab.processors.rollouts.tally import Gap
from trimtab.processors.seams.admitted import Work
from trimtab.processors.seams.candidates import OTHERS
from trimtab.processors.seams.context import Context
from trimtab.wire.config.rollouts import RolloutPlan
from trimtab.wire.outputs import Rollout, Split
from trimtab.wire.reports.rollouts import RolloutReport, Standing

ALERT = "RolloutFailed"
VALUES = 32  # of `by`, that are decided apart; the rest are decided together
JUDGE_PATIENCE = DAY  # for which an agent is watched before it is taken to have no judge


class RolloutState(Struct):
    plan: RolloutPlan
    since: float
    from_config: bool
    lanes: dict[str, Lane] = {}  # by value of `by`
    ended: float | None = None  # when the latest lane did
    is_settled: bool = False  # by an operator, for values that have not been seen too
    unplaced: int = 0  # scores whose turn, and so whose arm, was not known

    @property
    def state(self) -> Literal["ramping", "promoted", "rolled_back"]:
        endings = {lane.ending for lane in self.lanes.values()}
        if not endings or None in endings:
            return "ramping"
        return "promoted" if "promoted" in endings else "rolled_back"

    def shares(self) -> dict[str, float]:
        """By lane. Values that have not been seen yet have the share of OTHERS."""
        unseen = FIRST_SHARE if self.state == "ramping" else 0.0
        return {OTHERS: unseen} | {value: lane.share for value, lane in self.lanes.items()}

    def on_wire(self, beneath: list[Split]) -> Rollout:
        plan, shares = self.plan, self.shares()
        return Rollout(
            name=plan.name,
            knobs=dict(plan.knobs),
            state=self.state,
            share=shares.pop(OTHERS),
            by=plan.by,
            shares=shares,
            beneath=beneath,
        )

    def promoted_part(self) -> Split | None:
        plan, shares = self.plan, {k: float(v == 1) for k, v in self.shares().items()}
        if not any(shares.values()):
            return None
        share = shares.pop(OTHERS)
        return Split(name=plan.name, knobs=dict(plan.knobs), share=share, by=plan.by, shares=shares)

    def lane_of(
        self, arm: str | None, attributes: dict[str, str] | None, context: Context
    ) -> Lane | None:
        """Opens one for a new value, unless the rollout has ended for good."""
        value, lanes = self._value(attributes), self.lanes
        if value not in lanes and (self.is_settled or len(lanes) >= VALUES):
            value = OTHERS
        # An older client sends no attributes, and its turns alone could never be decided on.
        is_wanted = value != OTHERS or arm == self.plan.name
        if value not in lanes and is_wanted and self.state != "rolled_back":
            lanes[value] = Lane(context.clock.now)
            context.wake_at(context.clock.now)
        return lanes.get(value)

    def count_turn(self, work: Work, context: Context) -> None:
        if (lane := self.lane_of(work.arm, work.attributes, context)) is None:
            return
        lane.turns += lane.ending == "promoted" or work.arm == self.plan.name
        if lane.ending is None and self._value(work.attributes) not in self.lanes:
            context.counts.overflow += 1
            context.room.blame(f"more values of {self.plan.by} than the {VALUES} of a rollout")

    def _value(self, attributes: dict[str, str] | None) -> str:
        return attributes.get(self.plan.by, OTHERS) if self.plan.by and attributes else OTHERS

    def report(self, now: float) -> RolloutReport:
        def standing(lane: Lane) -> Standing:
            eta = None if lane.expected is None else max(lane.expected - now, 0.0)
            state = lane.ending or "ramping"
            return Standing(state, lane.share, lane.reason, eta, dict(lane.measures), lane.saved)

        plan, lanes = self.plan, {value: standing(lane) for value, lane in self.lanes.items()}
        saved = [each.saved for each in lanes.values() if each.saved is not None]
        return RolloutReport(
            name=plan.name,
            knobs=dict(plan.knobs),
            state=self.state,
            since=self.since,
            margin=plan.margin,
            by=plan.by,
            overall=lanes.pop(OTHERS, None),
            values=lanes,
            saved=sum(saved) if saved else None,
        )


class Ramp:
    """Takes a rollout's decisions. Each method gives the steps that it took, in words."""

    def __init__(self, context: Context, rollout: RolloutState) -> None:
        self.context, self.rollout = context, rollout

    def review(self, hold: str | None, watched_since: float, urgent: bool) -> list[str]:
        """`hold` stops it from growing, but never from being rolled back."""
        context, steps = self.context, []
        for value, lane in self.rollout.lanes.items():
            if lane.ending is None and (lane.comparison.has_news(context.clock.now) or urgent):
                steps.append(self._review(value, lane, hold, watched_since))
        return [step for step in steps if step]

    def end(self, value: str, ending: Ending, why: str) -> str:
        self.rollout.lanes[value].end(ending, why)
        self.rollout.ended = self.context.clock.now
        return f"{self._title(value)} {ending.replace('_', ' ')} {why}"

    def _review(self, value: str, lane: Lane, hold: str | None, watched_since: float) -> str | None:
        now, demands = self.context.clock.now, self._demands()
        gaps = lane.comparison.gaps(self.context.settings, demands.ratios)
        lane.measures = measures(gaps, demands.margin, demands.ratios)
        if harm := lane.harm(gaps, demands):
            return self._roll_back(value, lane, *harm)
        is_last = lane.step == len(RAMP) - 1
        wait = Wait(f"the end of a hold: {hold}") if hold else lane.wait(gaps, demands, now)
        if wait is None and is_last:
            wait = self._last_doubt(gaps, demands, now - watched_since)
        if wait is not None:
            lane.reason = f"waiting for {wait.what}"
            lane.expected = None if wait.seconds is None else now + wait.seconds
            if self.rollout.unplaced:
                lane.reason += f" ({self.rollout.unplaced} scores had no turn or `arm` to go by)"
            return None
        found = ", ".join(describe(name, gaps[name]) for name in demands.needed)
        if is_last:
            return self.end(value, "promoted", f"as it is surely within its limits: {found}")
        lane.step += 1
        lane.reason, lane.expected = "waiting for turns at its new share", None
        return f"{self._title(value)} goes to {lane.share:.0%}, as {found}"

    def _demands(self) -> Demands:
        plan, counts = self.rollout.plan, self.context.counts
        limits = {"latency": plan.latency_ratio, "cost": plan.cost_ratio}
        ratios = {name: ratio for name, ratio in limits.items() if ratio is not None}
        is_judged = counts.scores > counts.anchors or bool(self.context.settings.quality)
        needed = [QUALITY] * is_judged + [TURNS] * (counts.turns > 0 or not is_judged)
        return Demands(plan.margin, ratios, [*needed, *ratios])

    def _last_doubt(self, gaps: dict[str, Gap], demands: Demands, watched: float) -> Wait | None:
        if QUALITY not in demands.needed and watched < JUDGE_PATIENCE:
            return Wait("a judge that may only be late", JUDGE_PATIENCE - watched)
        is_cure = any(name in FAILURES and gap.gain > gap.doubt for name, gap in gaps.items())
        failing = self.context.alerts.conditions("ErrorRateHigh")
        if any(EASED not in each.evidence for each in failing) and not is_cure:
            return Wait("ErrorRateHigh to end, since two failing settings look alike")
        return None

    def _roll_back(self, value: str, lane: Lane, measure: str, words: str) -> str:
        context, plan = self.context, self.rollout.plan
        after = f" after {lane.turns} turns" if lane.turns else ""
        context.alerts.fire(
            ALERT,
            f"{context.agent}'s {self._title(value)} was rolled back{after}, "
            f"as {words}: read the example traces.",
            {
                "measure": f"failed_{measure}" if measure in FAILURES else measure,
                "knobs": dict(plan.knobs),
                "share": lane.share,
                "turns": lane.turns,
                "measures": to_builtins(lane.measures),
                "traces": lane.comparison.traces(failures=measure in FAILURES),
            }
            | ({"where": {plan.by: value}} if value != OTHERS else {}),
            rollout=plan.name,
            value=value,
        )
        return self.end(value, "rolled_back", f"as {words}")

    def _title(self, value: str) -> str:
        plan = self.rollout.plan
        if plan.by is None:
            return f"rollout {plan.name}"
        part = f"other values of {plan.by}" if value == OTHERS else f"{plan.by}={value}"
        return f"rollout {plan.name} for {part}"
