"""PID with a filtered derivative and back-calculation against windup.

With `smoothing` and `tracking` at zero it gives the same outputs as simple-pid.
"""

from typing import Self

from msgspec import Struct

from trimtab.wire.config.control import Pid


class PidLaw(Struct, tag="pid"):
    integral: float
    slope: float = 0.0
    last: float | None = None

    @classmethod
    def at(cls, gains: Pid, effort: float, error: float) -> Self:
        """A controller that carries on from `effort` without a bump."""
        return cls(effort - gains.kp * error)

    def step(self, gains: Pid, quality: float, setpoint: float, low: float, high: float) -> float:
        """The next effort, between `low` and `high`."""
        error = setpoint - quality
        # On the measurement, not the error, so that a new setpoint gives no kick.
        change = 0.0 if self.last is None else quality - self.last
        self.last = quality
        self.slope = gains.smoothing * self.slope + (1 - gains.smoothing) * change
        self.integral = min(max(self.integral + gains.ki * error, 0.0), 1.0)
        wanted = gains.kp * error + self.integral - gains.kd * self.slope
        effort = min(max(wanted, low), high)
        if gains.ki:  # with no integral action, nothing would ever undo this
            self.integral += gains.tracking * (effort - wanted)
        return effort
