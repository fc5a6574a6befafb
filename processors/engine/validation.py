"""The checks on an event that need no state, so the HTTP route can answer with the same ones."""

from trimtab.wire.config.agent import Settings
from trimtab.wire.events import Event, Score
from trimtab.wire.records import BadEvent

MAX_AHEAD = 600.0  # seconds by which a producer's clock may run fast
YEAR_2200 = 7_258_118_400.0
ROUNDING = 1e-6  # of a scale's width; a few steps of a 32-bit float, as embeddings are
DEFAULT_JUDGE = "default"
DEFAULT_METRIC = "quality"


def event_time(event: Event, arrival: float | None) -> float | None:
    """The event's own time in epoch seconds, if it has one. Raises BadEvent."""
    ts = event.ts
    if ts is None:
        return None
    if not isinstance(ts, float):
        ts = ts.timestamp()
    if ts >= YEAR_2200:
        raise BadEvent(f"ts: {ts:.0f} is past the year 2200; is it in milliseconds, not seconds?")
    if ts < 0:
        raise BadEvent(f"ts: {ts:.0f} is before 1970")
    if arrival is not None and ts > arrival + MAX_AHEAD:
        raise BadEvent(f"ts: {ts - arrival:.0f} s ahead of its arrival; check the sender's clock")
    return ts


def unit_value(score: Score, settings: Settings) -> float:
    """The score on [0, 1], with 1 best. Raises BadEvent."""
    scale, value = score.scale, score.value
    if scale is None and settings.judges:
        judge = settings.judges.get(score.judge or DEFAULT_JUDGE)
        scale = judge.scale if judge else None
    if scale is None and 0.0 < value <= 1.0:
        return value
    worst, best = scale or (0.0, 1.0)
    if worst == best:
        raise BadEvent(f"scale: both ends are {worst:g}")
    unit = (value - worst) / (best - worst)
    if not 0 <= unit <= 1:
        if -ROUNDING <= unit <= 1 + ROUNDING:
            return float(unit > 1)
        advice = "" if scale else "; give its `scale`"
        raise BadEvent(f"value: {value:.15g} is outside the scale [{worst:g}, {best:g}]{advice}")
    return abs(unit)  # abs turns -0.0 into 0.0


def check(event: Event, settings: Settings, arrival: float | None) -> None:
    """Raises BadEvent if the engine would reject `event`."""
    event_time(event, arrival)
    if isinstance(event, Score):
        unit_value(event, settings)
