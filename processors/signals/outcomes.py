"""`OutcomeGap`: real outcomes fall, and no judge's scores fall with them to raise the alarm."""

import math

from msgspec import Struct, field

from trimtab.core.units import DAY, HOUR
from trimtab.core.wording import moment
from trimtab.processors.drift.explain import deepening, version_changes
from trimtab.processors.drift.segments import SegmentTally
from trimtab.processors.monitor import Examples, Incident, Monitor, evidence, summarise
from trimtab.processors.seams.admitted import Scored
from trimtab.processors.seams.processor import Processor
from trimtab.processors.seams.readings import judge_offset
from trimtab.processors.signals.section import section
from trimtab.wire.commands import Command
from trimtab.wire.events import Outcome
from trimtab.wire.outputs import Severity
from trimtab.wire.reports import Report

FEWEST_SCORES = 20  # since outcomes were seen to fall; also the number between checks
HOLDING = 0.03  # scores hold if they fall by less than this,
HOLDING_SHARE = 0.2  # or by less than this share of the fall in outcomes
# How long a judge is given to explain a fall: if it has sent nothing since, and if too little.
SILENT_PATIENCE, PATIENCE = HOUR, DAY
COLLAPSE = 0.25  # share of the usual successes whose loss is worth a page
REFRESH = 20  # outcomes between refreshes of the evidence, at the least


class OutcomesState(Struct):
    monitor: Monitor | None = None
    examples: Examples = field(default_factory=Examples)
    scores: SegmentTally = field(
        default_factory=SegmentTally
    )  # less their baselines, while outcomes are down
    check_at: int = FEWEST_SCORES
    fell_at: float | None = None  # when the fall was seen
    refresh_in: int = 0  # outcomes
    urgent: bool = False


class Outcomes(Processor[OutcomesState]):
    key = "outcomes"
    State = OutcomesState
    accepts = ("OutcomeGap",)
    selectors = ()
    reads = ("baseline_means", "judge_offsets")

    def on_outcome(self, outcome: Outcome, ts: float) -> None:
        if outcome.success is None:
            return
        state = self.state
        monitor = state.monitor = state.monitor or Monitor(watch="fall")
        if not outcome.success:
            monitor.days = self.settings.baseline_days
            if outcome.trace is not None:
                state.examples.add(outcome.trace, ts, 0.0)
        state.refresh_in -= 1
        changed = monitor.observe(ts, float(outcome.success))
        if changed or (monitor.incident and state.refresh_in <= 0):
            self._update(monitor)

    def on_score(self, score: Scored, ts: float) -> None:
        state = self.state
        if state.monitor is None or (incident := state.monitor.incident) is None:
            return
        readings = self.context.readings
        usual = readings.baseline_means.get(score.metric, {}).get(score.judge)
        if usual is not None and score.part is None and ts >= incident.onset:
            change = score.value - judge_offset(readings, score.metric, score.judge) - usual
            state.scores += SegmentTally(1.0, change, change**2)
            if state.scores.n >= state.check_at:
                state.check_at += max(FEWEST_SCORES, int(state.scores.n) // 10)
                self._update(state.monitor)

    def tick(self) -> None:
        if (monitor := self.state.monitor) is None:
            return
        waiting = monitor.incident and self.state.scores.n < FEWEST_SCORES
        if monitor.settle() or (waiting and not self.context.alerts.holds("OutcomeGap")):
            self._update(monitor)

    def command(self, command: Command) -> str | None:
        if command.op != "accept" or command.alert not in (None, "OutcomeGap"):
            return None
        monitor = self.state.monitor
        if not (monitor and monitor.accept()):
            return None
        self._update(monitor)
        return "the rate of success is the new baseline"

    def report(self, report: Report) -> None:
        if self.state.monitor is not None:
            section(report).outcomes = summarise(self.state.monitor)

    def _update(self, monitor: Monitor) -> None:
        state, alerts, incident = self.state, self.context.alerts, monitor.incident
        if incident is None:
            state.scores, state.check_at = SegmentTally(), FEWEST_SCORES
            state.fell_at, state.urgent = None, False
            alerts.resolve("OutcomeGap")
            return
        now, scores, holds = self.context.clock.now, state.scores, alerts.holds("OutcomeGap")
        state.fell_at = state.fell_at or now
        state.refresh_in = max(REFRESH, incident.shifted.n // 10)
        if scores.n < FEWEST_SCORES:
            patience = PATIENCE if scores.n else SILENT_PATIENCE
            unjudged = not self.context.readings.baseline_means or now - state.fell_at > patience
            if holds or unjudged:
                self._fire(monitor, incident, judged=False)
            return
        line = -max(HOLDING, HOLDING_SHARE * abs(incident.shift()))
        margin = 2 * math.sqrt(scores.variance / scores.n)
        if scores.mean + margin < line:
            alerts.resolve("OutcomeGap")  # the judge sees it too, so it is ScoreDrift's
        elif holds or scores.mean - margin > line:
            self._fire(monitor, incident, judged=True)

    def _fire(self, monitor: Monitor, incident: Incident, judged: bool) -> None:
        state, context = self.state, self.context
        if incident.calm.n >= REFRESH and context.alerts.holds("OutcomeGap"):
            return  # it may be recovering, and these would not be its own failures
        found = evidence(monitor) | deepening(monitor)
        found |= {
            "score_shift": round(state.scores.mean, 4) if judged else None,
            "scores": round(state.scores.n),
            "version_changes": version_changes(incident.onset, context.versions),
            "traces": state.examples.of(incident),
        }
        usual, deepened = found["baseline_mean"], found.get("deepened")
        lowest = deepened["mean"] if deepened else found["current_mean"]
        state.urgent |= bool(deepened or not judged) and lowest < (1 - COLLAPSE) * usual
        summary = (
            f"{context.agent} has succeeded in {found['current_mean']:.0%} of "
            f"{found['current_n']} tasks since {moment(incident.onset)}, "
        )
        if deepened:
            summary += f"and in {deepened['mean']:.0%} since {moment(deepened['since'])}, "
        summary += f"against a usual {usual:.0%}, " + (
            f"while its scores held ({state.scores.mean:+.2f}): read the failed traces for what "
            "the judge misses."
            if judged
            else "and there are too few scores to say why: read the failed traces."
        )
        severity: Severity | None = "page" if state.urgent else None
        context.alerts.fire("OutcomeGap", summary, found, severity=severity, depth=incident.depth)
