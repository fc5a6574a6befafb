"""First-order linear active disturbance rejection control (Gao, 2003).

It models `quality' = drift + b0 * effort`, observes the drift and cancels it. With
`setpoint_speed` at 1 it gives the same outputs as pyadrc.
"""

import math
from typing import Self

from msgspec import Struct

from trimtab.wire.config.control import Adrc


class AdrcLaw(Struct, tag="adrc"):
    effort: float
    quality: float
    drift: float  # the total disturbance: all that `b0 * effort` does not explain
    target: float  # the setpoint, smoothed
    target_rate: float = 0.0

    @classmethod
    def at(cls, gains: Adrc, effort: float, quality: float) -> Self:
        """A controller at rest at `effort`, which glides from `quality` to its setpoint."""
        return cls(effort, quality, -gains.b0 * effort, quality)

    def step(self, gains: Adrc, quality: float, setpoint: float, low: float, high: float) -> float:
        """The next effort. The observer is told of the limits, so nothing winds up."""
        self._observe(gains, quality)
        self._track(gains.setpoint_speed, setpoint)
        wanted = (gains.bandwidth * (self.target - self.quality) - self.drift) / gains.b0
        self.effort = min(max(wanted, low), high)
        return self.effort

    def _observe(self, gains: Adrc, quality: float) -> None:
        pole = math.exp(-gains.observer_ratio * gains.bandwidth)
        expected = self.quality + self.drift + gains.b0 * self.effort
        miss = quality - expected
        self.quality = expected + (1 - pole**2) * miss
        self.drift += (1 - pole) ** 2 * miss

    def _track(self, speed: float, setpoint: float) -> None:
        """The tracking differentiator: a double pole at 1 - speed, which cannot overshoot."""
        pull = speed**2 * (setpoint - self.target)
        self.target_rate = (1 - speed) ** 2 * self.target_rate + pull
        self.target += self.target_rate
