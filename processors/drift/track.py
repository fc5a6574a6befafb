"""One line of scores: its monitor, and what is kept beside it to explain an alert."""

import numpy as np
from msgspec import Struct, field

from trimtab.processors.drift.attribution import UNKNOWN, Parts, Shift, by_segment
from trimtab.processors.drift.segments import Ledger, Tallies
from trimtab.processors.monitor import Examples, Monitor
from trimtab.processors.monitor.baseline import LEVEL
from trimtab.processors.monitor.history import GRID
from trimtab.wire.reports.drift import Split


class Track(Struct):
    monitor: Monitor = field(default_factory=Monitor)
    ledger: Ledger = field(default_factory=Ledger)
    examples: Examples = field(default_factory=Examples)
    count: int = 0
    first: int = 0  # the stream's count at its first score, and at its last
    last: int = 0
    # While it fires:
    before: Tallies | None = None  # by segment, frozen so that the incident cannot leak in
    cause: str | None = None
    split: Split | None = None
    explain_at: int = 0  # count

    @property
    def apart(self) -> bool:
        """Of a canary: it is known to differ from the baseline, or was accepted as different."""
        return self.cause is not None or not self.monitor.borrowed

    def forget_incident(self) -> None:
        self.before = self.cause = self.split = None

    def normal_until(self, onset: float) -> Tallies:
        return self.ledger.tally(lambda start, end: self.monitor.clear(start, end) & (end < onset))

    def since(self, onset: float) -> Tallies:
        return self.ledger.tally(lambda start, _: start >= onset)

    def attribute(self, now: Tallies, judge: Shift | None) -> None:
        baseline, incident = self.monitor.baseline, self.monitor.incident
        assert baseline and incident
        noise, n = baseline.features[LEVEL].noise, sum(incident.counts)
        size = (incident.shifted.sums[LEVEL] + incident.calm.sums[LEVEL]) / n
        total = Shift(size, noise.standard_error(n, incident.variance(GRID.tolist())))
        # Segments are compared without the daily cycle, which therefore blurs them.
        cycle = float(np.dot(incident.counts, GRID)) / n - baseline.mean - size
        shared = noise.wander_of(n) + cycle**2
        mix, within = by_segment(self.before or {}, now, noise.dispersion, shared) or (
            Shift(0.0),
            total,
        )
        parts = Parts(total, mix, within, judge)
        self.cause, self.split = parts.cause(self.cause or UNKNOWN), parts.split()
