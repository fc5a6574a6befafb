"""A candidate against the usual setting, over the conversations that were split between them."""

from typing import NamedTuple

from msgspec import Struct, field

from trimtab.core.units import DAY
from trimtab.processors.rollouts.blame import Blame
from trimtab.processors.rollouts.tally import CLUSTERS, BothSides, Gap, weighted
from trimtab.processors.seams.admitted import CallStep, Scored, Work
from trimtab.processors.seams.processor import EXAMPLES
from trimtab.processors.seams.room import Room, Use
from trimtab.wire.config.agent import Settings
from trimtab.wire.events import Turn

QUALITY, TURNS, CALLS, TOOLS = "quality", "turns", "calls", "tools"
FAILURES = (TURNS, CALLS, TOOLS)  # each is tallied as 1 for a success
AMOUNTS = ("latency", "cost")
STAGES = 64  # kept; only holds and overrides make more than a few
STREAMS = 8  # pairs of metric and judge
_JUDGES = f"more than the {STREAMS} metrics and judges of a rollout"
LOOK_GROWTH = 0.02  # the evidence is weighed again once there is this much more,
LOOK_EVERY = DAY / 96  # or after this long with any more
MISFITS = 0.2  # of the candidate's turns, over which its client cannot be hashing by the rule


class Stage(NamedTuple):
    number: int
    since: float
    share: float  # 0 while there is nothing to learn


class Sample(NamedTuple):
    """Where a turn, or the turn of a score, stands in the split."""

    is_candidate: bool  # by the arm that it gave
    point: float  # its conversation's, in [0, 1)
    is_hashed: bool  # False if it named no conversation or trace, and `point` is made up
    ts: float
    trace: str | None


