"""A group's rounds and members."""

from typing import Any, Literal

from msgspec import Struct

from trimtab.wire.reports.monitor import MonitorReport

Regime = Literal["unknown", "low", "high"]


class MemberReport(Struct):
    weight: float | None = None  # the weights of a group sum to 1
    alpha: float | None = None  # None during the starting freeze
    accuracy: float | None = None  # against recent true answers
    dissent: float | None = None  # the share of recent rounds in which it was outvoted
    usual_dissent: float | None = None
    votes: int = 0
    abstained: int = 0
    missed: int = 0  # rounds that closed without it, if it is listed


class GroupReport(Struct):
    """Counts are over the agent's lifetime; entropy and disagreement over the last 50 rounds."""

    fusion: str
    rounds: int
    open_rounds: int
    timeouts: int
    escalations: int
    late_votes: int
    changed_votes: int
    entropy: float | None
    disagreement: float | None
    regime: Regime
    success: float | None  # the share of recent decisions that proved right
    weight_variance: float | None
    members: dict[str, MemberReport]
    conflicts: list[dict[str, Any]]  # the latest that were escalated or settled by authority
    baseline: MonitorReport  # of disagreement
