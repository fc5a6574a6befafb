"""A departure from the baseline: when it began, what kind it is, and when it is over."""

import math
from collections.abc import Sequence
from operator import mul
from typing import Literal

import msgspec
import numpy as np

from trimtab.alerts.lifecycle import DEEPER
from trimtab.core.units import DAY
from trimtab.processors.monitor.baseline import LEVEL, MIN_EFFECT, SPREAD, Baseline
from trimtab.processors.monitor.history import Histograms

Kind = Literal["rose", "fell", "widened", "narrowed"]
KINDS: tuple[Kind, ...] = ("rose", "fell", "widened", "narrowed")  # by side

CALM_SD = 0.3  # this close to the baseline, in sd of one value, is back to normal
CALM_SHARE = 0.2  # so is this share of a large shift
CALM_STRICTNESS = 7.0  # log-odds against resolving while the shift is twice that
CALM_HOLD = 900.0  # seconds of calm to wait for, or half the incident's length if that is less
CALM_PATIENCE = 3 * DAY  # after this much calm, wander is no longer a reason to doubt it
LEVEL_Z = 2.5  # a change of shape is renamed once the mean has moved this surely
DEEPER_STEP = 0.05  # the least deepening that is news
DEEPER_PROOF = 0.6  # of the healthy boundary; noise must first cross the gap to the deeper line


class Run(msgspec.Struct, array_like=True):
    """A stretch of values, with the sums of their residuals in each feature."""

    since: float
    n: int = 0
    sums: list[float] = msgspec.field(default_factory=lambda: [0.0, 0.0])

    def add(self, n: int, level: float, spread: float) -> None:
        self.n += n
        self.sums[LEVEL] += level
        self.sums[SPREAD] += spread


class Incident(msgspec.Struct):
    side: int
    counts: list[int]  # of every value since the onset
    shifted: Run  # from the onset to the start of the calm
    calm: Run  # the newest values, for as long as they look normal on the whole
    depth: float = 1.0  # for the lifecycle; it doubles at each deepening
    size: float = 1.0  # the shift that a deepening is measured against
    deeper: Run | None = None  # the newest values, for as long as they look materially worse
    deepened: Run | None = None  # the last of those to be proved
    settling: bool = False  # all values since the last verdict look worse, so it only understated

    @property
    def kind(self) -> Kind:
        return KINDS[self.side]

    @property
    def onset(self) -> float:
        return self.shifted.since

    def shift(self, feature: int = LEVEL) -> float:
        """Its mean distance from what the baseline expects at those hours."""
        return self.shifted.sums[feature] / self.shifted.n

    def variance(self, table: Sequence[float]) -> float:
        n = sum(self.counts)
        mean = sum(map(mul, self.counts, table)) / n
        squares: float = sum(c * (x - mean) ** 2 for c, x in zip(self.counts, table, strict=True))
        return squares / n

    def follow(
        self, baseline: Baseline, ts: float, bins: bytearray, level: float, spread: float
    ) -> bool:
        """Take in a block of values and their summed residuals. True if the incident is over."""
        for index in bins:
            self.counts[index] += 1
        if not self.calm.n:
            self.calm.since = ts
        self.calm.add(len(bins), level, spread)

        feature, sign = self.side // 2, 1 - 2 * (self.side % 2)
        noise = baseline.features[feature].noise
        size = sign * self.shift(feature)
        normal = max(CALM_SD * math.sqrt(noise.variance), 2 * math.sqrt(noise.wander), MIN_EFFECT)
        line = max(min(size / 2, normal), CALM_SHARE * size, MIN_EFFECT / 2)
        margin = self.calm.n * line - sign * self.calm.sums[feature]
        if margin <= 0:
            self.shifted.add(self.calm.n, *self.calm.sums)
            self.calm = Run(ts)
            self.rename(baseline)
            return False

        calm_for = ts - self.calm.since
        if calm_for < min(CALM_HOLD, (self.calm.since - self.onset) / 2):
            return False
        extra = max(self.variance(baseline.features[feature].table) - noise.variance, 0)
        variance = noise.variance + extra * 2 * line / max(size, 2 * line)
        margin = min(margin, 2 * self.calm.n * line)  # an overshoot is no proof of calm
        if margin < CALM_STRICTNESS * noise.dispersion * variance / (2 * line):
            return False
        # One lucky day must not end a small lasting shift: leaving takes as much proof as entering.
        change = self.calm.n * size - sign * self.calm.sums[feature]
        return calm_for > CALM_PATIENCE or bool(change > noise.boundary(self.calm.n, variance))

    def deepens(self, baseline: Baseline, ts: float, n: int, level: float) -> bool:
        """Take in a block's summed residual. True if the level has surely left `size` behind.

        Under a change of shape it is a fall that is looked for.
        """
        if self.deepened is None:  # the values that set off an incident overstate it
            self.size = min(self.size, max(abs(self.shift(LEVEL)), abs(self.shift(SPREAD)) / 2))
        sign = 1 if self.kind == "rose" else -1
        line = max(DEEPER * self.size, self.size + DEEPER_STEP)
        run = self.deeper or Run(ts)
        run.add(n, level, 0.0)
        excess = sign * run.sums[LEVEL] - run.n * line
        self.deeper = run if excess > 0 else None
        if excess <= 0:
            self.settling = False
            return False
        feature = baseline.features[LEVEL]
        variance = max(self.variance(feature.table), feature.noise.variance)
        if excess < feature.noise.boundary(run.n, variance) * DEEPER_PROOF:
            return False
        size = abs(run.sums[LEVEL]) / run.n
        self.depth *= 1 if self.settling else 2
        self.size, self.deeper, self.deepened, self.settling = size, None, run, True
        return True

    def rename(self, baseline: Baseline) -> None:
        """A moved mean also moves the spread about the old mean, so name the larger change."""
        if len(baseline.features) == 1:
            return
        level, spread, was = self.shift(LEVEL), self.shift(SPREAD), self.side
        if self.side // 2 == LEVEL:
            if abs(level) < abs(spread) / 2:
                self.side = 2 * SPREAD + (spread < 0)
        elif abs(level) > 0.8 * abs(spread):
            variance = self.variance(baseline.features[LEVEL].table)
            if level**2 * self.shifted.n > LEVEL_Z**2 * variance:
                self.side = 2 * LEVEL + (level < 0)
        if self.side != was and self.deepened is None:
            self.size, self.deeper = 1.0, None


def begin(baseline: Baseline, lane: int, rows: Histograms) -> Incident:
    """The incident that `lane` has found among `rows`, from its most likely onset."""
    side = baseline.sides[lane]
    residuals = [feature.residuals(rows) for feature in baseline.features]
    sums = np.cumsum((1 - 2 * (side % 2)) * residuals[side // 2][::-1])
    n = np.cumsum(rows.counts.sum(axis=1)[::-1])
    # Page's estimate, where the lane last stood at zero, bounds the search. Within it, the
    # likelihood of a step of unknown size is greatest where sum / sqrt(n) is.
    reach = int(np.argmax(sums - n * baseline.allowances[lane])) + 1
    length = int(np.argmax(sums[:reach] / np.sqrt(n[:reach]))) + 1
    totals = [float(residual[-length:].sum()) for residual in residuals]
    shifted = Run(float(rows.start[-length]), int(n[length - 1]), [*totals, 0.0][:2])
    counts = rows.counts[-length:].sum(axis=0).astype(int).tolist()
    incident = Incident(side, counts, shifted, Run(shifted.since), settling=True)
    incident.rename(baseline)
    return incident
