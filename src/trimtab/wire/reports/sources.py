"""The models, judges and tools that agents share."""

from typing import Literal

from msgspec import Struct

Kind = Literal["model", "judge", "tool"]
Signal = Literal["failures", "quality", "latency"]


class SourceUse(Struct, omit_defaults=True):
    """One agent's figure: a mean score over a day, or over an hour the share of calls that
    failed, or their geometric mean in seconds."""

    signal: Signal
    model: str | None = None
    judge: str | None = None
    tool: str | None = None
    metric: str | None = None
    n: int = 0
    current: float | None = None
    baseline: float | None = None


class SourceFigure(Struct):
    n: int
    current: float | None
    baseline: float | None


class SourceReport(Struct):
    """A row of `GET /v1/sources`."""

    kind: Kind
    name: str
    agents: list[str]
    affected: list[str]  # those with a `SharedCause` that names it
    figures: dict[Signal, SourceFigure]
