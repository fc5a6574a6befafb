"""Tickets about things that happened to a partition. Each stays open long enough to be seen."""

from trimtab.alerts.lifecycle import Lifecycle
from trimtab.core.units import HOUR
from trimtab.processors.seams.context import Clock

OPEN_FOR = {"ClockSkew": HOUR / 4, "EventsLost": 6 * HOUR}  # seconds after the last occurrence


class Mishaps:
    """`until` is the stored state: by alert, the watched time at which it ends."""

    def __init__(self, until: dict[str, float], clock: Clock) -> None:
        self._until, self._clock = until, clock

    def note(self, alerts: Lifecycle, name: str, summary: str) -> None:
        self._until[name] = self._clock.watched + OPEN_FOR[name]
        alerts.fire(name, summary, {})

    def tick(self, alerts: Lifecycle) -> bool:
        """Whether any has ended."""
        ended = [name for name, end in self._until.items() if end <= self._clock.watched]
        for name in ended:
            del self._until[name]
            alerts.resolve(name)
        return bool(ended)
