"""Errors, outcomes, traffic and the depth of conversations."""

from typing import Literal

from msgspec import Struct

from trimtab.wire.reports.monitor import MonitorReport


class Depth(Struct, frozen=True):
    """Recent scores of the turns from `first` to `last`; the deepest band has no last."""

    first: int
    last: int | None
    n: int
    mean: float


class TrafficHours(Struct):
    """Up to a week of whole hours, from the time `start` on. The band is empty while learning."""

    start: float
    counts: list[int | None]  # None while Trimtab was down
    expected: list[int] = []
    low: list[int] = []  # nine hours in ten lie between `low` and `high`
    high: list[int] = []


class TrafficReport(Struct, kw_only=True):
    unit: Literal["turns", "calls"]
    state: Literal["learning", "normal", "missing", "accepted"]
    silent: float | None  # seconds since the latest traffic; None if there has been only history
    last_hour: int | None  # the count of the last whole hour, which the next three are for
    expected: int | None = None
    low: int | None = None
    high: int | None = None
    hours: TrafficHours


class AmountReport(Struct, frozen=True):
    """A signal that needs no judge, in its own unit. An amount's mean is geometric."""

    state: str  # as a monitor's
    current: float | None
    usual: float | None
    low: float | None  # `current` is usually between these at this hour
    high: float | None
    onset: float | None


class SignalsReport(Struct):
    errors: dict[str, MonitorReport] = {}  # the share that fail, of `calls`, `tools` or `turns`
    outcomes: MonitorReport | None = None  # the share that succeed
    by_turn: dict[str, dict[str, list[Depth]]] = {}  # by metric, then judge
    amounts: dict[str, AmountReport] = {}
    traffic: TrafficReport | None = None
