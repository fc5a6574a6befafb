"""Errors, outcomes and the depth of conversations."""

from msgspec import Struct

from trimtab.wire.reports.monitor import MonitorReport


class Depth(Struct, frozen=True):
    """Recent scores of the turns from `first` to `last`; the deepest band has no last."""

    first: int
    last: int | None
    n: int
    mean: float


class SignalsReport(Struct):
    errors: dict[str, MonitorReport] = {}  # the share that fail, of `calls`, `tools` or `turns`
    outcomes: MonitorReport | None = None  # the share that succeed
    by_turn: dict[str, dict[str, list[Depth]]] = {}  # by metric, then judge
