"""What agents tell the board, and what it tells them.

Each note replaces the one before it, so one that is lost or repeated leaves no sum wrong.
"""

import struct
from typing import Annotated, Any, NamedTuple, TypeAlias

from msgspec import Meta, Struct, structs

from trimtab.processors.fleet.signals import SPANS
from trimtab.wire.reports.sources import Kind, Signal

Source: TypeAlias = tuple[Kind, str]

_WINDOW = struct.Struct("<4d")
_WINDOWS_BYTES = len(SPANS) * _WINDOW.size


class Key(NamedTuple):
    """One series of one agent. A score has both a model and a judge, which tells them apart."""

    signal: Signal
    model: str | None = None
    judge: str | None = None
    tool: str | None = None
    metric: str | None = None

    def sources(self) -> list[Source]:
        named: list[tuple[Kind, str | None]]
        named = [("model", self.model), ("judge", self.judge), ("tool", self.tool)]
        return [(kind, name) for kind, name in named if name]

    def is_of(self, where: dict[Kind, str]) -> bool:
        return all(getattr(self, kind) == name for kind, name in where.items())


class Window(Struct, array_like=True, gc=False):
    """The latest of a series, and the baseline that came before it."""

    n: float
    mean: float
    usual_n: float  # 0 if there is no baseline yet
    usual: float


class Tally(Struct, array_like=True, gc=False):
    key: Key
    ts: float
    windows: Annotated[bytes, Meta(min_length=_WINDOWS_BYTES, max_length=_WINDOWS_BYTES)]
    dispersion: float  # n times the variance of a mean of n
    alarmed: float | None  # since when the agent has had an alert of its own about this

    def window(self, span: int) -> Window:
        return Window(*_WINDOW.unpack_from(self.windows, span * _WINDOW.size))


def packed(windows: list[Window]) -> bytes:
    """One for each of SPANS. The board holds thousands, and reads them as one array."""
    return b"".join(_WINDOW.pack(*structs.astuple(window)) for window in windows)


class Tallies(Struct, tag="tallies"):
    agent: str
    tallies: list[Tally]
    urgent: bool


class Gone(Struct, tag="gone"):
    """The agent was forgotten."""

    agent: str


class CommonCause(Struct):
    """One shared cause."""

    signal: Signal
    where: dict[Kind, str]
    onset: float
    evidence: dict[str, Any]
    size: float  # of the shift, as it is tallied


class Verdict(Struct, tag="verdict"):
    """Every shared cause that now affects an agent."""

    agent: str
    findings: list[CommonCause]


AnyNote: TypeAlias = Tallies | Gone | Verdict
