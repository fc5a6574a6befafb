"""Each dimension's main values against their baselines."""

from msgspec import Struct


class Level(Struct, frozen=True, gc=False):
    now: float
    usual: float | None  # None until the value has a baseline


class SliceReport(Struct, frozen=True, omit_defaults=True, gc=False):
    value: str
    volume: int  # turns; for a tool, its calls
    share: Level | None = None  # of all turns
    quality: Level | None = None  # by the busiest judge
    errors: Level | None = None  # the share of calls that fail
    latency: Level | None = None  # this and the cost are geometric means
    cost: Level | None = None


class Breakdown(Struct, frozen=True):
    since: float
    until: float
    dimensions: dict[str, list[SliceReport]]  # the largest first
