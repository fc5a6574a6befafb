"""What an older format stored in one place, and today's keeps in another.

A checkpoint rewrites only the agents that changed, so one partition can hold several formats. Each
step therefore goes by what it finds in an agent's own parts, and does nothing to a current one.
"""

from collections.abc import Mapping
from typing import Any

from msgspec import Raw, Struct, msgpack


class _Unbilled(Struct):
    unbilled: float | None = None


def migrate(parts: Mapping[str, Raw], states: Mapping[str, Any]) -> None:
    """`states` were decoded from `parts`, by processor key."""
    if "windows" in parts:  # format 1 kept the cost of the turn in progress there
        unbilled = msgpack.decode(parts["windows"], type=_Unbilled).unbilled
        states["admission"].open.unbilled += unbilled or 0.0
