"""`OutcomeGap`: real outcomes fall while scores hold, as when an agent learns to please a judge."""

import math

from msgspec import Struct, field

from trimtab.core.wording import moment
from trimtab.processors.drift.explain import version_changes
from trimtab.processors.drift.segments import Tally
from trimtab.processors.monitor import Examples, Incident, Monitor, evidence, summarise
from trimtab.processors.seams.admitted import Scored
from trimtab.processors.seams.processor import Processor
from trimtab.processors.seams.readings import judge_offset
from trimtab.processors.signals.section import section
from trimtab.wire.commands import Command
from trimtab.wire.events import Outcome
from trimtab.wire.reports import Report

FEWEST_SCORES = 20  # since outcomes were seen to fall; also the number between checks
HOLDING = 0.03  # scores hold if they fall by less than this,
HOLDING_SHARE = 0.2  # or by less than this share of the fall in outcomes


class OutcomesState(Struct):
    monitor: Monitor | None = None
    examples: Examples = field(default_factory=Examples)
    scores: Tally = field(default_factory=Tally)  # less their baselines, while outcomes are down
    check_at: int = FEWEST_SCORES


class Outcomes(Processor[OutcomesState]):
    key = "outcomes"
    State = OutcomesState
    accepts = ("OutcomeGap",)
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
        if monitor.observe(ts, float(outcome.success)) and monitor.incident is None:
            self._end()

    def on_score(self, score: Scored, ts: float) -> None:
        state = self.state
        if state.monitor is None or (incident := state.monitor.incident) is None:
            return
        readings = self.context.readings
        usual = readings.baseline_means.get(score.metric, {}).get(score.judge)
        if usual is not None and score.part is None and ts >= incident.onset:
            change = score.value - judge_offset(readings, score.metric, score.judge) - usual
            state.scores += Tally(1.0, change, change**2)
            if state.scores.n >= state.check_at:
                state.check_at += max(FEWEST_SCORES, int(state.scores.n) // 10)
                self._check(state.monitor, incident)

    def command(self, command: Command) -> str | None:
        if command.op != "accept" or command.alert not in (None, "OutcomeGap"):
            return None
        monitor = self.state.monitor
        if command.judge or command.metric or not (monitor and monitor.accept()):
            return None
        self._end()
        return "the rate of success is the new baseline"

    def report(self, report: Report) -> None:
        if self.state.monitor is not None:
            section(report).outcomes = summarise(self.state.monitor)

    def _end(self) -> None:
        self.state.scores, self.state.check_at = Tally(), FEWEST_SCORES
        self.context.alerts.resolve("OutcomeGap")

    def _check(self, monitor: Monitor, incident: Incident) -> None:
        scores, alerts = self.state.scores, self.context.alerts
        line = -max(HOLDING, HOLDING_SHARE * abs(incident.shift()))
        margin = 2 * math.sqrt(scores.variance / scores.n)
        if scores.mean + margin < line:
            alerts.resolve("OutcomeGap")  # the judge sees it too, so it is ScoreDrift's
        elif scores.mean - margin > line or alerts.holds("OutcomeGap"):
            found = evidence(monitor) | {
                "score_shift": round(scores.mean, 4),
                "scores": round(scores.n),
                "version_changes": version_changes(incident.onset, self.context.versions),
                "traces": self.state.examples.of(incident),
            }
            summary = (
                f"{self.context.agent} has succeeded in {found['current_mean']:.0%} of "
                f"{found['current_n']} tasks since {moment(incident.onset)}, against a usual "
                f"{found['baseline_mean']:.0%}, while its scores held ({scores.mean:+.2f}): read "
                "the failed traces for what the judge misses."
            )
            alerts.fire("OutcomeGap", summary, found)
