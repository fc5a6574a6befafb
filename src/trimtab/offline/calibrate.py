"""Fits a reference to good samples, and tries one on new samples."""

import math
import random
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import NamedTuple, TypeAlias

from trimtab.core.slots import ABSENT, Observed, kl_divergence
from trimtab.wire.config.consistency import MAX_SLOTS, MAX_VALUES, Consistency, Slot

Sample: TypeAlias = Mapping[str, Observed]
Shares: TypeAlias = dict[str, dict[str, float]]

PERCENTILE = 0.97  # the 85th, which is often advised, would resample 15% of good outputs
FEWEST = 30  # samples; the largest of fewer falls short of that percentile
BATCHES = 2000  # drawn from plain labels: enough to place the percentile within half a point
DIGITS = 6


class CannotFit(ValueError):
    """The message says what the samples lack."""


class Validation(NamedTuple):
    resample_rate: float
    pooled: dict[str, float]  # each slot's KL, over all the samples together


def are_labels(samples: Sequence[Sample]) -> bool:
    """One label is not a distribution, so such samples are judged several at a time."""
    return all(slot.is_label for sample in samples for slot in sample.values())


def fit(samples: Sequence[Sample], batch: int) -> Consistency:
    if len(samples) < FEWEST:
        raise CannotFit(f"a threshold needs at least {FEWEST} samples; there are {len(samples)}")
    names = sorted({name for sample in samples for name in sample})
    if len(names) > MAX_SLOTS:
        raise CannotFit(f"{len(names)} slots are over the limit of {MAX_SLOTS}; choose with --slot")
    totals = {name: _total(samples, name) for name in names}
    for name, total in totals.items():
        if len(total) > MAX_VALUES:
            raise CannotFit(f"{name!r} has {len(total)} values; a slot may have {MAX_VALUES}")
    # Each is measured against the others alone, as a new output will be.
    distances = sorted(
        _distance(trial, {name: _without(totals[name], _total(trial, name)) for name in names})
        for trial in _trials(samples, batch)
    )
    rank = min(math.ceil(PERCENTILE * (len(distances) + 1)), len(distances))
    slots = [_slot(name, total, len(samples)) for name, total in totals.items()]
    # Identical samples are all at one distance, which rounding must not put over the threshold.
    written = Consistency(slots).shares()
    threshold = max(
        distances[rank - 1], min(_distance(t, written) for t in _trials(samples, batch))
    )
    return Consistency(slots, math.floor(threshold * 10**4 + 1) / 10**4)


def validate(samples: Sequence[Sample], reference: Consistency, batch: int) -> Validation:
    shares = reference.shares()
    if missing := [name for name in shares if not any(name in sample for sample in samples)]:
        raise CannotFit(f"no sample has the slot {missing[0]!r}")
    trials = _trials([{n: s[n] for n in shares if n in s} for s in samples], batch)
    over = sum(_distance(trial, shares) > reference.kl_threshold for trial in trials)
    pooled = {name: kl_divergence(_pool(samples, name), own) for name, own in shares.items()}
    return Validation(over / len(trials), pooled)


def _trials(samples: Sequence[Sample], batch: int) -> list[list[Sample]]:
    """What the client would check at once."""
    if not are_labels(samples):
        labels = (name for sample in samples for name, slot in sample.items() if slot.is_label)
        if name := next(labels, None):
            raise CannotFit(
                f"{name!r} has plain labels where others have distributions; "
                "give every sample in one form, or choose slots with --slot"
            )
        return [[sample] for sample in samples]
    if 2 * batch > len(samples):
        raise CannotFit(f"--samples {batch} needs at least {2 * batch}; there are {len(samples)}")
    # Sorted and seeded, so that the same samples in any order give the same reference.
    ordered = sorted(samples, key=lambda s: sorted((name, *s[name].shares) for name in s))
    draw = random.Random(0)
    return [draw.sample(ordered, batch) for _ in range(BATCHES)]


def _distance(trial: list[Sample], shares: Shares) -> float:
    return sum(kl_divergence(_pool(trial, name), own) for name, own in shares.items())


def _pool(samples: Sequence[Sample], name: str) -> Observed:
    if len(samples) == 1:
        return samples[0].get(name) or Observed({ABSENT: 1.0})
    n = len(samples)
    return Observed({value: total / n for value, total in _total(samples, name).items()}, n)


def _total(samples: Sequence[Sample], name: str) -> dict[str, float]:
    total: Counter[str] = Counter()
    for sample in samples:
        total.update(sample[name].shares if name in sample else [ABSENT])
    return dict(total)


def _without(total: dict[str, float], part: dict[str, float]) -> dict[str, float]:
    rest = {value: max(amount - part.get(value, 0.0), 0.0) for value, amount in total.items()}
    size = sum(rest.values())
    return {value: amount / size for value, amount in rest.items()}


def _slot(name: str, total: dict[str, float], n: int) -> Slot:
    shares = {value: round(amount / n, DIGITS) for value, amount in total.items()}
    values = sorted(shares, key=lambda value: (-shares[value], value))
    return Slot(name, list(values), [shares[value] for value in values])
