"""The extended state observer, for `score = level + gain * (effort - start) + noise`.

Three Kalman filters assume that the level is calm, is drifting, or has just jumped. They are
blended by how well each predicts the scores (the interacting multiple model filter of Blom and
Bar-Shalom, 1988), so the bandwidth follows the noise and rises after a change. It is fed the
effort that each scored turn really ran under, which takes the judge's delay out of the loop.

A step is one pool of scores: a single score for a quiet agent, a second's worth for a busy one.
"""

import math
from typing import Self

from msgspec import Struct
from msgspec.structs import astuple, replace

# The level's variance per step when calm, drifting and jumping.
LEVEL_VARIANCES = (0.001**2, 0.012**2, 0.11**2)
GAIN_SD = 0.3  # before any evidence: from useless knobs to twice the usual gain
GAIN_VARIANCE = 0.002**2  # per step, so that old evidence about the gain ages
GAIN_LEAK = 0.002  # per step. Closed-loop data inflate the gain; the excess leaks away
TAILS = 6.0  # Student's degrees of freedom for the judge's noise: one outlier is not a jump
FIRST_NOISE = 0.08**2  # variance of one score, until it has been measured
NOISE_STEPS = 100  # memory of the noise estimate
NOISE_RANGE = (1e-4, 12.0)  # one sample of it: at least this, and at most so many times the last
SHARED_NOISE = 0.004**2  # what no pool averages away, such as the bend in the true response
PASS_FAIL_NOISE = 0.1  # floor on p(1 - p), or a run of passes would look exact

Switching = tuple[tuple[float, float, float], ...]


def _switching(drift: float, jump: float, settle: float) -> Switching:
    """For each regime, the chance per step of entering it from calm, drifting and jumped."""
    return (
        (1 - drift - jump, settle, 0.8 - jump),
        (drift, 1 - settle - jump, 0.2),
        (jump, jump, jump),
    )


GRADED = _switching(drift=0.0025, jump=0.0015, settle=0.01)
# One pass or fail is weak evidence of a change, so change must be expected sooner.
PASS_FAIL = _switching(drift=0.005, jump=0.015, settle=0.01)


class Belief(Struct, array_like=True, frozen=True, gc=False):
    """A normal distribution over the level and the gain."""

    level: float
    gain: float
    level_variance: float
    covariance: float
    gain_variance: float

    def quality(self, lift: float) -> float:
        """The score expected at `lift`, which is effort less the starting effort."""
        return self.level + self.gain * lift

    def variance(self, lift: float) -> float:
        """Of `quality(lift)`."""
        spread = self.level_variance + lift * (2 * self.covariance + lift * self.gain_variance)
        return max(spread, 0.0)


