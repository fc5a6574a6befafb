"""Which gate catches what, and whether the agent has been degraded."""

from typing import Literal

from msgspec import Struct

Cause = Literal["gates", "quality"]


class GateReport(Struct):
    """Counts are over the agent's lifetime."""

    passed: int
    corrected: int
    blocked: int
    rate: float | None  # the share blocked or corrected, lately


class SafetyReport(Struct):
    read_only: bool  # by this rule; an operator's mode is in the action
    since: float | None
    cause: Cause | None
    gates: dict[str, GateReport]
