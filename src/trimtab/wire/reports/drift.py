"""Each judge's scores against their baseline."""

from msgspec import Struct

from trimtab.wire.reports.monitor import MonitorReport


class Size(Struct, frozen=True):
    """A shift in score, with its 99% interval."""

    size: float
    low: float
    high: float


class Split(Struct, frozen=True):
    """Whose a shift is. Without fresh anchors, `within` cannot be divided into the other two."""

    total: Size
    mix: Size
    within: Size
    judge: Size | None = None
    agent: Size | None = None


class AnchorReport(Struct, frozen=True):
    items: int
    last_seen: float
    drifting: bool
    shift: Size | None  # of the same items, since their first scores
    offset: float  # the bias that was accepted for this judge


class DriftReport(MonitorReport, frozen=True, kw_only=True):
    metric: str
    judge: str
    member: str | None = None
    version: str | None = None  # a canary, checked against the baseline of the whole
    cause: str | None = None
    split: Split | None = None
    anchors: AnchorReport | None = None
