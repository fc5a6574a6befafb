"""What processors tell each other. Each sees only the readings that it has declared."""

from functools import cache
from operator import attrgetter
from typing import Any, cast

from msgspec import Struct

from trimtab.processors.seams.candidates import Apart


class Readings(Struct):
    version: str | None = None  # the busiest
    quality: float | None = None  # kept only if config sets `floor` or `read_only`
    quality_error: float = 0.0  # its standard error
    # Keys are metric, then judge.
    baseline_means: dict[str, dict[str, float]] = {}
    judge_offsets: dict[str, dict[str, float]] = {}  # accepted bias, to subtract from scores
    judge_shifts: dict[str, dict[str, float]] = {}  # bias not accepted, while JudgeDrift holds
    judge_bounds: dict[str, dict[str, tuple[float, float]]] = {}  # the most it moved, as of when
    blamed_judges: dict[str, float] = {}  # by a `SharedCause`: the shift across their agents
    drifting_judges: list[str] = []
    disturbance: float | None = None
    effort: float | None = None
    promotion: tuple[float, float] | None = None  # when, and the quality that it was known to cost
    candidates: dict[str, Apart] = {}  # by arm; replaced whole, which is how the engine notices
    overrides: str = ""  # the knobs that the action sets apart from the effort


READINGS = Readings.__struct_fields__


def judge_offset(readings: Readings, metric: str, judge: str) -> float:
    offsets = readings.judge_offsets
    return offsets[metric].get(judge, 0.0) if metric in offsets else 0.0


def narrowed(readings: Readings, reads: tuple[str, ...], writes: tuple[str, ...]) -> Readings:
    """A view on which any other use raises AttributeError."""
    return cast(Readings, _view_class(reads, writes)(readings))


class _View:
    __slots__ = ("_all",)

    def __init__(self, readings: Readings) -> None:
        self._all = readings


@cache
def _view_class(reads: tuple[str, ...], writes: tuple[str, ...]) -> type[_View]:
    def field(name: str) -> property:
        def write(view: _View, value: Any) -> None:
            setattr(view._all, name, value)

        return property(attrgetter(f"_all.{name}"), write if name in writes else None)

    fields = {name: field(name) for name in (*reads, *writes)}
    return type("DeclaredReadings", (_View,), {"__slots__": (), **fields})
