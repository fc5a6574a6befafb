"""From members' records to the rule by which their votes count."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import accumulate
from math import log

from trimtab.core.answers import label_index
from trimtab.core.fusion import Rule
from trimtab.processors.groups.skill import Skill, log_odds
from trimtab.wire.config.groups import Group

LEAST_LOG_ODDS = 0.01  # a member no better than chance still breaks a tie, and never counts against
TIE_BREAK = 1e-6  # parts equal losses, which no strength could
BROAD_RIDGE = 0.5  # keeping everyone: ten points of error then cost a tenth of the weight
MATTERS = 0.08  # a weight that moves by this share of the heaviest is worth an action
DIGITS = 5


def elastic_net(losses: Sequence[float], beta: float, gamma: float) -> list[float]:
    """The w on the simplex that minimises w·loss + beta·(gamma·|w|₁ + (1 - gamma)·|w|₂²).

    The L1 term is constant there, so only beta·(1 - gamma) matters, and smaller is sparser.
    """
    ridge = beta * (1 - gamma)
    level = min((2 * ridge + total) / k for k, total in enumerate(accumulate(sorted(losses)), 1))
    return [max(0.0, (level - loss) / (2 * ridge)) for loss in losses]


def ridge_keeping(losses: Sequence[float], kept: int) -> float:
    """A value of beta·(1 - gamma) that leaves just this many members any weight.

    No fixed value could: the one at which a member drops out depends on the spread of the losses.
    """
    ranked = sorted(losses)
    entries = [(k * ranked[k - 1] - total) / 2 for k, total in enumerate(accumulate(ranked), 1)]
    if kept >= len(ranked):
        return max(2 * entries[-1], BROAD_RIDGE)
    return (entries[kept - 1] + entries[kept]) / 2


def make_rule(
    group: Group,
    records: Mapping[str, Skill],
    coincidence: float,
    alphas: Mapping[str, float],
    kept: int,
) -> Rule:
    """`kept` is how many members the elastic net keeps."""
    weights = dict.fromkeys(records, 1.0)
    calibration: dict[str, list[float]] = {}
    if group.fusion == "log_odds":
        weights, calibration = _by_log_odds(records, coincidence)
    elif group.fusion == "elastic_net" and records:
        losses = [1 - skill.accuracy + TIE_BREAK * i for i, skill in enumerate(records.values())]
        shares = elastic_net(losses, ridge_keeping(losses, kept), 0.0)
        weights = dict(zip(records, shares, strict=True))
    total = sum(weight * alphas.get(name, 1.0) for name, weight in weights.items())
    scale = {name: alphas.get(name, 1.0) / total for name in records}
    return Rule(
        {name: round(weight * scale[name], DIGITS) for name, weight in weights.items()},
        {name: [round(w * scale[name], DIGITS) for w in own] for name, own in calibration.items()},
        group.authority,
        label_index(group.labels),
        group.answers_needed,
        group.tie_margin,
    )


def differs(old: Rule, new: Rule) -> bool:
    """Whether the change is more than the noise in the records."""
    if old.weights.keys() != new.weights.keys() or old.calibration.keys() != new.calibration.keys():
        return True
    enough = MATTERS * max(new.weights.values(), default=0.0)
    for name, weight in new.weights.items():
        if abs(weight - old.weights[name]) > enough or bool(weight) != bool(old.weights[name]):
            return True
    for name, bands in new.calibration.items():
        if any(abs(a - b) > 2 * enough for a, b in zip(bands, old.calibration[name], strict=True)):
            return True
    return replace(new, weights=old.weights, calibration=old.calibration) != old


def _by_log_odds(
    records: Mapping[str, Skill], coincidence: float
) -> tuple[dict[str, float], dict[str, list[float]]]:
    """Nitzan and Paroush's weights. Agreeing says more, the more ways there are to be wrong."""
    weights, calibration = {}, {}
    for name, skill in records.items():
        weight = log_odds(skill.accuracy) - log(coincidence)
        weights[name] = max(weight, LEAST_LOG_ODDS)
        if offsets := skill.calibration():
            calibration[name] = [max(weight + offset, LEAST_LOG_ODDS) for offset in offsets]
    return weights, calibration
