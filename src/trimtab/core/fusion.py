"""One round's votes into one answer. The client and the engine both run this."""

from bisect import bisect_right
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache, partial
from math import log2
from typing import Literal, NamedTuple, TypeAlias

from trimtab.core.answers import Answer, normalise

Ballot: TypeAlias = tuple[Answer | None, float | None]  # an answer, and the confidence in it
Basis: TypeAlias = Literal["unanimous", "weight", "authority", "near_tie", "no_quorum"]

# Models state round, high confidences, so the bands are narrow near 1 and avoid round numbers.
CONFIDENCE_EDGES = (0.55, 0.725, 0.875, 0.925, 0.975)
ANY_SEGMENT = "*"
TIE_MARGIN = 0.1  # share of the weight cast; a plain 3 to 2 has 0.2
_DIGITS = 9  # sums that differ only by rounding are a tie

band_of = partial(bisect_right, CONFIDENCE_EDGES)


@dataclass(frozen=True, slots=True)
class Rule:
    """How votes count. With the defaults it is a plain majority."""

    weights: dict[str, float] = field(default_factory=dict)
    calibration: dict[str, list[float]] = field(default_factory=dict)  # weight by confidence band
    authority: dict[str, str] = field(default_factory=dict)  # by segment
    labels: dict[str, str] = field(default_factory=dict)  # by normalised answer
    quorum: int = 2
    tie_margin: float = TIE_MARGIN

    def key(self, answer: Answer) -> str:
        """Equal for answers that mean the same."""
        text = normalise(answer)
        return self.labels.get(text, text)


class Tally(NamedTuple):
    winner: str | None  # a key of `camps`; None if nobody answered
    answer: Answer | None
    basis: Basis
    margin: float  # of the heaviest answer over the next, as a share of the weight cast
    weights: dict[str, float]  # of each member that answered
    camps: dict[str, list[str]]  # who gave each answer
    support: dict[str, float]  # the weight behind each answer
    entropy: float
    disagreement: float

    @property
    def escalate(self) -> bool:
        return self.basis in ("near_tie", "no_quorum")


@lru_cache(maxsize=256)
def divergence(counts: Sequence[int]) -> tuple[float, float]:
    """The entropy in bits of answers given these many times, and the share of pairs that differ."""
    n = sum(counts)
    if len(counts) < 2:
        return 0.0, 0.0
    entropy = sum(count / n * log2(n / count) for count in sorted(counts))
    return entropy, sum(count * (n - count) for count in counts) / (n * (n - 1))


def fuse(votes: Mapping[str, Ballot], rule: Rule, segment: str | None = None) -> Tally:
    camps, weights, support = _count(votes, rule)
    if not camps:
        return Tally(None, None, "no_quorum", 0.0, weights, camps, support, 0.0, 0.0)
    basis: Basis
    if len(camps) == 1:
        winner, margin, basis = next(iter(camps)), 1.0, "unanimous"
    else:
        winner, margin = _heaviest(support, camps, votes)
        basis = "weight" if margin > rule.tie_margin else "near_tie"
        if rule.authority and (ruling := _ruling(camps, rule.authority, segment)):
            winner, basis = ruling, "authority"
    if len(weights) < rule.quorum:
        basis = "no_quorum"
    answer = votes[min(camps[winner])][0]
    if rule.labels and answer is not None:
        answer = rule.labels.get(normalise(answer), answer)
    entropy, disagreement = divergence(tuple(map(len, camps.values())))
    return Tally(winner, answer, basis, margin, weights, camps, support, entropy, disagreement)


def _count(
    votes: Mapping[str, Ballot], rule: Rule
) -> tuple[dict[str, list[str]], dict[str, float], dict[str, float]]:
    camps: dict[str, list[str]] = {}
    weights: dict[str, float] = {}
    support: dict[str, float] = {}
    key_of = rule.key if rule.labels else normalise
    for member, (answer, confidence) in votes.items():
        if answer is None or not (key := key_of(answer)):
            continue
        if confidence is not None and member in rule.calibration:
            weight = rule.calibration[member][band_of(confidence)]
        elif member in rule.weights:
            weight = rule.weights[member]
        else:  # a newcomer counts for as little as anyone, until it has a record
            weight = min(rule.weights.values(), default=1.0)
        weights[member] = weight
        if key in camps:
            camps[key].append(member)
            support[key] += weight
        else:
            camps[key], support[key] = [member], weight
    if camps and not any(support.values()):  # only members with no weight answered
        return _count(votes, Rule(labels=rule.labels))
    return camps, weights, support


def _heaviest(
    support: dict[str, float], camps: dict[str, list[str]], votes: Mapping[str, Ballot]
) -> tuple[str, float]:
    """An exact tie goes to the more confident side, and never depends on the order of votes."""
    *_, second, first = sorted(support, key=support.__getitem__)
    margin = round((support[first] - support[second]) / sum(support.values()), _DIGITS)
    if not margin:
        tied = [key for key in sorted(support) if not round(support[first] - support[key], _DIGITS)]
        first = max(tied, key=lambda key: sum(sorted(votes[m][1] or 0.0 for m in camps[key])))
    return first, margin


def _ruling(
    camps: dict[str, list[str]], authority: dict[str, str], segment: str | None
) -> str | None:
    member = authority.get(segment or ANY_SEGMENT) or authority.get(ANY_SEGMENT)
    return next((key for key, camp in camps.items() if member in camp), None)
