"""The default law: go to the effort at which the observer expects the setpoint.

It has no integrator, so there is nothing to wind up and nothing to hand over after a pause.
"""

import math

from msgspec import Struct

from trimtab.core.arms import stable_fraction
from trimtab.processors.actions.knobs import notch
from trimtab.processors.control.observer import Belief
from trimtab.wire.config.control import Control

GAIN_FLOOR = 0.1  # never divide an error by less
CAUTION = 0.6  # shortens moves while the gain is unsure
USEFUL_GAIN = 0.08  # quality that the whole range of effort must buy to be worth its cost
SURELY = 2.0  # standard deviations
PROBE_AFTER = 15  # steps scored at the top, with no proof that it helps
PROBE_BLOCK = 5  # steps for each toss of the coin


def buys_nothing(belief: Belief, until_now: bool) -> bool:
    """Whether the gain is surely too small. Once so, it stays so until the evidence has aged."""
    doubt = SURELY * math.sqrt(belief.gain_variance)
    return belief.gain + (doubt / 2 if until_now else doubt) < USEFUL_GAIN


def effort_for(belief: Belief, quality: float, start: float) -> float:
    return start + (quality - belief.level) / max(belief.gain, GAIN_FLOOR)


class AdaptiveLaw(Struct, tag="adaptive"):
    effort: float
    pinned: int = 0
    probes: int = 0  # steps ever spent probing; seeds the coin
    probing: bool = False
    parked: bool = False

    def step(
        self, control: Control, belief: Belief, setpoint: float, ran: float, top: float
    ) -> float:
        """The next effort, at most `top`. The newest scores ran at the effort `ran`."""
        error = setpoint - belief.quality(self.effort - control.start)
        slope = max(belief.gain, GAIN_FLOOR)
        move = error * slope / (slope**2 + CAUTION * belief.gain_variance)
        self.parked = buys_nothing(belief, self.parked)
        top = min(top, control.start) if self.parked else top
        self.effort = min(notch(self.effort + move, self.effort, control.steps), top)

        # Effort rises just when quality falls, so in closed loop a useless knob looks like a
        # growing disturbance. Only a change made by a coin can tell them apart.
        at_top = self.effort >= top > control.start
        self.pinned = self.pinned + (ran >= top - 1e-6) if at_top else 0
        unproven = belief.gain < SURELY * math.sqrt(belief.gain_variance)
        self.probing = self.pinned > PROBE_AFTER and unproven
        if not self.probing:
            return self.effort
        self.probes += 1
        heads = stable_fraction(str(self.probes // PROBE_BLOCK)) < 0.5
        return control.start if heads else self.effort
