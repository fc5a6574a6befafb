"""From one effort to the settings of the declared knobs."""

import math
import re
from collections.abc import Collection, Mapping

from trimtab.wire.config.control import Control, Knob, Setting

HYSTERESIS = 0.13  # notches past the midpoint before the effort moves, so that it does not chatter
_MULTIPLIES_CALLS = re.compile("retr(y|ies)|sampl|attempt|vote|candidate|best_of", re.IGNORECASE)


def notch(wanted: float, current: float, steps: int) -> float:
    """The level of effort nearest to `wanted`, or `current` if that is nearly as close."""
    notches = steps - 1
    if abs(wanted - current) * notches <= 0.5 + HYSTERESIS and 0 < wanted < 1:
        return current
    return round(min(max(wanted, 0.0), 1.0) * notches) / notches


def approach(target: float, current: float, max_step: float, steps: int) -> float:
    """The rate limit: `target`, or the furthest level towards it within `max_step` or one notch."""
    if abs(target - current) <= max_step + 1e-9:
        return target
    notches = steps - 1
    reach = max(1, math.floor(max_step * notches + 1e-9))
    if target > current:
        return min(target, (math.floor(current * notches + 1e-9) + reach) / notches)
    return max(target, (math.ceil(current * notches - 1e-9) - reach) / notches)


def setting(knob: Knob, effort: float) -> Setting:
    low, high = knob.band
    travel = min(max((effort - low) / (high - low), 0.0), 1.0)
    if knob.first is None or knob.last is None:
        return knob.values[min(int(travel * len(knob.values)), len(knob.values) - 1)]
    value = knob.first + travel * (knob.last - knob.first)
    if knob.is_whole:
        return math.floor(value + 0.5)
    return float(f"{value:.6g}")


def settings(control: Control, effort: float) -> dict[str, Setting]:
    """Every knob at `effort`, whatever the trouble."""
    return {name: setting(knob, effort) for name, knob in control.knobs.items()}


def adds_calls(name: str, knob: Knob) -> bool:
    if knob.adds_calls is None:
        return bool(_MULTIPLIES_CALLS.search(name))
    return knob.adds_calls


def reach(
    control: Control, troubles: Collection[str], previous: Mapping[str, float]
) -> dict[str, tuple[float, float]]:
    """The least and most effort that each knob may follow now, given what it last followed."""
    limits = {}
    for name, knob in control.knobs.items():
        free = knob.when is None or knob.when in troubles
        low, high = (0.0, 1.0) if free else (control.start, control.start)
        if "rate_limit" in troubles and adds_calls(name, knob):
            high = min(high, previous.get(name, control.start))
        limits[name] = (min(low, high), high)
    return limits
