"""Recent traces, or the worst of an incident, from which an alert picks its examples."""

from msgspec import Struct

from trimtab.processors.monitor.incident import Incident

KEPT = 8  # at least
SHOWN = 5


class Examples(Struct):
    recent: list[tuple[float, float, str]] = []  # value, time, trace

    def add(self, trace: str, ts: float, value: float, incident: Incident | None = None) -> None:
        self.recent.append((value, ts, trace))
        if len(self.recent) >= 2 * KEPT:
            self.recent = self._ranked(incident)[:KEPT] if incident else self.recent[KEPT:]

    def of(self, incident: Incident | None) -> list[str]:
        """The highest since the onset if the signal rose, and otherwise the lowest."""
        return list(dict.fromkeys(trace for _, _, trace in self._ranked(incident)))[:SHOWN]

    def _ranked(self, incident: Incident | None) -> list[tuple[float, float, str]]:
        since = [each for each in self.recent if not incident or each[1] >= incident.onset]
        sign = -1 if incident and incident.kind == "rose" else 1
        return sorted(since, key=lambda each: (sign * each[0], -each[1]))
