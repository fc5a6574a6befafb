"""Where a rollout or a fallback stands, and what it is waiting for."""

from typing import Literal

from msgspec import Struct

from trimtab.wire.commands import KnobValue

Progress = Literal["ramping", "promoted", "rolled_back"]


class Measure(Struct, frozen=True):
    """The candidate's mean and the usual one. The interval holds however often it is read."""

    candidate: float
    usual: float
    difference: float  # the candidate's less the usual
    low: float | None  # unknown while there are too few conversations
    high: float | None
    limit: float | None  # that the difference must surely not pass
    conversations: int  # on the side that has fewer


class Standing(Struct):
    """One decision: of a whole rollout, or for one value of its `by`."""

    state: Progress
    share: float
    reason: str  # what it is waiting for, or why it ended
    eta: float | None  # seconds that the wait should take
    # As far as known: quality, failed_turns, failed_calls, failed_tools, latency and cost.
    measures: dict[str, Measure]
    saved: float | None  # cost, over the turns that ran the candidate


class RolloutReport(Struct, kw_only=True):
    name: str
    knobs: dict[str, KnobValue]
    state: Progress
    since: float
    margin: float
    by: str | None
    overall: Standing | None  # with `by`, for turns whose value is not in `values`
    values: dict[str, Standing]
    saved: float | None
    hold: str | None = None  # why it may not grow


class FallbackReport(Struct, kw_only=True):
    name: str
    knobs: dict[str, KnobValue]
    state: Literal["standby", "trying", "serving"]
    since: float | None
    share: float
    reason: str  # its latest step
    measures: dict[str, Measure]
