"""Recent traces, from which an alert picks its examples."""

from msgspec import Struct

from trimtab.processors.monitor.incident import Incident

KEPT = 8  # at least
SHOWN = 5


class Examples(Struct):
    recent: list[tuple[float, float, str]] = []  # value, time, trace

    def add(self, trace: str, ts: float, value: float) -> None:
        self.recent.append((value, ts, trace))
        if len(self.recent) == 2 * KEPT:
            del self.recent[:KEPT]

    def of(self, incident: Incident | None) -> list[str]:
        """The highest since the onset if the signal rose, and otherwise the lowest."""
        since = [each for each in self.recent if not incident or each[1] >= incident.onset]
        ranked = sorted(since, reverse=bool(incident and incident.kind == "rose"))
        return list(dict.fromkeys(trace for _, _, trace in ranked))[:SHOWN]
