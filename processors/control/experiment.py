"""What control has bought: the steered arm against each other arm, since the experiment began."""

import math
from zlib import crc32

from msgspec import Struct, to_builtins

from trimtab.core.arms import STEERED
from trimtab.core.sequential import MIN_UNITS, Estimate, difference, mean_of
from trimtab.core.units import DAY
from trimtab.processors.seams.admitted import Scored
from trimtab.processors.seams.context import Context
from trimtab.processors.seams.processor import EXAMPLES
from trimtab.wire.config.control import Control
from trimtab.wire.events import Turn
from trimtab.wire.reports.control import ArmReport, Effect

# Turns of one conversation move together. Hashing conversations into a fixed number of clusters
# keeps the intervals honest about that, in memory that does not grow.
CLUSTERS = 128
FULL_CYCLE = 7  # days
MEASURES = ("cost", "latency", "effort", "failures")
ALERT = "RolloutFailed"
HARMFUL = 0.05  # in quality, or in the share of turns that fail: an arm surely worse by this much
REVIEW_GROWTH = 1.05  # in the number of values, at which the arms are compared again


class Clustered(Struct, array_like=True):
    counts: list[int]
    sums: list[float]

    def estimate(self) -> Estimate:
        """The boundary widens with every value, since each is another chance to look."""
        estimate = mean_of(list(zip(self.counts, self.sums, strict=True)))
        enough = estimate.units >= MIN_UNITS
        return estimate._replace(units=sum(self.counts)) if enough else estimate


class ExperimentState(Struct):
    arms: str = ""  # the config that the tallies belong to
    began: float | None = None
    turns: dict[str, dict[str, Clustered]] = {}  # by arm, then measure
    scores: dict[str, dict[str, Clustered]] = {}  # by arm, then metric
    clusters: dict[str, int] = {}  # by trace, for scores that do not know their conversation
    worst: dict[str, list[tuple[float, str]]] = {}  # by arm: its lowest values, with their traces
    values: int = 0
    review_at: float = 0.0  # of those
    harmful: list[str] = []  # arms that have had their ticket


class Experiment:
    def __init__(self, state: ExperimentState, control: Control, cap: int) -> None:
        self.state, self.control, self.cap = state, control, cap

    def add_turn(self, turn: Turn, cost: float | None, ts: float) -> None:
        state = self.state
        if turn.arm is None or not self._compares(turn.arm):
            return
        cluster = _cluster(turn.conversation or turn.trace or turn.id or str(ts))
        if turn.trace is not None and turn.conversation is not None:
            state.clusters[turn.trace] = cluster
            if len(state.clusters) > self.cap:
                del state.clusters[next(iter(state.clusters))]
        effort = self.control.start if turn.effort is None else turn.effort
        values = (cost, turn.latency, effort, None if turn.cancelled else float(bool(turn.error)))
        if turn.error is not None:
            self._note_example(turn.arm, turn.trace, 0.0)
        for measure, value in zip(MEASURES, values, strict=True):
            if value is not None:
                self._add(state.turns.setdefault(turn.arm, {}), measure, cluster, value, ts)

    def add_score(self, score: Scored, ts: float) -> None:
        state = self.state
        if score.arm is None or not self._compares(score.arm):
            return
        cluster = None if score.conversation else state.clusters.get(score.trace or "")
        if cluster is None:
            cluster = _cluster(score.conversation or score.trace or str(ts))
        self._add(state.scores.setdefault(score.arm, {}), score.metric, cluster, score.value, ts)
        self._note_example(score.arm, score.trace, score.value)

    def review(self, context: Context) -> None:
        """Raise a ticket for an arm that is surely harmful. Its share is for the config to end."""
        state = self.state
        if state.values <= state.review_at:
            return
        state.review_at = state.values * REVIEW_GROWTH
        for name, arm in self.report(context.settings.metric_weights, context.clock.now).items():
            holds = context.alerts.holds(ALERT, arm=name)
            measure = _harm(arm.effects, 0.0 if holds else HARMFUL)
            if measure is None:
                context.alerts.resolve(ALERT, arm=name)
            elif holds or name not in state.harmful:
                state.harmful = list(dict.fromkeys([*state.harmful, name]))
                effect = arm.effects[measure]
                context.alerts.fire(
                    ALERT,
                    f"{context.agent}'s arm {name} is surely worse in {measure}, at "
                    f"{effect.other:.2f} against the steered {effect.steered:.2f}, and has "
                    f"{arm.share:.0%} of conversations: take it out of `control.arms`.",
                    {
                        "measure": measure,
                        "share": arm.share,
                        "effects": to_builtins(arm.effects),
                        "traces": [trace for _, trace in state.worst.get(name, [])],
                    },
                    arm=name,
                )

    def report(self, weights: dict[str, float], now: float) -> dict[str, ArmReport]:
        began = self.state.began
        days = 0.0 if began is None else (now - began) / DAY
        warning = "less than a full week is covered" if days < FULL_CYCLE else None
        steered, reports = self._estimates(STEERED, weights), {}
        for name, arm in self.control.arms.items():
            other = self._estimates(name, weights)
            effects = {key: _effect(steered[key], other[key]) for key in steered if key in other}
            reports[name] = ArmReport(share=arm.share, days=days, effects=effects, warning=warning)
        return reports

    def _note_example(self, arm: str, trace: str | None, value: float) -> None:
        if trace is not None and arm != STEERED:
            worst = self.state.worst
            worst[arm] = sorted({*worst.get(arm, ()), (value, trace)})[:EXAMPLES]

    def _compares(self, arm: str) -> bool:
        return arm == STEERED or arm in self.control.arms

    def _add(
        self, tallies: dict[str, Clustered], name: str, cluster: int, value: float, ts: float
    ) -> None:
        self.state.values += 1
        if self.state.began is None:
            self.state.began = ts
        if name not in tallies:
            tallies[name] = Clustered([0] * CLUSTERS, [0.0] * CLUSTERS)
        tallies[name].counts[cluster] += 1
        tallies[name].sums[cluster] += value

    def _estimates(self, arm: str, weights: dict[str, float]) -> dict[str, Estimate]:
        estimates, scores = {}, self.state.scores.get(arm, {})
        if all(metric in scores for metric in weights):
            parts = [(weight, scores[metric].estimate()) for metric, weight in weights.items()]
            estimates["quality"] = Estimate(
                sum(weight * part.value for weight, part in parts),
                # Metrics of one turn move together, so their errors are added in full.
                sum(weight * math.sqrt(part.variance) for weight, part in parts) ** 2,
                min(part.units for _, part in parts),
            )
        turns = self.state.turns.get(arm, {})
        return estimates | {measure: tally.estimate() for measure, tally in turns.items()}


def close_tickets(context: Context) -> None:
    """For when the arms have changed, and what was found of them no longer applies."""
    for ticket in context.alerts.conditions(ALERT):
        if "arm" in ticket.labels:
            context.alerts.resolve(ALERT, **ticket.labels)


def _harm(effects: dict[str, Effect], margin: float) -> str | None:
    """The measure in which an arm is surely worse than the steered one by over `margin`."""
    quality, failures = effects.get("quality"), effects.get("failures")
    if failures and failures.high is not None and failures.high < -margin:
        return "failures"
    return "quality" if quality and quality.low is not None and quality.low > margin else None


def _cluster(conversation: str) -> int:
    return crc32(conversation.encode()) % CLUSTERS


def _effect(steered: Estimate, other: Estimate) -> Effect:
    effect = Effect(steered=steered.value, other=other.value)
    if gap := difference(steered, other):
        effect.low, effect.high = gap.low, gap.high
    return effect
