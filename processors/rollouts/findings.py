"""What a comparison has shown, in words and as a report."""

import math

from trimtab.processors.rollouts.comparison import AMOUNTS, FAILURES, QUALITY
from trimtab.processors.rollouts.tally import Gap
from trimtab.wire.reports.rollouts import Measure


def describe(name: str, gap: Gap) -> str:
    if name in FAILURES:
        what = "tool calls" if name == "tools" else name
        ours, theirs = _failed(gap.candidate), _failed(gap.usual)
        return f"{ours:.1%} of its {what} failed against {theirs:.1%} without it"
    digits = ".3f" if name == QUALITY else ".3g"
    return f"its {name} was {gap.candidate:{digits}} against the usual {gap.usual:{digits}}"


def measures(gaps: dict[str, Gap], margin: float, ratios: dict[str, float]) -> dict[str, Measure]:
    """Each as people read it: failures as a share that failed, and amounts in their own units."""
    found = {}
    for name, gap in gaps.items():
        ours, theirs = gap.candidate, gap.usual
        below, above, limit = gap.downside, gap.doubt, None
        if name == QUALITY:
            limit = -margin
        elif name in AMOUNTS:
            below, above = above, below
            limit = (ratios[name] - 1) * theirs if name in ratios else None
        else:
            name = f"failed_{name}"
            ours, theirs, below, above, limit = _failed(ours), _failed(theirs), above, below, margin
        difference = ours - theirs
        most = math.inf if name in AMOUNTS else 1.0
        ends = max(difference - below, -most), min(difference + above, most)
        low, high = ends if gap.doubt < math.inf else (None, None)
        found[name] = Measure(ours, theirs, difference, low, high, limit, gap.conversations)
    return found


def _failed(succeeded: float) -> float:
    return min(max(0.0, round(1 - succeeded, 9)), 1.0)
