"""A standing rollout that a page starts, and that ends when the usual setting has recovered.

Monitors hear only the usual setting's turns. So the page stays open while the fault lasts, and
its end is the sign of recovery.
"""

from typing import Literal

from msgspec import Struct, field

from trimtab.alerts.lifecycle import EASED
from trimtab.core.units import DAY, HOUR
from trimtab.core.wording import duration, moment
from trimtab.processors.rollouts.comparison import AMOUNTS, QUALITY, TURNS, Comparison
from trimtab.processors.rollouts.findings import describe, measures
from trimtab.processors.rollouts.tally import Gap
from trimtab.processors.seams.context import Context
from trimtab.wire.config.rollouts import Candidate
from trimtab.wire.outputs import Alert, Rollout, Split
from trimtab.wire.reports.rollouts import FallbackReport, Measure

PAGES = ("ErrorRateHigh", "ScoreDrift", "QualityLow", "SharedCause")
TRIAL = 0.5  # the spare's share at first: an even split tells soonest
TRIAL_CONVERSATIONS = 150  # after which a spare that is not clearly better only gets probes
PROBE = 0.1  # the share of whichever setting is not trusted
# Where this many more of the usual turns fail, each probe is likely to fail a user. So there are
# few, until a streak of them has succeeded.
OUTAGE, OUTAGE_PROBE, STREAK = 0.2, 0.02, 10
WORTH = 0.03  # the least gain, in quality and successes together, for which traffic moves
SPEED = 0.2  # of that gain, for all of the latency, and only when slowness is the fault
RECENT = 100  # conversations of probes; then the comparison starts again, and so stays current
CONFIRMING = 20  # conversations of probes after the page has ended, before traffic returns
# Each relapse doubles both of these, so a fault that comes and goes cannot make it flap.
CALM = 600.0  # seconds with no page before traffic returns
REST = HOUR  # before a spare that was worse is tried again
LONGEST_WAIT = DAY  # and an episode this long after the last is no relapse


class FallbackState(Struct):
    spare: Candidate | None = None  # as it was when the page opened
    state: Literal["standby", "trying", "serving"] = "standby"
    share: float = 0.0
    since: float = 0.0  # in this state
    reason: str = ""
    comparison: Comparison = field(default_factory=Comparison)
    measures: dict[str, Measure] = {}
    gain: float = 0.0  # for which traffic moved
    is_slow: bool = False  # the usual setting is, by a SharedCause
    calm_since: float | None = None
    relapses: int = 0
    rests_until: float = 0.0
    was_worse: bool = False  # during this page, so that it is tried again only by probes
    aborted: bool = False  # by an operator, until the page ends

    def on_wire(self, beneath: list[Split]) -> Rollout | None:
        if self.spare is None or self.state == "standby":
            return None
        name, knobs = self.spare.name, dict(self.spare.knobs)
        return Rollout(name=name, knobs=knobs, state=self.state, share=self.share, beneath=beneath)

    def report(self, spare: Candidate) -> FallbackReport:
        return FallbackReport(
            name=spare.name,
            knobs=dict(spare.knobs),
            state=self.state,
            since=self.since or None,
            share=self.share,
            reason=self.reason or "waiting for a page",
            measures=dict(self.measures),
        )


