"""One line of scores: its monitor, and what is kept beside it to explain an alert."""

import math

import numpy as np
from msgspec import Struct, field

from trimtab.processors.drift.attribution import UNKNOWN, Parts, Shift, by_segment
from trimtab.processors.drift.segments import (
    KEPT_SCORES,
    OTHER,
    PACK,
    SegmentLedger,
    SegmentTally,
    Tallies,
    add_to,
)
from trimtab.processors.monitor import Examples, Incident, Monitor, summarise
from trimtab.processors.monitor.baseline import LEVEL, MIN_EFFECT, SPREAD
from trimtab.processors.monitor.history import GRID
from trimtab.processors.seams.admitted import Scored
from trimtab.wire.reports.drift import Split

WILD_SD = 3.0  # a score this far from the baseline's mean is wild
SLIGHT, SLIGHT_SD = 0.04, 0.2  # a fall under both, on [0, 1] and in sd, is not worth waking for
RESTING = 0.04  # under a setpoint; a controller with few steps may settle this far from it
SELECTION_DOUBT = 2.0  # extra variance of the triggering scores, as a multiple of their own


class Track(Struct):
    monitor: Monitor = field(default_factory=Monitor)
    ledger: SegmentLedger = field(default_factory=SegmentLedger)
    examples: Examples = field(default_factory=Examples)
    usual: tuple[float, float] = (0.0, 0.0)  # scores within this range make poor examples
    tame: tuple[float, float] = (0.0, 1.0)  # and those outside this one are wild
    count: int = 0
    first: int = 0  # of a canary: the stream's count at its first score, and at its last
    last: int = 0
    # While it fires:
    onset: float = 0.0
    trigger: int = 0  # scores from the onset to the alert
    resting: bool = True
    urgent: bool = False
    before: Tallies = {}  # by segment, frozen so that the incident cannot leak in
    after: Tallies = {}
    cause: str | None = None
    split: Split | None = None
    explain_at: int = 0  # count

    @property
    def apart(self) -> bool:
        """Of a canary: it is known to differ from the baseline, or was accepted as different."""
        return self.cause is not None or not self.monitor.borrowed

    def add(self, score: Scored, value: float | None, ts: float, cap: int) -> bool:
        """True if the verdict has changed, or its explanation is due to be worked out again.

        `value` is what counts now for the score's source, if anything does.
        """
        self.count += 1
        ledger, (low, high) = self.ledger, self.usual
        if not low < score.value < high and score.trace is not None:
            self.examples.add(score.trace, ts, score.value, self.monitor.incident)
        if value is None:
            return False
        if segmented := score.segment is not None or ledger.count:
            name = score.segment or OTHER
            scores = ledger.recent.get(name) or ledger.place_for(name, cap)
            scores += PACK(ts, value)
            ledger.count += 1
            if ledger.count >= 2 * KEPT_SCORES:
                ledger.fold(cap)
        if self.cause is None:
            return self.monitor.observe(ts, value)
        if segmented and ts >= self.onset:
            add_to(self.after, name, SegmentTally(1.0, value, value * value), cap)
        return self.monitor.observe(ts, value) or self.count >= self.explain_at

    def begin(self, incident: Incident, whole: "Track") -> None:
        """Set the scores by segment since the onset against the normal ones of `whole`."""
        onset, clear, self.trigger = incident.onset, whole.monitor.clear, incident.shifted.n
        self.before = whole.ledger.tally(lambda start, end: clear(start, end) & (end < onset))
        self.after = self.ledger.tally(lambda start, _: start >= onset)
        self.onset, self.usual, self.cause = onset, (0.0, 0.0), UNKNOWN
        self.tame, self.urgent = (0.0, 1.0), False

    def end(self) -> None:
        self.before, self.after, self.cause, self.split = {}, {}, None, None
        self.resting, self.urgent = True, False

    def is_urgent(self) -> bool:
        """Whether the change does enough harm to page. Wobbles in its size do not undo that."""
        baseline, incident = self.monitor.baseline, self.monitor.incident
        assert baseline and incident
        if incident.kind == "fell":
            slight = min(SLIGHT, SLIGHT_SD * baseline.sd)
            self.urgent |= -incident.shift() >= slight or incident.deepened is not None
        elif incident.kind == "widened":  # it may be only that more scores are high
            self.urgent |= incident.shift() < incident.shift(SPREAD) / 2
        else:
            self.urgent = False
        return self.urgent

    def rests_at(self, level: float) -> bool:
        """Whether scores fell to about `level`, and no further. Once false, it stays so."""
        report = summarise(self.monitor)
        assert report.baseline and report.current and self.split
        usual, lowest = report.baseline.mean, level - RESTING
        reached = min(usual + self.split.total.high, report.current.mean)
        self.resting &= level < usual - MIN_EFFECT and reached > lowest
        return self.resting

    def tidy(self, days: int) -> None:
        """Follow the config and the baseline."""
        self.monitor.days = days
        if self.ledger.sealed:
            self.ledger.keep_days(self.monitor.history.days())
        if (baseline := self.monitor.baseline) and self.cause is None:
            sd = max(baseline.sd, MIN_EFFECT)
            self.usual = (baseline.mean - sd, baseline.mean + sd)
            self.tame = (baseline.mean - WILD_SD * sd, baseline.mean + WILD_SD * sd)

    def attribute(self, judge: Shift | None) -> None:
        baseline, incident = self.monitor.baseline, self.monitor.incident
        assert baseline and incident
        noise, n = baseline.features[LEVEL].noise, sum(incident.counts)
        size = (incident.shifted.sums[LEVEL] + incident.calm.sums[LEVEL]) / n
        total = Shift(size, noise.standard_error(n, incident.variance(GRID.tolist())))
        # Segments are compared without the daily cycle, which therefore blurs them.
        cycle = float(np.dot(incident.counts, GRID)) / n - baseline.mean - size
        shared = noise.wander_of(n) + cycle**2
        mix, within = by_segment(self.before, self.after, noise.dispersion, shared) or (
            Shift(0.0),
            total,
        )
        # The scores that set off the alert were picked for being extreme, so they count for less.
        doubt = math.sqrt(1 + SELECTION_DOUBT * self.trigger / n)
        within = Shift(within.size, within.error * doubt)
        parts = Parts(total, mix, within, judge)
        self.cause, self.split = parts.cause(self.cause or UNKNOWN), parts.split()