class Comparison(Struct):
    stages: list[Stage] = []
    work: dict[str, BothSides] = {}
    scores: dict[tuple[str, str], BothSides] = {}  # by metric and judge
    blame: Blame = field(default_factory=Blame)
    worst: list[tuple[float, str]] = []  # the candidate's lowest scores and failures, with traces
    turns: int = 0  # the candidate's
    misfits: int = 0  # of those, the ones whose conversation was not under the share
    usual_streak: int = 0  # usual turns since one of them failed
    added: int = 0
    looked: tuple[int, float] = (0, 0.0)  # `added` and the time, when it was last weighed

    def split(self, share: float, now: float) -> None:
        last = self.stages[-1] if self.stages else Stage(-1, now, -1.0)
        if share == last.share:
            return
        self.stages.append(Stage(last.number + 1, now, share))
        if len(self.stages) > STAGES:
            gone = self.stages.pop(0).number
            for tally in (*self.work.values(), *self.scores.values()):
                tally.candidate.stages.pop(gone, None)
                tally.usual.stages.pop(gone, None)

    def add_work(self, work: Work, sample: Sample, in_arms: float) -> None:
        """`in_arms` is the share of the other conversations that an experiment takes."""
        turn, stage = work.turn, self._stage(sample.ts)
        if stage is None or (turn and turn.cancelled):
            return
        cost = None if work.cost is None else 0.0  # its `cost` may hold other turns' late calls
        for step in work.steps:
            if type(step) is not CallStep:
                self._add(self._tally(TOOLS), stage, sample, float(not step.failed))
                continue
            if not step.cancelled:
                self._add(self._tally(CALLS), stage, sample, float(not step.failed))
            if step.cost is not None:
                cost = (cost or 0.0) + step.cost
        if cost is not None:
            self._add(self._tally("cost"), stage, sample, cost, count=float(turn is not None))
        if any(step.failed for step in work.steps):
            self._note_example(sample, 0.0)
        if turn is not None:
            self._add_turn(turn, stage, sample, in_arms)

    def add_score(self, score: Scored, value: float, sample: Sample, room: Room) -> bool:
        """False if there is no room for its metric and judge."""
        stream = score.metric, score.judge
        if (stage := self._stage(sample.ts)) is not None:
            if stream not in self.scores:
                if len(self.scores) >= STREAMS:
                    if not (rare := room.displaced(_JUDGES, stream, self.scores, _use)):
                        return False
                    del self.scores[rare]
                self.scores[stream] = BothSides()
            self._add(self.scores[stream], stage, sample, value)
            self._note_example(sample, value)
        return True

    def has_news(self, now: float) -> bool:
        """Whether to weigh the evidence again. Asking counts as doing so."""
        added, when = self.looked
        more = self.added - added
        is_due = now - when > LOOK_EVERY or self.blame.candidate_fails_more
        news = more > LOOK_GROWTH * added or (more > 0 and is_due)
        if news:
            self.looked = self.added, now
        return news

    def gaps(self, settings: Settings, ratios: dict[str, float]) -> dict[str, Gap]:
        """By measure, as far as known. An amount is held against its ratio, or else against 1."""
        found = {QUALITY: self._quality(settings)}
        for name in (*FAILURES, *AMOUNTS):
            if tally := self.work.get(name):
                found[name] = tally.gap(ratios.get(name, 1.0) if name in AMOUNTS else None)
        return {name: gap for name, gap in found.items() if gap is not None}

    def traces(self, failures: bool) -> list[str]:
        """The candidate's worst, with its failed turns first or last."""
        ranked = sorted(self.worst, key=lambda each: ((each[0] < 0) != failures, each[0]))
        return list(dict.fromkeys(trace for _, trace in ranked))[:EXAMPLES]

    def _stage(self, ts: float) -> Stage | None:
        stage = next((stage for stage in reversed(self.stages) if stage.since < ts), None)
        return stage if stage and 0 < stage.share < 1 else None

    def _tally(self, name: str) -> BothSides:
        return self.work.get(name) or self.work.setdefault(name, BothSides())

    def _add_turn(self, turn: Turn, stage: Stage, sample: Sample, in_arms: float) -> None:
        is_due = sample.point < stage.share if sample.is_hashed else sample.is_candidate
        self.turns += sample.is_candidate
        if not sample.is_candidate:
            self.usual_streak = 0 if turn.error else self.usual_streak + 1
        self.misfits += sample.is_candidate and not is_due
        self._add(self._tally(TURNS), stage, sample, float(turn.error is None))
        if turn.latency is not None:
            self._add(self._tally("latency"), stage, sample, turn.latency)
        if turn.error is not None:
            share = stage.share / (stage.share + (1 - stage.share) * (1 - in_arms))
            self.blame.add(sample.point, is_due, share)
            self._note_example(sample, -1.0)

    def _add(
        self, tally: BothSides, stage: Stage, sample: Sample, value: float, count: float = 1.0
    ) -> None:
        self.added += 1
        cluster, weight = int(sample.point * 2**32) % CLUSTERS, 1.0
        if sample.is_candidate:
            tally.candidate.add(stage.number, cluster, count, value)
            return
        if sample.is_hashed and sample.point < stage.share and self.misfits <= MISFITS * self.turns:
            # Its client ignores rollouts. Such turns are a random sample of that client's, whose
            # others pass for usual ones. This takes those back out, and leaves like against like.
            weight = 1 - 1 / stage.share
        tally.usual.add(stage.number, cluster, weight * count, weight * value)

    def _note_example(self, sample: Sample, value: float) -> None:
        if sample.is_candidate and sample.trace is not None:
            ranked = sorted([*self.worst, (value, sample.trace)])
            failed = [each for each in ranked if each[0] < 0]
            self.worst = failed[:EXAMPLES] + ranked[len(failed) :][:EXAMPLES]

    def _quality(self, settings: Settings) -> Gap | None:
        """Judges are never pooled: each metric has the one that may steer, or else the busiest."""
        metrics = dict.fromkeys(metric for metric, _ in self.scores)
        weights = settings.metric_weights
        if not settings.quality and metrics and QUALITY not in metrics:
            weights = dict.fromkeys(metrics, 1 / len(metrics))
        parts = []
        for metric, weight in weights.items():
            ranked = [
                (_preference(settings, judge), gap.conversations, gap)
                for (scored, judge), tally in self.scores.items()
                if scored == metric and (gap := tally.gap())
            ]
            if not ranked:
                return None
            parts.append((weight, max(ranked)[2]))
        return weighted(parts)


def _use(_: tuple[str, str], tally: BothSides) -> Use:
    """A rollout is too short for a judge to count as idle."""
    sides = tally.candidate, tally.usual
    return sum(n for side in sides for n, _ in side.stages.values()), 0.0


def _preference(settings: Settings, name: str) -> int:
    judge = settings.judges.get(name)
    return {True: 1, None: 0, False: -1}[judge.steer if judge else None]
