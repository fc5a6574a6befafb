"""All of its agent that a processor is given."""

from collections.abc import Callable
from dataclasses import dataclass

from msgspec import Struct

from trimtab.alerts.lifecycle import Lifecycle
from trimtab.core.units import HOUR
from trimtab.processors.seams.readings import Readings
from trimtab.processors.seams.room import Room, too_many
from trimtab.processors.seams.versions import Versions
from trimtab.wire.config.agent import Settings
from trimtab.wire.outputs import Output
from trimtab.wire.reports import Counts, Report

FRESH = HOUR  # behind the present at which an event becomes history


class Clock(Struct, gc=False):
    """A partition's time, in seconds. It moves only with the log."""

    now: float = 0.0  # the latest arrival
    watched: float = 0.0  # time for which the service was up; silence is measured in this


@dataclass(slots=True)
class Context:
    agent: str
    settings: Settings
    clock: Clock
    counts: Counts
    versions: Versions
    alerts: Lifecycle
    room: Room
    readings: Readings
    emit: Callable[[Output], None]
    report: Callable[[], Report]
    wake_at: Callable[[float], None]  # ask for a tick then; each tick forgets earlier requests

    def count_forgotten(self, things: int, what: str) -> None:
        """For what is let go to make room. An event that a limit turns away adds to `overflow`."""
        self.counts.overflow += things
        self.counts.forgotten += things
        if things:
            self.room.blame(too_many(what, "traces"))

    def is_fresh(self, ts: float) -> bool:
        """History fills baselines; only what is fresh may steer or stop."""
        return self.clock.now - ts < FRESH