class Fallback:
    """Takes a fallback's decisions. Each method gives the step that it took, in words."""

    def __init__(self, context: Context, state: FallbackState) -> None:
        self.context, self.state = context, state

    def review(self, hold: str | None) -> str | None:
        """`hold` keeps more traffic from moving to the spare."""
        state, now = self.state, self.context.clock.now
        page = next(filter(self._calls_for_spare, self.context.alerts.firing()), None)
        if state.state == "standby":
            return self._consider(page, hold)
        if state.spare != self.context.settings.fallback:
            return self._stand_by("stops, as the config has changed")
        if page is not None:
            state.calm_since = None
        elif state.calm_since is None:
            state.calm_since = now
            if state.state == "serving":
                state.comparison = Comparison()  # only what follows can confirm the recovery
        is_calm = state.calm_since is not None and now - state.calm_since >= self._longer(CALM)
        if is_calm and state.state == "trying":
            return self._stand_by("stops, as the page has ended")
        if state.share > 1 - PROBE and state.comparison.usual_streak >= STREAK:
            state.share = 1 - PROBE
            return self._say(f"leaves {PROBE:.0%} to probes, as the last {STREAK} have succeeded")
        if state.comparison.has_news(now):
            return self._weigh(hold, is_calm)
        return None

    def abort(self, signature: str) -> str:
        self.state.aborted = True
        return self._stand_by(f"aborted {signature}")

    def _calls_for_spare(self, alert: Alert) -> bool:
        """No spare can cure a judge, and none is needed for a fault that is over."""
        evidence = alert.evidence
        if alert.name == "SharedCause":
            return list(evidence.get("where", ())) != ["judge"] and not evidence.get("recovered")
        if alert.name == "QualityLow" and self.context.readings.drifting_judges:
            return False  # it knows no cause; a fall of the agent's own is a ScoreDrift too
        is_page = alert.name in PAGES and alert.severity == "page"
        return is_page and EASED not in evidence and evidence.get("cause") != "judge"

    def _consider(self, page: Alert | None, hold: str | None) -> str | None:
        state, spare, now = self.state, self.context.settings.fallback, self.context.clock.now
        if page is None:
            state.aborted, state.was_worse, state.spare = False, False, None
            self.context.alerts.remark("fallback", PAGES, None)
        if page is None or spare is None or state.aborted or now < state.rests_until:
            return None
        if hold:
            state.spare, words = spare, f"is held back: {hold}"
            return None if words == state.reason else self._say(words)
        state.relapses = state.relapses + 1 if now - state.since < LONGEST_WAIT else 0
        state.spare, state.calm_since, state.measures = spare, None, {}
        state.is_slow = page.labels.get("signal") == "latency"
        share = PROBE if state.was_worse else TRIAL
        words = f"is being tried on {share:.0%} of conversations, as {page.name} is firing"
        return self._enter("trying", share, words)

    def _weigh(self, hold: str | None, is_calm: bool) -> str | None:
        state, comparison = self.state, self.state.comparison
        gaps = comparison.gaps(self.context.settings, {})
        state.measures = measures(gaps, 0.0, {})
        latency = gaps.get("latency")
        gaps = {name: gap for name, gap in gaps.items() if name not in AMOUNTS}
        if state.is_slow and latency and latency.usual > 0:
            worth = SPEED / latency.usual
            gaps["latency"] = latency._replace(
                gain=worth * latency.gain, doubt=worth * latency.doubt
            )
        gain = sum(gap.gain for gap in gaps.values())
        if gain < -WORTH and (worse := _surely(gaps, -1, comparison.blame.candidate_fails_more)):
            rest = self._longer(REST)
            state.rests_until, state.was_worse = self.context.clock.now + rest, True
            return self._stand_by(f"is set aside for {duration(rest)}, as {worse}")
        if state.state == "serving":
            return self._probe(gaps, gain, is_calm)
        better = _surely(gaps, 1, comparison.blame.usual_fails_more)
        if gain > WORTH and better and not hold:
            state.gain = gain
            share = 1 - (OUTAGE_PROBE if TURNS in gaps and gaps[TURNS].gain >= OUTAGE else PROBE)
            return self._enter("serving", share, f"takes {share:.0%}, as {better}")
        tried = max((gap.conversations for gap in gaps.values()), default=0)
        if state.share == TRIAL and tried >= TRIAL_CONVERSATIONS:
            state.share = PROBE
            return self._say(f"drops to {PROBE:.0%}, as it is not yet surely better")
        return None

    def _probe(self, gaps: dict[str, Gap], gain: float, is_calm: bool) -> str | None:
        """The page may end while the fault lasts, as when it is accepted, so probes must agree."""
        state = self.state
        probes = min((gaps[n].conversations for n in (QUALITY, TURNS) if n in gaps), default=0)
        if is_calm and probes >= CONFIRMING and gain < state.gain / 2:
            return self._stand_by("hands back, as the page has ended and probes agree")
        is_early = self.context.clock.now - state.comparison.stages[0].since < LONGEST_WAIT
        awaits_judge = QUALITY not in gaps and self.context.counts.scores > 0 and is_early
        if probes >= RECENT and not awaits_judge:
            state.comparison = Comparison()
        return None

    def _longer(self, seconds: float) -> float:
        return min(seconds * 2.0 ** min(self.state.relapses, 16), LONGEST_WAIT)

    def _stand_by(self, words: str) -> str:
        return self._enter("standby", 0.0, words)

    def _enter(self, new: Literal["standby", "trying", "serving"], share: float, words: str) -> str:
        state = self.state
        state.state, state.share, state.since = new, share, self.context.clock.now
        state.comparison = Comparison()
        return self._say(words)

    def _say(self, words: str) -> str:
        state = self.state
        assert state.spare
        state.reason, name = words, state.spare.name
        remark = f"Fallback {name} {words} ({moment(self.context.clock.now)})."
        self.context.alerts.remark("fallback", PAGES, remark)
        return f"fallback {name} {words}"


def _surely(gaps: dict[str, Gap], sign: int, by_failed_turns: bool) -> str | None:
    """How the spare is surely better, or with a `sign` of -1 surely worse, if it is."""
    for name, gap in gaps.items():
        if sign * gap.gain > gap.doubt or (name == TURNS and by_failed_turns):
            return describe(name, gap)
    return None
