"""The scores of one metric, on their way to its observer."""

import math

from msgspec import Struct, field

from trimtab.processors.control.change import Change
from trimtab.processors.control.observer import Observer

CHANGE_SD = 0.1  # how far the level may have moved, unseen, in a silence or a hold
SILENT_GAPS = 30  # usual gaps between scores that make a silence
SHORTEST_SILENCE = 600.0  # seconds
GAP_STEPS = 20  # memory of the usual gap
REFERENCE_SCORES = 200  # whose mean stands in for the baseline's until there is one


class Feed(Struct):
    judge: str
    observer: Observer
    heard: float  # when the last pool was taken in
    gap: float = 0.0
    pool: dict[float, list[float]] = {}  # scores that wait for the next step, by effort
    scores: int = 0  # since the start, or the last silence or hold
    first_scores: tuple[int, float] = (0, 0.0)  # count and sum
    suspended: bool = False  # its scores have been passed over, and the observer is behind
    rivals: dict[str, float] = {}  # other judges that could steer, and when each was last heard
    change: Change = field(default_factory=Change)

    def is_silent(self, now: float) -> bool:
        return now - self.heard > max(SHORTEST_SILENCE, SILENT_GAPS * self.gap)

    def drain(self, now: float, start: float, usual_gain: float, bias: float) -> None:
        """One step of the observer, over the waiting scores less their judge's `bias`."""
        if self.suspended or self.is_silent(now):
            self.scores, self.suspended = 0, False  # gather scores afresh before acting
            self.observer.doubt_level(CHANGE_SD)
        self.gap += (now - self.heard - self.gap) / min(self.observer.steps + 1, GAP_STEPS)
        self.heard = now
        self.observer.advance(next(iter(self.pool)) - start, usual_gain)
        for effort, scores in self.pool.items():
            scores = [score - bias for score in scores] if bias else scores
            self.observer.measure(effort - start, scores)
            self.scores += len(scores)
            count, total = self.first_scores
            if count < REFERENCE_SCORES:
                first = scores[: REFERENCE_SCORES - count]
                self.first_scores = (count + len(first), total + sum(first))
        self.pool = {}

    def record(self, now: float, bias: float, calm: bool, memory: float) -> None:
        """Add the waiting scores to the evidence of change, which fades over `memory` seconds."""
        keep = math.exp((self.heard - now) / memory)
        for effort, scores in self.pool.items():
            self.change.add(effort, len(scores), sum(scores) - bias * len(scores), calm, now, keep)
            keep = 1.0

    def noise(self) -> float:
        """The standard deviation of one score."""
        return math.sqrt(self.observer.score_variance())

    def reference(self) -> float | None:
        count, total = self.first_scores
        return total / count if count >= REFERENCE_SCORES else None
