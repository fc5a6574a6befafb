"""How far an output's slots are from a reference, in nats of KL divergence."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from trimtab.core.answers import normalise

ABSENT = ""  # the value of a slot that an output does not fill
SMOOTHING = 0.01  # spread evenly, so that nothing is thought impossible
HALF_COUNT = 0.5  # added to each count: Jeffreys' prior
CHANCE_Z = 5.0  # standard deviations
RESAMPLE_TARGET = 0.08  # of good outputs, at most
_ROUNDING = 1e-4  # a model may report a log-probability just over zero


class Observed(NamedTuple):
    """One slot: the share of each normalised value, and of how many samples if they are counts."""

    shares: dict[str, float]
    n: float | None = None

    @property
    def is_label(self) -> bool:
        return self.n == 1


def observe(slot: Any) -> Observed:
    """From a label, several samples, or each value's probability, log-probability or count.

    Raises ValueError.
    """
    if isinstance(slot, Mapping):
        amounts, n = _amounts(slot)
    else:
        samples = slot if isinstance(slot, list | tuple) else [slot]
        amounts, n = list(Counter(map(_key, samples)).items()), len(samples)
    total = sum(amount for _, amount in amounts)
    if not total:
        return Observed({ABSENT: 1.0})
    shares: dict[str, float] = {}
    for value, amount in amounts:
        shares[value] = shares.get(value, 0.0) + amount / total
    return Observed(shares, n)


def kl_divergence(observed: Observed, reference: Mapping[str, float]) -> float:
    """Values that the reference lacks are taken together, as one more that it gives no chance."""
    pairs = [(observed.shares.get(value, 0.0), share) for value, share in reference.items()]
    if unknown := sum(share for value, share in observed.shares.items() if value not in reference):
        pairs.append((unknown, 0.0))
    k, n, total = len(pairs), observed.n, 0.0
    for seen, expected in pairs:
        p = _blend(seen, k) if n is None else (seen * n + HALF_COUNT) / (n + HALF_COUNT * k)
        total += p * math.log(p / _blend(expected, k))
    return max(total, 0.0)


def chance_kl(values: int, n: float) -> float:
    """What `n` labels from the reference itself stay under: 2n times their KL is chi-squared."""
    return (values + CHANCE_Z * math.sqrt(2 * values)) / (2 * n)


def shares_of(divergences: Mapping[str, float]) -> dict[str, float]:
    """Each slot's part in the whole KL, which is their sum."""
    total = sum(divergences.values())
    return {name: kl / total if total else 0.0 for name, kl in divergences.items()}


def _blend(share: float, k: int) -> float:
    return (1 - SMOOTHING) * share + SMOOTHING / k


def _key(value: Any) -> str:
    if isinstance(value, Mapping | list | tuple):
        raise ValueError("a slot's value must be text, a number or a truth value")
    return ABSENT if value is None else normalise(value)


def _amounts(slot: Mapping[Any, Any]) -> tuple[Sequence[tuple[str, float]], float | None]:
    try:
        numbers = [float(number) for number in slot.values()]
    except (TypeError, ValueError, OverflowError):
        raise ValueError("each value needs a probability, log-probability or count") from None
    if not all(number < math.inf for number in numbers):
        raise ValueError("a probability is infinite or not a number")
    top, n = max(numbers, default=0.0), None
    if top <= _ROUNDING and (min(numbers, default=0.0) < 0 or numbers == [0.0]):
        numbers = [math.exp(number - top) if top > -math.inf else 0.0 for number in numbers]
    elif min(numbers, default=0.0) < 0:
        raise ValueError("probabilities and log-probabilities are mixed")
    elif sum(numbers) > 1 and all(number.is_integer() for number in numbers):
        n = sum(numbers)
    if sum(numbers) == math.inf:
        raise ValueError("the counts are too large")
    return list(zip(map(_key, slot), numbers, strict=True)), n
