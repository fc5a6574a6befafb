"""Puts stored moments back, after the present has followed a clock that was wrong.

Every moment in a processor's state is a float of epoch seconds, so this knows no processor, and a
new one needs no code for it. Another float of that size, such as a sum of squares, would change
by the size of the step: one part in 20,000 for a day.
"""

from typing import Any, TypeVar, cast

from msgspec import Struct, structs

from trimtab.core.units import DAY
from trimtab.processors.store.packed import Doubles

T = TypeVar("T")

FURTHEST_DEADLINE = 400 * DAY


def rewound(state: T, was: float, now: float) -> T:
    """A copy, in which what happened after `now` happened at `now`, and deadlines keep their
    distance. The order of moments is kept.
    """

    def copy(part: Any) -> Any:
        match part:
            case float() if now < part < was + FURTHEST_DEADLINE:
                return now + max(part - was, 0.0)
            case Struct():
                fields = zip(part.__struct_fields__, structs.astuple(part), strict=True)
                return structs.replace(part, **{name: copy(each) for name, each in fields})
            case dict():
                return {key: copy(each) for key, each in part.items()}
            case list() | tuple() | Doubles():
                return getattr(part, "_make", type(part))(map(copy, part))
        return part

    return cast(T, copy(state))
