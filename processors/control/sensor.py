"""Turns one loop's scores into a belief about its quality, and knows when not to trust it."""

import math

from msgspec import Struct

from trimtab.core.units import DAY, HOUR
from trimtab.processors.actions.proposer import ProposerContext
from trimtab.processors.control.change import FEWEST, Change, Fall, LineSums
from trimtab.processors.control.feed import GAP_STEPS, Feed
from trimtab.processors.control.observer import Belief, Observer
from trimtab.processors.seams.admitted import Scored
from trimtab.processors.seams.readings import judge_offset
from trimtab.wire.config.control import Control

# A step costs as much as a hundred scores do to pool, so steps are rationed by a token bucket.
STEERED_PERIOD = 1.0  # seconds per step
WATCHED_PERIOD = 6 * HOUR  # the same, where the estimate only goes into reports
RESTING_PERIOD = 5.0  # for a busy loop in which nothing is happening
BUSY_POOL = 4  # scores
BURST = 8  # steps
FULL_POOL = 32  # scores that earn a step sooner, once `min_interval` has passed
LARGEST_POOL = 4096  # scores
EFFORTS_PER_POOL = 16  # more distinct efforts than this are rounded to a tenth
# The level's sd before any score. A tight guess would be outgrown too slowly, and the rest of the
# gap blamed on the gain; but a few passes and fails say too little to do without one.
NEAR_SETPOINT, AROUND_SETPOINT, ANYWHERE = 0.05, 0.12, 0.3
BASELINE_WORTH = 200  # scores; days differ, so a baseline of more is no surer of today
RIVALS = 4  # judges remembered per metric
RIVAL_MEMORY = 2 * DAY  # seconds; outlasts the gap between nightly runs


class SensorState(Struct):
    feeds: dict[str, Feed] = {}  # by metric
    pooled: int = 0
    due: float = 0.0
    full_due: float = 0.0  # the same, for a full pool
    resting: bool = False  # since its last step


