"""Whether the agent now scores less than it did at the same effort, by its raw scores alone.

The observer cannot say. Quality that holds while effort climbs is what a hidden fall looks like,
and also what a useless knob looks like, and the observer settles that by its guess of the gain.
Here the gain is measured, in two ways, and its error counts against the evidence.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple, Self

from msgspec import Struct, field
from msgspec.structs import astuple

FEWEST = 30  # scores that make a reference; the first so many join it whatever they show
LATELY = 6  # steps that the observer may take to notice a fall
BLOCK_STEPS = 25
BLOCKS = 16  # at so many, neighbours are merged, so that a long disturbance is still covered
FOUND_ITS_LEVEL = 100  # calm scores; a new loop's first climb is no jiggle
JIGGLE_STEPS = 15  # memory of the effort from which a move is measured
JIGGLE = 0.15  # effort; a larger move is an answer to a change, and says no more about the gain
NO_SPREAD = 1e-3  # stands in for the spread of an effort that never moved
# Standard errors. A loop feeds its noise back, so a line fitted to it has the wide tails of a
# unit-root test with a break. The jiggles' estimate is normal.
SURE_BY_FIT, SURE_BY_JIGGLES = 5.5, 4.0
DOUBT = 2.0  # standard errors
SETTLED = 500  # calm scores; with fewer, the start of a slide has flattened their line


class LineSums(Struct, array_like=True, gc=False):
    """Of scores and their efforts: enough to fit a line."""

    since: float = 0.0
    n: float = 0.0
    effort: float = 0.0
    score: float = 0.0
    effort_squared: float = 0.0
    product: float = 0.0

    @classmethod
    def of(cls, since: float, effort: float, n: float, total: float) -> Self:
        return cls(since, n, n * effort, total, n * effort * effort, total * effort)

    def __add__(self, later: Self) -> "LineSums":
        return LineSums(
            self.since,
            self.n + later.n,
            self.effort + later.effort,
            self.score + later.score,
            self.effort_squared + later.effort_squared,
            self.product + later.product,
        )

    def faded(self, keep: float) -> "LineSums":
        return LineSums(self.since, *[keep * part for part in astuple(self)[1:]])

    def spread(self) -> float:
        return self.effort_squared - self.effort**2 / self.n

    def covariation(self) -> float:
        return self.product - self.effort * self.score / self.n


class Gain(Struct, gc=False):
    value: float
    variance: float  # for scores whose own variance is 1


class Jiggles(Struct, array_like=True, gc=False):
    """The gain, from how scores answer the small moves that noise causes.

    A move is decided before its scores exist, so it is a valid instrument. A slow slide, which
    flattens a fitted line, leaves this as it is.
    """

    effort: float | None = None  # of late
    answer: float = 0.0
    moved: float = 0.0
    squares: float = 0.0

    def add(self, effort: float, n: int, surplus: float, keep: float) -> None:
        recent = effort if self.effort is None else self.effort
        jiggle = min(max(effort - recent, -JIGGLE), JIGGLE)
        self.answer = keep * self.answer + jiggle * surplus
        self.moved = keep * self.moved + n * jiggle * (effort - recent)
        self.squares = keep * self.squares + n * jiggle * jiggle
        self.effort = recent + (effort - recent) / JIGGLE_STEPS

    def gain(self) -> Gain:
        moved = self.moved + NO_SPREAD
        return Gain(self.answer / moved, (self.squares + NO_SPREAD) / moved**2)


class Fall(NamedTuple):
    size: float
    error: float
    since: float


class Change(Struct):
    """One metric's scores in calm times, and since the loop began to suspect a disturbance."""

    calm: LineSums = field(default_factory=LineSums)
    lately: list[LineSums] = []  # the last calm steps, which may be what raises a suspicion
    blocks: list[LineSums] = []
    steps: int = 0  # in the newest block
    jiggles: Jiggles = field(default_factory=Jiggles)

    def add(self, effort: float, n: int, total: float, calm: bool, now: float, keep: float) -> None:
        """`calm` must not depend on these scores. What was learnt fades to `keep` of its weight."""
        if self.calm.n >= FOUND_ITS_LEVEL:
            self.jiggles.add(effort, n, total - n * self.calm.score / self.calm.n, keep)
        step = LineSums.of(now, effort, n, total)
        if calm or self.calm.n < FEWEST:
            self.blocks = []
            self.lately.append(step)
            if len(self.lately) > LATELY:
                least = FEWEST / max(self.calm.n, FEWEST)  # however long the agent was idle
                self.calm = self.calm.faded(max(keep, least)) + self.lately.pop(0)
        elif self.blocks and self.steps < BLOCK_STEPS:
            self.blocks[-1] += step
            self.steps += 1
        else:
            if len(blocks := self.blocks) >= BLOCKS:
                self.blocks = [a + b for a, b in zip(blocks[::2], blocks[1::2], strict=True)]
            self.blocks.append(step)
            self.steps = 1

    def proven(self, noise: float, least: float) -> Fall | None:
        """The surest fall of over `least`, if one is beyond doubt. `noise` is a score's sd."""
        if self.calm.n < FEWEST:
            return None
        calm, jiggled = self.calm, self.jiggles.gain()
        spread, covariation = calm.spread() + NO_SPREAD, calm.covariation()
        usual, usual_effort = calm.score / calm.n, calm.effort / calm.n
        best, found = 1.0, None
        for window in self._windows():
            both = spread + window.spread()
            fitted = (covariation + window.covariation()) / both
            drop, lift = usual - window.score / window.n, window.effort / window.n - usual_effort
            if drop + max(fitted * lift, jiggled.value * lift) <= least:
                continue  # as it nearly always is
            for gain, sure in (Gain(fitted, 1 / both), SURE_BY_FIT), (jiggled, SURE_BY_JIGGLES):
                fall = self._fall(window, gain, noise)
                if fall.size > least and (margin := fall.size / (sure * fall.error)) > best:
                    best, found = margin, (fall, gain)
        return self._traced_back(*found) if found else None

    def unsteered(self, start: float, noise: float) -> tuple[float, float]:
        """Quality at the effort `start`, by the gain of calm times: then, and at the worst now."""
        calm, newest = self.calm, sum(self.blocks[-3:], LineSums())
        if not (calm.n and newest.n):
            return 1.0, 0.0
        spread = calm.spread() + NO_SPREAD
        gain = calm.covariation() / spread
        then, now = (
            each.score / each.n + gain * (start - each.effort / each.n) for each in (calm, newest)
        )
        if calm.n < SETTLED:
            return then, 0.0
        lift = newest.effort / newest.n - start
        return then, now - DOUBT * noise * math.sqrt(1 / newest.n + lift * lift / spread)

    def _windows(self) -> Iterator[LineSums]:
        """Each run of blocks that ends now: a slide has no one moment at which it began."""
        window = LineSums()
        for block in reversed(self.lately + self.blocks):
            window = block + window
            if window.n >= BLOCK_STEPS:
                yield window

    def _fall(self, window: LineSums, gain: Gain, noise: float) -> Fall:
        calm = self.calm
        lift = window.effort / window.n - calm.effort / calm.n
        size = calm.score / calm.n - window.score / window.n + gain.value * lift
        variance = 1 / calm.n + 1 / window.n + gain.variance * lift * lift
        return Fall(size, noise * math.sqrt(variance), window.since)

    def _traced_back(self, fall: Fall, gain: Gain) -> Fall:
        """It began with the run of blocks, up to now, that best fits a fall of half its size."""
        lead = most = 0.0
        for block in reversed(self.lately + self.blocks):
            lead += block.n * (self._fall(block, gain, 0.0).size - fall.size / 2)
            if lead > most:
                most, fall = lead, fall._replace(since=block.since)
        return fall