class Observer(Struct, array_like=True):
    regimes: list[Belief]
    weights: list[float]
    noise: float = FIRST_NOISE
    pass_fail: bool = True  # until a score is neither 0 nor 1
    steps: int = 0
    last: tuple[float, float, int] = (0.0, 0.0, 0)  # the previous pool's mean, lift and size

    @classmethod
    def expecting(cls, level: float, level_sd: float, gain: float) -> Self:
        return cls([Belief(level, gain, level_sd**2, 0.0, GAIN_SD**2)] * 3, [0.6, 0.4, 0.0])

    def belief(self) -> Belief:
        return _blend(self.regimes, *self.weights)

    def score_variance(self) -> float:
        if self.pass_fail:
            return _pass_fail_variance(self.belief().quality(self.last[1]))
        return self.noise

    def advance(self, lift: float, usual_gain: float) -> None:
        """Let one step pass, in which the regime, the level and the gain may all change."""
        calm, drifting, jumped = self.weights
        regimes, weights = [], []
        switching = PASS_FAIL if self.pass_fail else GRADED
        for (a, b, c), variance in zip(switching, LEVEL_VARIANCES, strict=True):
            a, b, c = a * calm, b * drifting, c * jumped
            weight = a + b + c
            mixed = _blend(self.regimes, a / weight, b / weight, c / weight)
            regimes.append(_age(mixed, variance, lift, usual_gain))
            weights.append(weight)
        self.regimes, self.weights = regimes, weights

    def measure(self, lift: float, scores: list[float]) -> None:
        """Take in scores of turns that all ran at `lift`."""
        size = len(scores)
        mean = sum(scores) / size
        self.pass_fail = self.pass_fail and scores.count(0) + scores.count(1) == size
        regimes, weights, gain = [], [], 0.0
        for belief, weight in zip(self.regimes, self.weights, strict=True):
            corrected, likelihood = self._correct(belief, lift, mean, size)
            regimes.append(corrected)
            weights.append(weight * likelihood + 1e-12)  # no regime is ever ruled out
            gain += weight * belief.gain
        total = sum(weights)
        self.regimes, self.weights = regimes, [weight / total for weight in weights]
        self._learn_noise(mean, lift, size, gain)

    def doubt_level(self, sd: float) -> None:
        """Something has changed the level by about `sd`. What is known of the gain stays."""
        self.regimes = [replace(b, level_variance=b.level_variance + sd**2) for b in self.regimes]
        self.last = (0.0, self.last[1], 0)

    def rebase(self, shift: float, forget_gain: bool) -> None:
        """The starting effort has risen by `shift`, or the knobs have changed."""
        belief = self.belief()
        gain_variance, covariance = belief.gain_variance, belief.covariance
        if forget_gain:  # only the quality where turns last ran is still known
            lift = self.last[1]
            gain_variance, covariance = GAIN_SD**2, -lift * GAIN_SD**2
            variance = belief.variance(lift) - lift * covariance
            belief = Belief(belief.level, belief.gain, variance, covariance, gain_variance)
        covariance += shift * gain_variance
        level, variance = belief.quality(shift), belief.variance(shift)
        self.regimes = [Belief(level, belief.gain, variance, covariance, gain_variance)] * 3
        self.last = (self.last[0], self.last[1] - shift, self.last[2])

    def _correct(self, belief: Belief, lift: float, mean: float, size: int) -> tuple[Belief, float]:
        """One Kalman correction, and the likelihood of the pool under `belief`."""
        level, gain, level_variance, covariance, gain_variance = astuple(belief)
        expected = level + gain * lift
        miss = mean - expected
        noise = _pass_fail_variance(expected) if self.pass_fail else self.noise
        with_level = level_variance + covariance * lift
        with_gain = covariance + gain_variance * lift
        variance = with_level + with_gain * lift + (noise + SHARED_NOISE * (size - 1)) / size
        if self.pass_fail and size == 1:
            likelihood = min(max(expected if mean else 1 - expected, 0.05), 0.95)
        else:
            surprise = 1 + miss * miss / (TAILS * variance)
            likelihood = surprise ** (-(TAILS + 1) / 2) / math.sqrt(variance)
        to_level, to_gain = with_level / variance, with_gain / variance
        corrected = Belief(
            level + to_level * miss,
            gain + to_gain * miss,
            level_variance - to_level * with_level,
            covariance - to_level * with_gain,
            gain_variance - to_gain * with_gain,
        )
        return corrected, likelihood

    def _learn_noise(self, mean: float, lift: float, size: int, gain: float) -> None:
        """Successive differences measure the judge's noise and ignore slow disturbances."""
        last_mean, last_lift, last_size = self.last
        self.last = (mean, lift, size)
        if last_size:
            self.steps += 1
            change = mean - last_mean - gain * (lift - last_lift)
            sample = change * change / (1 / size + 1 / last_size)
            sample = min(max(sample, NOISE_RANGE[0]), NOISE_RANGE[1] * self.noise)
            self.noise += (sample - self.noise) / min(self.steps + 3, NOISE_STEPS)


def _pass_fail_variance(rate: float) -> float:
    return max(rate * (1 - rate), PASS_FAIL_NOISE)


def _age(belief: Belief, level_step: float, lift: float, usual_gain: float) -> Belief:
    """The gain changes about the operating point, which leaves the quality there as it was."""
    level, gain, level_variance, covariance, gain_variance = astuple(belief)
    gain_step = GAIN_VARIANCE if gain_variance < GAIN_SD**2 else 0.0
    excess = GAIN_LEAK * (gain - usual_gain) if gain > usual_gain else 0.0
    return Belief(
        level + excess * lift,
        gain - excess,
        level_variance + level_step + gain_step * lift * lift,
        covariance - gain_step * lift,
        gain_variance + gain_step,
    )


def _blend(regimes: list[Belief], a: float, b: float, c: float) -> Belief:
    """The normal with the mean and covariance of a mixture. Unrolled: this is the hot spot."""
    (l0, g0, ll0, lg0, gg0), (l1, g1, ll1, lg1, gg1), (l2, g2, ll2, lg2, gg2) = map(
        astuple, regimes
    )
    level, gain = a * l0 + b * l1 + c * l2, a * g0 + b * g1 + c * g2
    l0, l1, l2, g0, g1, g2 = l0 - level, l1 - level, l2 - level, g0 - gain, g1 - gain, g2 - gain
    return Belief(
        level,
        gain,
        a * (ll0 + l0 * l0) + b * (ll1 + l1 * l1) + c * (ll2 + l2 * l2),
        a * (lg0 + l0 * g0) + b * (lg1 + l1 * g1) + c * (lg2 + l2 * g2),
        a * (gg0 + g0 * g0) + b * (gg1 + g1 * g1) + c * (gg2 + g2 * g2),
    )
