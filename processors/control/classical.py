"""Runs `pid` or `adrc`, with the gain set that suits the size of the disturbance."""

from msgspec import Struct

from trimtab.processors.control.adrc import AdrcLaw
from trimtab.processors.control.pid import PidLaw
from trimtab.wire.config.control import Control, GainSet

BAND_HYSTERESIS = 0.03  # the disturbance must fall this far under a set's edge to leave the set


def choose_set(sets: tuple[GainSet, ...], size: float, current: int) -> int:
    """The gain set for a disturbance of `size`, counted from 1; 0 is the plain gains."""
    return sum(
        size > gains.above - (BAND_HYSTERESIS if number <= current else 0)
        for number, gains in enumerate(sets, 1)
    )


class ClassicalLaw(Struct, tag="classical"):
    output: float  # before it is rounded to a notch
    law: PidLaw | AdrcLaw | None = None
    gain_set: int = 0

    def step(
        self, control: Control, quality: float, setpoint: float, disturbance: float, top: float
    ) -> float:
        chosen = choose_set(control.gain_sets, abs(disturbance), self.gain_set)
        if chosen != self.gain_set:
            self.gain_set, self.law = chosen, None  # new gains take over from the same output
        gains = control.gain_sets[chosen - 1] if chosen else control
        high = min(top, self.output + control.max_step)
        low = min(high, max(0.0, self.output - control.max_step))
        if control.law == "pid":
            pid = gains.pid or control.pid
            if not isinstance(self.law, PidLaw):
                self.law = PidLaw.at(pid, self.output, setpoint - quality)
            self.output = self.law.step(pid, quality, setpoint, low, high)
        else:
            adrc = gains.adrc or control.adrc
            if not isinstance(self.law, AdrcLaw):
                self.law = AdrcLaw.at(adrc, self.output, quality)
            self.output = self.law.step(adrc, quality, setpoint, low, high)
        return self.output
