"""Lays an operator's holds over the parts of an action: its mode, its knobs and its rollout."""

import math
from collections.abc import Mapping, Sequence
from typing import TypeVar, cast

from msgspec import structs

from trimtab.core.units import DAY
from trimtab.processors.actions.holds import WHOLE, Hold
from trimtab.wire.commands import Mode
from trimtab.wire.config.control import Control
from trimtab.wire.outputs import MemberSetting, Rollout, Split

S = TypeVar("S", bound=Split)

OPEN_MODE = DAY  # for which an operator's mode with no end outlasts the service
_STRICTNESS = {"normal": 0, "read_only": 1, "halted": 2}


def over_mode(
    holds: Sequence[Hold], safety: Mode, safety_until: float | None, now: float
) -> tuple[Mode, float | None]:
    """With the time until which agents keep to it, should they lose the service."""
    layers = [(cast(Mode, hold.value), hold.end) for hold in holds[::-1] if hold.kind == "mode"]
    if not layers:
        return safety, safety_until
    mode, end = layers[0]
    if mode == "normal":
        return mode, None
    for under, until in [*layers, (safety, safety_until or now)]:
        if _STRICTNESS[under] < _STRICTNESS[mode]:
            break
        end = max(end, until)
    return mode, now + OPEN_MODE if math.isinf(end) else end


def over_knobs(
    holds: Sequence[Hold], controls: Mapping[str, Control], settings: dict[str, MemberSetting]
) -> None:
    effort = settings[WHOLE].effort if WHOLE in settings else None
    for hold in holds:
        if hold.knob is None or hold.value is None:
            continue
        loops = [name for name, control in controls.items() if hold.knob in control.knobs]
        if not any(hold.member in (None, name) for name in loops):  # it is outside the config
            loops = [hold.member or WHOLE]
        loops += [name for name, each in settings.items() if hold.knob in each.knobs]
        for loop in filter(hold.addresses, loops):
            settings.setdefault(loop, MemberSetting(effort=effort)).knobs[hold.knob] = hold.value


def over_rollout(rollout: Rollout | None, overridden: set[str]) -> Rollout | None:
    if rollout is None or not overridden:
        return rollout
    beneath = [_without(split, overridden) for split in rollout.beneath]
    return structs.replace(_without(rollout, overridden), beneath=beneath)


def _without(split: S, taken: set[str]) -> S:
    if left := {name: value for name, value in split.knobs.items() if name not in taken}:
        return structs.replace(split, knobs=left)
    # Or turns that differ in nothing would count as a candidate's, whose scores page nobody.
    return structs.replace(split, knobs={}, share=0.0, shares={})
