"""What judges say and how late, and `FeedbackStale`."""

from msgspec import Struct, field

from trimtab.core.units import DAY
from trimtab.core.wording import duration
from trimtab.processors.feedback.tallies import BadRun, Sums, ratio, section
from trimtab.processors.seams.admitted import Scored
from trimtab.processors.seams.processor import Processor
from trimtab.processors.seams.room import JUDGES
from trimtab.wire.reports import Report
from trimtab.wire.reports.feedback import EvaluationReport

ALERT = "FeedbackStale"
HISTORY = 7 * DAY  # seconds; an older score is a backfill, not a judge's backlog


class Scores(Sums, gc=False):
    value: float = 0.0
    lateness: float = 0.0
    stale: float = 0.0
    stale_value: float = 0.0
    confident: float = 0.0
    confidence: float = 0.0


class JudgeSpell(BadRun):
    scores: int = 0
    version: str | None = None  # of the latest stale score
    lateness: float = 0.0


class EvaluationState(Struct):
    scores: Scores = field(default_factory=Scores)
    # Only judges with a stale score of late: a prompt judge must not dilute another's backlog.
    spells: dict[str, JudgeSpell] = {}


class Staleness(Processor[EvaluationState]):
    key = "evaluation"
    State = EvaluationState
    reads = ("version",)

    def on_score(self, score: Scored, ts: float) -> None:
        state, lateness = self.state, self.context.clock.now - ts
        if lateness > HISTORY:
            return
        sums = state.scores
        sums.n += 1
        sums.lateness += lateness
        if score.confidence is not None:
            sums.confident += 1
            sums.confidence += score.confidence
        if score.replaced:
            sums.stale += 1
            sums.stale_value += score.value
            self._note_stale(score, lateness)
        else:
            sums.value += score.value
            if score.judge in state.spells:
                state.spells[score.judge].scores += 1

    def tick(self) -> None:
        self.state.scores.fade()
        for judge, spell in list(self.state.spells.items()):
            limit = self.settings.feedback.stale_limit
            spell.advance(spell.scores, limit, self.context.clock.watched)
            if spell.firing:
                self._fire(judge, spell)
            else:
                self.context.alerts.resolve(ALERT, judge=judge)
            if not spell.bad:
                del self.state.spells[judge]

    def report(self, report: Report) -> None:
        sums = self.state.scores
        if sums.n:
            section(report).evaluation = EvaluationReport(
                mean_score=ratio(sums.value, sums.n - sums.stale),
                stale_mean_score=ratio(sums.stale_value, sums.stale),
                stale_rate=sums.stale / sums.n,
                confidence=ratio(sums.confidence, sums.confident),
                lateness=max(sums.lateness / sums.n, 0.0),
            )

    def _note_stale(self, score: Scored, lateness: float) -> None:
        context, spells = self.context, self.state.spells
        if score.judge not in spells and len(spells) >= self.settings.limits.streams:
            context.counts.overflow += 1
            context.room.blame(JUDGES)
            return
        spell = spells.setdefault(score.judge, JudgeSpell())
        spell.scores += 1
        spell.version, spell.lateness = score.version, max(lateness, 0.0)
        limit = self.settings.feedback.stale_limit
        if spell.add(spell.scores, limit, score.trace, context.clock.watched):
            self._fire(score.judge, spell)

    def _fire(self, judge: str, spell: JudgeSpell) -> None:
        context = self.context
        late = f", and come {duration(spell.lateness)} after the work" * (spell.lateness >= 1)
        context.alerts.fire(
            ALERT,
            f"{spell.bad} of the last {spell.events} scores that {judge} gave {context.agent} are "
            f"for {spell.version} or another version that no longer runs{late}.",
            {
                "stale_version": spell.version,
                "version": context.readings.version,
                "rate": spell.bad / spell.events,
                "limit": self.settings.feedback.stale_limit,
                "n": spell.events,
                "lateness": spell.lateness,
                "traces": spell.examples,
            },
            judge=judge,
        )