class Sensor:
    """Each metric has its own observer, so each may arrive at its own rate and noise."""

    def __init__(
        self,
        context: ProposerContext,
        state: SensorState,
        control: Control,
        is_member: bool,
        urgent: bool,
    ) -> None:
        self.context, self.state, self.control = context, state, control
        # A member is judged on whichever of the metrics it has.
        self.needs_all = not is_member
        self.weights = ({"quality": 1.0} if is_member else {}) | context.settings.metric_weights
        self.urgent = urgent
        self.period = STEERED_PERIOD if urgent else WATCHED_PERIOD
        self.spacing = min(control.min_interval, STEERED_PERIOD) if urgent else 0.0

    def add(self, score: Scored, effort: float) -> bool:
        """Pool a score. True if it is time for a step."""
        state, now = self.state, self.context.clock.now
        feed = state.feeds.get(score.metric)
        if (feed is None or feed.judge != score.judge) and (
            feed := self._admit(score, effort)
        ) is None:
            return False
        if effort in feed.pool:
            feed.pool[effort].append(score.value)
        else:
            effort = effort if len(feed.pool) < EFFORTS_PER_POOL else round(effort, 1)
            feed.pool.setdefault(effort, []).append(score.value)
        state.pooled += 1
        if state.pooled == 1 and now < state.due:
            # In case no later score brings the step about. A busy loop's nearly always does.
            self.context.wake_at(state.due + (RESTING_PERIOD if state.resting else 0.0))
        return now >= state.due or (
            state.pooled >= FULL_POOL and (now >= state.full_due or state.pooled >= LARGEST_POOL)
        )

    def is_due(self, now: float) -> bool:
        return not self.state.resting and now >= min(self.state.due, self.state.full_due)

    def listens_to(self, score: Scored) -> bool:
        """Whether this is the judge that is followed for its metric, and can be trusted."""
        feed = self.state.feeds.get(score.metric)
        return feed is not None and feed.judge == score.judge and not feed.suspended

    def step(self, calm: bool) -> int:
        """Take in the pooled scores, and say how many. `calm`: no disturbance was suspected."""
        state, now, readings = self.state, self.context.clock.now, self.context.readings
        for metric, feed in state.feeds.items():
            if feed.judge in readings.drifting_judges:
                feed.pool, feed.suspended = {}, True
            elif feed.pool:
                bias = judge_offset(readings, metric, feed.judge)
                if self.urgent:
                    self._recall_baseline(metric, feed)
                    feed.record(now, bias, calm, self.context.settings.baseline)
                feed.drain(now, self.control.start, self.control.adaptive.gain, bias)
        scores, state.pooled, state.full_due = state.pooled, 0, now + self.spacing
        state.resting = False
        if now or self.period > STEERED_PERIOD:  # with no event dated, there is no time to ration
            state.due = min(max(state.due, now - BURST * self.period), now) + self.period
        return scores

    def rest(self, scores: int) -> None:
        """Put off the next step, if the last had many `scores` or steps have been coming fast."""
        is_busy = scores >= BUSY_POOL or all(
            feed.observer.steps >= GAP_STEPS and feed.gap < RESTING_PERIOD
            for feed in self.state.feeds.values()
        )
        if is_busy and self.spacing >= STEERED_PERIOD:
            self.state.due = self.state.full_due = self.context.clock.now + RESTING_PERIOD
            self.state.resting = True

    def shares(self) -> list[tuple[str, Feed, float]]:
        """Each metric that has been heard, its feed, and its share of quality."""
        feeds = self.state.feeds
        heard = [(m, feeds[m], weight) for m, weight in self.weights.items() if m in feeds]
        if len(heard) == len(self.weights) and self.needs_all:
            return heard
        total = sum(weight for _, _, weight in heard)
        return [(metric, feed, weight / total) for metric, feed, weight in heard]

    def belief(self) -> Belief:
        level = gain = level_variance = covariance = gain_variance = 0.0
        for _, feed, weight in self.shares():
            belief = feed.observer.belief()
            level += weight * belief.level
            gain += weight * belief.gain
            level_variance += weight**2 * belief.level_variance
            covariance += weight**2 * belief.covariance
            gain_variance += weight**2 * belief.gain_variance
        return Belief(level, gain, level_variance, covariance, gain_variance)

    def ran(self) -> float:
        """The effort behind the newest scores."""
        lift = sum(weight * feed.observer.last[1] for _, feed, weight in self.shares())
        return self.control.start + lift

    def measured(self, effort: float) -> float:
        """The newest scores, unfiltered, as they would have been at `effort`.

        The correction is a Smith predictor: it keeps a late judge from winding up pid and adrc.
        """
        quality = 0.0
        for _, feed, weight in self.shares():
            mean, lift, _ = feed.observer.last
            gain = max(feed.observer.belief().gain, 0.0)
            quality += weight * (mean + gain * (effort - self.control.start - lift))
        return quality

    def noise(self) -> float:
        """The standard deviation of one score."""
        return math.sqrt(sum(w * feed.observer.score_variance() for _, feed, w in self.shares()))

    def usual(self) -> float | None:
        """The baseline's mean quality, or while there is none, that of the first scores."""
        quality = 0.0
        baselines = self.context.readings.baseline_means if self.needs_all else {}
        for metric, feed, weight in self.shares():
            mean = baselines[metric].get(feed.judge) if metric in baselines else None
            if mean is None and (mean := feed.reference()) is None:
                return None
            quality += weight * mean
        return quality

    def proven_fall(self, least: float) -> Fall | None:
        """How far quality has surely fallen at equal effort, if that is by more than `least`."""
        falls = [
            fall._replace(size=weight * fall.size, error=weight * fall.error)
            for _, feed, weight in self.shares()
            if (fall := feed.change.proven(feed.noise(), least))
        ]
        if (size := sum(fall.size for fall in falls)) <= least:
            return None
        return Fall(size, math.hypot(*(fall.error for fall in falls)), max(falls).since)

    def unsteered(self) -> tuple[float, float]:
        """Quality at `start` by the raw scores: in calm times, and the least that it can be now."""
        then = now = 0.0
        for _, feed, weight in self.shares():
            was, least = feed.change.unsteered(self.control.start, feed.noise())
            then, now = then + weight * was, now + weight * least
        return then, now

    def forget_calm(self) -> None:
        """What quality used to be at each effort no longer applies."""
        for feed in self.state.feeds.values():
            feed.change = Change()

    def judge_shift(self) -> float:
        """How much of the estimated quality is owed to judges that have drifted."""
        shifts = self.context.readings.judge_shifts
        return sum(w * shifts.get(m, {}).get(feed.judge, 0.0) for m, feed, w in self.shares())

    def drifting_judge(self) -> str | None:
        drifting = self.context.readings.drifting_judges
        return next((f.judge for f in self.state.feeds.values() if f.judge in drifting), None)

    def doubt(self) -> str | None:
        """Why the belief must not be acted on, if it must not."""
        feeds, now = self.state.feeds, self.context.clock.now
        if not feeds or (self.needs_all and len(feeds) < len(self.weights)):
            missing = next(metric for metric in self.weights if metric not in feeds)
            return f"no fresh scores of {missing!r} from a judge that may steer"
        for metric, feed in feeds.items():
            if feed.judge in self.context.readings.drifting_judges:
                return f"judge {feed.judge!r} has drifted, and may not steer until it is accepted"
            for rival, heard in feed.rivals.items():
                if now - heard < RIVAL_MEMORY:
                    return (
                        f"judges {feed.judge!r} and {rival!r} both score {metric!r}; "
                        "choose one with `judges: {NAME: {steer: true}}`"
                    )
            if feed.scores < self.control.min_scores:
                return f"only {feed.scores} recent scores of {metric!r}"
            if not feed.pool and feed.is_silent(now):
                return f"scores of {metric!r} have stopped"
        return None

    def reconfigure(self, start_shift: float, knobs_changed: bool) -> None:
        """Keep what has been learnt, as far as it still applies."""
        feeds = self.state.feeds
        for metric, feed in list(feeds.items()):
            if metric not in self.weights or self._rank(feed.judge) < 0:
                del feeds[metric]
                continue
            feed.rivals = {}
            feed.observer.rebase(start_shift, knobs_changed)

    def _recall_baseline(self, metric: str, feed: Feed) -> None:
        """A new loop knows from the baseline what quality was, at the effort that it finds."""
        if feed.first_scores[0] < FEWEST and feed.change.calm.n < FEWEST and self.needs_all:
            mean = self.context.readings.baseline_means.get(metric, {}).get(feed.judge)
            if mean is not None:
                effort = next(iter(feed.pool))
                feed.change.calm = LineSums.of(0.0, effort, BASELINE_WORTH, BASELINE_WORTH * mean)

    def _admit(self, score: Scored, effort: float) -> Feed | None:
        """The feed for a judge that has none. Judges are never pooled, so a metric has only one."""
        if score.metric not in self.weights or (rank := self._rank(score.judge)) < 0:
            return None
        feeds, now = self.state.feeds, self.context.clock.now
        if (feed := feeds.get(score.metric)) is not None:
            standing = self._rank(feed.judge)
            if rank < standing:
                return None
            if rank == standing and (feed.pool or not feed.is_silent(now)):
                if score.judge in feed.rivals or len(feed.rivals) < RIVALS:
                    feed.rivals[score.judge] = now
                return None
        setpoint, gain = self.control.setpoint, self.control.adaptive.gain
        if setpoint is not None and len(self.weights) == 1:
            sd = NEAR_SETPOINT if score.value in (0, 1) else AROUND_SETPOINT
            observer = Observer.expecting(setpoint, sd, gain)
        else:
            observer = Observer.expecting(score.value, ANYWHERE, gain)
        observer.rebase(self.control.start - effort, forget_gain=False)  # the guess is for `effort`
        feed = feeds[score.metric] = Feed(score.judge, observer, now)
        return feed

    def _rank(self, judge: str) -> int:
        """1 if config chose it to steer, -1 if config forbids that, else 0."""
        settings = self.context.settings.judges.get(judge)
        return 0 if settings is None or settings.steer is None else 1 if settings.steer else -1
