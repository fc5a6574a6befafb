"""`ScoresMissing`: a judge or a weighted metric is silent for far longer than is usual for it."""

from msgspec import Struct

from trimtab.core.units import DAY, HOUR
from trimtab.core.wording import duration
from trimtab.processors.seams.admitted import Scored
from trimtab.processors.seams.processor import Processor
from trimtab.processors.seams.room import JUDGES
from trimtab.wire.commands import Command

SHORTEST = 600.0  # seconds of silence that can count, and of scores that make a rhythm
FAR_LONGER = 3.0  # times the longest recent gap
ENOUGH = 20  # scores
MEMORY = 8 * DAY  # a gap is remembered for one to two of these, which spans a weekend
LONGEST_HISTORY_GAP = 3 * DAY  # longer ones are holes in an export, not habits
NEVER_SCORED = HOUR  # for which a weighted metric may lag the first score
WORKING = 60.0  # seconds after its traffic for which an agent is at work, at least
RETIRED = 7 * DAY  # of being missed, after which a judge is taken to be gone


class Rhythm(Struct, gc=False):
    """Times are watched time, so an outage of Trimtab's own is no silence."""

    first: float
    last: float
    epoch: float
    count: int = 0
    longest: float = 0.0  # gap, in this epoch
    longest_before: float = 0.0
    newest_ts: float = 0.0
    idle: float = 0.0  # of the silence since `last`, in which there was nothing to judge

    @property
    def usual(self) -> float:
        return max(self.longest, self.longest_before)


class SilenceState(Struct):
    rhythms: dict[tuple[str, str], Rhythm] = {}  # by metric and judge
    traffic: int = 0  # turns and calls, at the last tick
    traffic_at: float = 0.0  # the last tick after which there were more
    ticked: float = 0.0


class Silence(Processor[SilenceState]):
    key = "silence"
    State = SilenceState
    hears_candidates = True
    accepts = ("ScoresMissing",)

    def on_score(self, score: Scored, ts: float) -> None:
        context, rhythms = self.context, self.state.rhythms
        watched = context.clock.watched
        rhythm = rhythms.get((score.metric, score.judge))
        if rhythm is None:
            if len(rhythms) >= self.settings.limits.streams:
                name = self.key, score.metric, score.judge
                idle = context.room.displaced(
                    JUDGES, name, rhythms, lambda _, r: (r.count, watched - r.last)
                )
                if idle is None:
                    return
                self._forget(idle)
            rhythm = rhythms[score.metric, score.judge] = Rhythm(watched, watched, watched)
        rhythm.count += 1
        gap = watched - rhythm.last
        if gap > SHORTEST:
            context.alerts.resolve("ScoresMissing", metric=score.metric, judge=score.judge)
        # History arrives all at once, so only its own times show the quiet nights.
        if gap < ts - rhythm.newest_ts < LONGEST_HISTORY_GAP and not context.is_fresh(ts):
            gap = ts - rhythm.newest_ts
        if gap > rhythm.longest:
            rhythm.longest = gap
        if ts > rhythm.newest_ts:
            rhythm.newest_ts = ts
        rhythm.last, rhythm.idle = watched, 0.0
        if watched - rhythm.epoch > MEMORY:
            rhythm.epoch, rhythm.longest_before, rhythm.longest = watched, rhythm.longest, 0.0

    def tick(self) -> None:
        watched = self.context.clock.watched
        self._discount_idleness()
        for stream, rhythm in list(self.state.rhythms.items()):
            silent = watched - rhythm.last
            if silent > SHORTEST and silent > (limit := FAR_LONGER * rhythm.usual):
                known = rhythm.count >= ENOUGH and rhythm.last - rhythm.first >= SHORTEST
                if silent > limit + RETIRED:
                    self._forget(stream)
                elif known and silent - rhythm.idle > max(limit, SHORTEST):
                    self._fire_silent(stream, silent, rhythm.usual)
        if self.settings.quality or self.context.alerts.state.holding:
            self._check_weighted_metrics()

    def command(self, command: Command) -> str | None:
        if command.op != "accept" or command.alert != "ScoresMissing":
            return None
        gone = [
            (metric, judge)
            for metric, judge in self.state.rhythms
            if command.metric in (None, metric)
            and command.judge in (None, judge)
            and self.context.alerts.holds("ScoresMissing", metric=metric, judge=judge)
        ]
        for stream in gone:
            self._forget(stream)
        return ", ".join(f"{judge} no longer scores {metric}" for metric, judge in gone) or None

    def _discount_idleness(self) -> None:
        """A judge is not to blame while its agent does no work, beyond its own usual gap."""
        state, counts, watched = self.state, self.context.counts, self.context.clock.watched
        if (traffic := counts.turns + counts.calls) != state.traffic:
            state.traffic, state.traffic_at = traffic, state.ticked
        if traffic and watched - state.traffic_at > WORKING:
            for rhythm in state.rhythms.values():
                # Scores that outlast the traffic by days do not depend on it.
                if rhythm.last - state.traffic_at < rhythm.usual + DAY:
                    since = state.traffic_at + max(rhythm.usual, WORKING)
                    rhythm.idle += max(watched - max(since, state.ticked, rhythm.last), 0.0)
        state.ticked = watched

    def _forget(self, stream: tuple[str, str]) -> None:
        del self.state.rhythms[stream]
        self.context.alerts.resolve("ScoresMissing", metric=stream[0], judge=stream[1])

    def _fire_silent(self, stream: tuple[str, str], silent: float, usual: float) -> None:
        metric, judge = stream
        self.context.alerts.fire(
            "ScoresMissing",
            f"Judge {judge} has sent no {metric} score for {self.context.agent} in "
            f"{duration(silent)}, and its longest recent gap was {duration(usual)}: check that "
            "it is running.",
            {"silent": silent, "longest_gap": usual},
            metric=metric,
            judge=judge,
        )

    def _check_weighted_metrics(self) -> None:
        context, rhythms = self.context, self.state.rhythms
        watched = context.clock.watched
        expected = any(
            rhythm.count >= ENOUGH and watched - rhythm.first > NEVER_SCORED
            for rhythm in rhythms.values()
        )
        scored = {metric for metric, _ in rhythms}
        missing = [metric for metric in self.settings.quality if expected and metric not in scored]
        for condition in context.alerts.conditions("ScoresMissing"):
            if "judge" not in condition.labels and condition.labels["metric"] not in missing:
                context.alerts.resolve("ScoresMissing", **condition.labels)
        for metric in missing:
            summary = (
                f"{context.agent}'s quality is unknown, because no judge scores its weighted "
                f"metric {metric}: check the metric's name, and that its judge is running."
            )
            context.alerts.fire("ScoresMissing", summary, {"scored": sorted(scored)}, metric=metric)
