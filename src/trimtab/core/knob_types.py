"""How an agent tells the service which knobs it has, without giving away their values."""

from collections.abc import Mapping
from itertools import islice

ANY = "any"
DECLARE_EVERY = 60.0  # seconds between turns that name the knobs, since any one may be lost
MOST_DECLARED = 128  # with names of up to LONGEST_NAME characters, they fit in an event
LONGEST_NAME = 64


def knob_types(defaults: Mapping[str, object]) -> dict[str, str]:
    """Leaves out whatever could get the turn that carries them rejected."""
    names = (name for name in defaults if isinstance(name, str) and len(name) <= LONGEST_NAME)
    return {name: knob_type(defaults[name]) for name in islice(names, MOST_DECLARED)}


def knob_type(value: object) -> str:
    """As JSON Schema names it. A default such as None says nothing of what may replace it."""
    if isinstance(value, bool):
        return "boolean"
    if isinstance(value, int | float):
        return "number"
    return "string" if isinstance(value, str) else ANY
