"""One measure, such as a judge's scores, on the candidate's turns and on the usual ones.

The two are compared only within a stage, during which the share stood still. A trend that both
follow therefore cancels, however the share has changed.
"""

import math
from collections.abc import Iterable
from typing import NamedTuple

from msgspec import Struct, field

from trimtab.core.sequential import boundary
from trimtab.processors.store.packed import Doubles

# Turns of one conversation move together. Hashing conversations into a fixed number of clusters
# keeps the intervals honest about that, in memory that does not grow.
CLUSTERS = 64
ROUNDING = 1e-9  # relative; two means that are this close are the same
FEWEST = 10  # conversations on each side; with fewer, nothing is said
# A difference is worth finding early, while harm is being done. That two things are alike takes
# hundreds of conversations anyway. Each boundary is tightest where it is needed.
EARLY, LATE = 3, 60  # the `mixture` of each
# Two-sided, so each mistake has half. A difference is sought in several measures, and so gets less.
DIFFERS_ALPHA, ALIKE_ALPHA = 0.07, 0.1


class Gap(NamedTuple):
    """The candidate against the usual setting. `gain` is positive where the candidate is better."""

    candidate: float
    usual: float
    gain: float
    doubt: float  # a gain or a loss beyond this is sure, however often it is looked at
    downside: float  # the true gain is surely no less than `gain` less this
    conversations: int  # on the side that has fewer
    balance: float  # how fast evidence has come, against an even split

    @property
    def low(self) -> float:
        return self.gain - self.downside

    @property
    def high(self) -> float:
        return self.gain + self.doubt


class Spread(NamedTuple):
    variance: float  # of one value, with its likeness to the rest of its conversation
    conversations: int
    largest_share: float  # of the values, that one more long conversation would have


def _zeros() -> Doubles:
    return Doubles(bytes(8 * CLUSTERS))


class Side(Struct, array_like=True):
    counts: Doubles = field(default_factory=_zeros)  # by cluster
    sums: Doubles = field(default_factory=_zeros)
    stages: dict[int, tuple[float, float]] = {}  # count and sum

    def add(self, stage: int, cluster: int, count: float, value: float) -> None:
        self.counts[cluster] += count
        self.sums[cluster] += value
        n, total = self.stages.get(stage, (0.0, 0.0))
        self.stages[stage] = n + count, total + value

    def spread(self) -> Spread:
        counts, n = self.counts, sum(self.counts)
        filled = CLUSTERS - counts.count(0.0)
        if n <= 0 or filled < 2:
            return Spread(0.0, 0, 1.0)
        mean = sum(self.sums) / n
        scatter = sum((s - mean * c) ** 2 for c, s in zip(counts, self.sums, strict=True))
        if math.sqrt(scatter) < ROUNDING * abs(mean) * n:
            scatter = 0.0
        # Clusters fill unevenly by as much as conversations are long.
        length = max(1.0, sum(c * c for c in counts) / n - n / CLUSTERS)
        # The empty clusters say how many conversations there were, until few are left.
        by_gaps = -CLUSTERS * math.log(max(1 - filled / CLUSTERS, 1 / CLUSTERS))
        conversations = round(min(n, max(by_gaps, n / length)))
        return Spread(scatter / n * filled / (filled - 1), conversations, length / (n + length))


class BothSides(Struct, array_like=True):
    candidate: Side = field(default_factory=Side)
    usual: Side = field(default_factory=Side)

    def gap(self, ratio: float | None = None) -> Gap | None:
        """Of values in [0, 1] with 1 best; or of amounts, against `ratio` times the usual one.

        None while either side has no value.
        """
        weight = count = ours = theirs = our_error = their_error = 0.0
        for stage, (n, total) in self.candidate.stages.items():
            usual_n, usual_total = self.usual.stages.get(stage, (0.0, 0.0))
            if n > 0 and usual_n > 0:
                w = n * usual_n / (n + usual_n)
                weight, count = weight + w, count + n + usual_n
                ours, theirs = ours + w * total / n, theirs + w * usual_total / usual_n
                our_error, their_error = our_error + w * w / n, their_error + w * w / usual_n
        if not weight:
            return None
        ours, theirs = ours / weight, theirs / weight
        our_error, their_error = our_error / weight**2, their_error / weight**2
        own, other = self.candidate.spread(), self.usual.spread()
        units = min(own.conversations, other.conversations)
        bar = theirs if ratio is None else ratio * theirs
        # Two constants have no spread, so a rounding error would pass for a sure difference.
        gain = (
            0.0
            if math.isclose(ours, bar, rel_tol=ROUNDING)
            else ours - bar
            if ratio is None
            else bar - ours
        )
        doubt = downside = math.inf
        if units >= FEWEST:
            their_variance = other.variance * (ratio or 1.0) ** 2
            # A few conversations can be alike by luck, so the wider spread stands for both sides.
            cautious = max(own.variance, their_variance) * (our_error + their_error)
            variance = own.variance * our_error + their_variance * their_error
            if ratio is None:  # a flawless record proves little: the next conversation may fail
                variance += (ours * own.largest_share) ** 2
                cautious += (theirs * other.largest_share) ** 2
            doubt = boundary(units, DIFFERS_ALPHA, EARLY) * math.sqrt(cautious)
            downside = boundary(units, ALIKE_ALPHA, LATE) * math.sqrt(variance)
        return Gap(ours, theirs, gain, doubt, downside, units, 4 * weight / count)


def weighted(parts: Iterable[tuple[float, Gap]]) -> Gap:
    """Metrics of one turn move together, so their errors are added in full."""
    weights, gaps = zip(*parts, strict=True)
    candidate, usual, gain, doubt, downside = (
        sum(weight * gap[place] for weight, gap in zip(weights, gaps, strict=True))
        for place in range(5)
    )
    fewest = min(gaps, key=lambda gap: gap.conversations)
    return Gap(candidate, usual, gain, doubt, downside, fewest.conversations, fewest.balance)
