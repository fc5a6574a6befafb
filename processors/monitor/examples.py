"""Recent traces, or the worst of an incident, from which an alert picks its examples."""

from msgspec import Struct, field, msgpack

from trimtab.processors.monitor.incident import Incident
from trimtab.processors.store.packed import Doubles

KEPT = 8  # at least
SHOWN = 5

Example = tuple[float, float, str]  # value, time, trace

_unpack = msgpack.Decoder(list[tuple[float, str]]).decode


class Examples(Struct):
    recent: list[Example] = []
    kept: bytes = msgpack.encode([])  # those before them, packed to a third of the size
    kept_times: Doubles = field(default_factory=Doubles)  # apart, so that they can be rewound

    def add(self, trace: str, ts: float, value: float, incident: Incident | None = None) -> None:
        self.recent.append((value, ts, trace))
        if len(self.recent) >= KEPT:
            kept = self._ranked(incident)[:KEPT] if incident else self.recent[-KEPT:]
            self.kept = msgpack.encode([(value, trace) for value, _, trace in kept])
            self.kept_times, self.recent = Doubles([ts for _, ts, _ in kept]), []

    def of(self, incident: Incident | None) -> list[str]:
        """The highest since the onset if the signal rose, and otherwise the lowest."""
        return list(dict.fromkeys(trace for _, _, trace in self._ranked(incident)))[:SHOWN]

    def _ranked(self, incident: Incident | None) -> list[Example]:
        kept = zip(_unpack(self.kept), self.kept_times, strict=True)
        known = [(value, ts, trace) for (value, trace), ts in kept] + self.recent
        since = [each for each in known if not incident or each[1] >= incident.onset]
        sign = -1 if incident and incident.kind == "rose" else 1
        return sorted(since, key=lambda each: (sign * each[0], -each[1]))
