"""Simulated conversations with an agent that has a candidate, and two ways to decide on it."""

import math
import random
from collections import deque
from statistics import fmean, variance
from typing import Any, NamedTuple, Protocol

import trimtab
from trimtab.core.arms import STEERED, rollout_point
from trimtab.core.units import DAY, HOUR
from trimtab.wire.outputs import Action

START = 1_750_000_000.0
GAP = 30.0  # seconds between turns: 2,880 a day
JUDGED, JUDGE_LAG = 0.5, HOUR / 2  # the share of turns that are scored, and how late
MEAN_LENGTH = 4  # turns of a conversation
DAYS = 10
MARGIN = 0.03
NAME = "next"


class Release(NamedTuple):
    loss: float = 0.0  # of quality
    failing: float = 0.01  # the usual setting's share is 0.01 too

    @property
    def is_bad(self) -> bool:
        return self.loss > MARGIN or self.failing > 0.01


class Result(NamedTuple):
    ending: str
    days: float
    turns: int  # that the candidate served within DAYS


class Method(Protocol):
    share: float
    state: str

    def turn(self, ts: float, name: str, conversation: str, new: bool, failed: bool) -> None: ...

    def score(self, name: str, new: bool, value: float) -> None: ...


class Guarded:
    """The real engine."""

    def __init__(self) -> None:
        plan = {"name": NAME, "knobs": {"prompt": "v2"}, "margin": MARGIN}
        self._engine = trimtab.Engine({"agents": {"a": {"rollout": plan}}})
        self.share, self.state = 0.0, "ramping"

    def turn(self, ts: float, name: str, conversation: str, new: bool, failed: bool) -> None:
        arm, error = NAME if new else STEERED, "retryable" if failed else None
        self._feed(type="turn", ts=ts, id=name, conversation=conversation, arm=arm, error=error)

    def score(self, name: str, new: bool, value: float) -> None:
        self._feed(type="score", turn=name, value=value)

    def _feed(self, **event: Any) -> None:
        for output in self._engine.feed({"agent": "a", **event}):
            if isinstance(output, Action) and output.rollout:
                self.share, self.state = output.rollout.share, output.rollout.state


class Canary:
    """A fixed 10%. Each day, Welch's test at 5% on all scores and all turns so far.

    It rolls back if either is significantly worse, and promotes if both are significantly within
    the margin, so it is asked the same question.
    """

    def __init__(self) -> None:
        self.share, self.state, self._due = 0.1, "ramping", START + DAY
        self._scores: dict[bool, list[float]] = {True: [], False: []}
        self._successes: dict[bool, list[float]] = {True: [], False: []}

    def turn(self, ts: float, name: str, conversation: str, new: bool, failed: bool) -> None:
        self._successes[new].append(float(not failed))
        if ts >= self._due:
            self._due += DAY
            gaps = [_welch(each[True], each[False]) for each in (self._scores, self._successes)]
            if any(gain + 1.96 * error < 0 for gain, error in gaps):
                self.state = "rolled_back"
            elif all(gain - 1.645 * error > -MARGIN for gain, error in gaps):
                self.state = "promoted"

    def score(self, name: str, new: bool, value: float) -> None:
        self._scores[new].append(value)


def _welch(ours: list[float], theirs: list[float]) -> tuple[float, float]:
    error = math.sqrt(variance(ours) / len(ours) + variance(theirs) / len(theirs))
    return fmean(ours) - fmean(theirs), error


def live(method: Method, release: Release, seed: int) -> Result:
    """Ratings from 1 to 5, alike within a conversation, on a daily cycle."""
    chance, served, last = random.Random(seed), 0, round(DAYS * DAY / GAP)
    unjudged: deque[tuple[float, str, bool, float]] = deque()
    conversation, ease = "", 0.0
    for number in range(last):
        ts, name = START + GAP * number, f"t{number}"
        if not conversation or chance.random() < 1 / MEAN_LENGTH:
            conversation, ease = f"{seed}-{number}", chance.gauss(0.7, 0.1)
        new = rollout_point("a", NAME, conversation) < method.share
        failed = chance.random() < (release.failing if new else Release().failing)
        served += new
        method.turn(ts, name, conversation, new, failed)
        if not failed and chance.random() < JUDGED:
            level = ease + 0.03 * math.sin(2 * math.pi * ts / DAY) - release.loss * new
            rating = min(max(round(4 * chance.gauss(level, 0.12)), 0), 4)
            unjudged.append((ts + JUDGE_LAG, name, new, rating / 4))
        while unjudged and unjudged[0][0] <= ts:
            method.score(*unjudged.popleft()[1:])
        if method.state != "ramping":
            afterwards = (last - number - 1) * (method.state == "promoted")
            return Result(method.state, (ts - START) / DAY, served + afterwards)
    return Result("ramping", DAYS, served)
