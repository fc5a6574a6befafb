"""Decides whether an estimated disturbance is worth a look.

The estimate is the gain times the extra effort, so a gain that is too high inflates it. One that
is just over the tolerance therefore counts only if the loop has also left its usual operating
point. Whether it is worth a page is for `change.py` to say.
"""

import math
from typing import NamedTuple

from msgspec import Struct

from trimtab.processors.control.observer import Belief

USUAL_MEMORY = 500  # steps
USUAL_STEPS = 15  # fewest that make an operating point usual
INFLATION = 1.5  # times the tolerance: beyond what a wrong gain makes of a tolerable disturbance
SURELY = 2.0  # standard deviations


class Assessment(NamedTuple):
    high: bool
    gone: bool  # between the two, an alert stays as it is


class Undisturbed(Struct, array_like=True):
    """The mean effort and quality while the disturbance was tolerable."""

    effort: float = 0.0
    quality: float = 0.0
    steps: int = 0
    sure_at_first: bool = False  # the first scores ran at `start`, so no gain distorted them

    def add(self, effort: float, quality: float) -> None:
        self.steps = min(self.steps + 1, USUAL_MEMORY)
        self.effort += (effort - self.effort) / self.steps
        self.quality += (quality - self.quality) / self.steps

    def judge(self, belief: Belief, start: float, excess: float, tolerance: float) -> Assessment:
        known = self.steps >= USUAL_STEPS
        fall = self.quality - belief.quality(self.effort - start) if known else 0.0
        is_new = fall > tolerance / 2
        doubt = SURELY * math.sqrt(belief.variance(0.0))
        is_sure = excess > min(tolerance + doubt, INFLATION * tolerance)
        self.sure_at_first = excess > tolerance and (self.sure_at_first or (is_sure and not known))
        return Assessment(
            high=is_sure or (excess > tolerance and (is_new or self.sure_at_first)),
            gone=excess < tolerance / 2 or (known and fall < tolerance / 4 and not is_sure),
        )
