"""Digests of config, by which a processor knows that what it has learnt still applies."""

from collections.abc import Mapping
from functools import cache
from typing import Any

import msgspec
from msgspec import NODEFAULT, Struct, structs
from xxhash import xxh3_64_hexdigest

from trimtab.wire.config import agent, control, groups

# Format 1 digested `repr(config)`. These are the names and fields that its classes then had.
_FORMAT_1: dict[type, str] = {
    agent.Judge: "Judge scale steer",
    agent.Member: "Member control",
    control.Adaptive: "Adaptive gain",
    control.Adrc: "Adrc b0 bandwidth observer_ratio setpoint_speed",
    control.Arm: "Arm share effort knobs",
    control.Ceilings: "Ceilings cost latency",
    control.Control: "Control setpoint law start steps min_interval max_step min_scores tolerance "
    "shadow knobs ceilings objective arms coordinate adaptive pid adrc gain_sets",
    control.GainSet: "GainSet above pid adrc",
    control.Knob: "Knob first last values band when adds_calls",
    control.Objective: "Objective quality latency cost",
    control.Pid: "Pid kp ki kd smoothing tracking",
    groups.Group: "Group members fusion timeout quorum tie_margin authority labels success_target",
}


def digest(config: object) -> str:
    """Of what `config` means: the order of keys, class names and unset fields make no odds."""
    return xxh3_64_hexdigest(msgspec.json.encode(_meaning(config), order="sorted"))


def renewed(stored: str, config: object) -> str:
    """Today's digest of `config` if `stored` is format 1's digest of it, and else `stored`."""
    if not stored or stored == (current := digest(config)):
        return stored
    text = _format_1_repr(config)
    # The controller digested the text itself, and a group a tuple that held it.
    known = (xxh3_64_hexdigest(each.encode()) for each in (text, repr((text,))))
    return current if stored in known else stored


def _meaning(value: Any) -> object:
    if isinstance(value, Struct):
        return {
            field.encode_name: _meaning(given)
            for field in _fields(type(value))
            if (given := getattr(value, field.name)) != _default(field)
        }
    if isinstance(value, Mapping):
        return {name: _meaning(each) for name, each in value.items()}
    if isinstance(value, list | tuple):
        return [_meaning(each) for each in value]
    return float(value) if isinstance(value, float) else value  # JSON takes no Duration


@cache  # it reads annotations, and a fleet's config has thousands of sections
def _fields(kind: type[Struct]) -> tuple[structs.FieldInfo, ...]:
    return structs.fields(kind)


def _default(field: structs.FieldInfo) -> object:
    return field.default if field.default_factory is NODEFAULT else field.default_factory()


def _format_1_repr(value: Any) -> str:
    if type(value) in _FORMAT_1:
        name, *fields = _FORMAT_1[type(value)].split()
        return f"{name}({', '.join(f'{f}={_format_1_repr(getattr(value, f))}' for f in fields)})"
    if isinstance(value, dict):
        return "{" + ", ".join(f"{k!r}: {_format_1_repr(v)}" for k, v in value.items()) + "}"
    if isinstance(value, tuple):
        return f"({', '.join(map(_format_1_repr, value))}{',' * (len(value) == 1)})"
    return repr(value)
