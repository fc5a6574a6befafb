"""A bank of CUSUMs over one signal, and the upkeep of the baseline that they run against."""

from operator import gt, truediv

import msgspec
import numpy as np

from trimtab.core.units import DAY, HOUR
from trimtab.processors.monitor.baseline import LEVEL, MIN_EFFECT, SPREAD, Baseline, Watch, fit
from trimtab.processors.monitor.history import STEPS, Floats, Histograms, History, Mask
from trimtab.processors.monitor.incident import KINDS, Incident, Run, begin
from trimtab.processors.monitor.noise import BURSTY, STEADY

MIN_VALUES = 100  # in the baseline, before there is any verdict
LAG_DAYS = 7  # values join the baseline this late, or a slow slide would become the new normal
YOUNG_LAG = 0.25  # until then, the share of the history that is held back
ENOUGH_VALUES = 1_000  # a smaller baseline takes the oldest values whatever their age
REFIT_GROWTH = 0.25  # refit daily, and whenever the history has grown by this share
NEWS = 2 * DAY  # values further behind the newest are history: stored, and not checked
MIN_STRIDE, MAX_STRIDE = 4, 48  # values between checks
CHECK_SECONDS = 200.0  # within those bounds, the stride is the values that come in this long
KEPT_INCIDENTS = 32
HABIT_INCIDENTS = 3  # so many within the baseline's days are no accidents
HABIT_SHIFT = 0.1  # nor is a shift under this that has lasted LAG_DAYS


class Monitor(msgspec.Struct):
    """`watch` is the direction that matters; "both" includes changes of shape."""

    watch: Watch = "both"
    days: int = 30
    bursty: bool = True  # False narrows a young baseline's margins, for values known to be steady
    least: float = MIN_EFFECT  # shifts under half of this never add up to an incident
    baseline: Baseline | None = None
    incident: Incident | None = None
    borrowed: bool = False  # the baseline is another monitor's
    history: History = msgspec.field(default_factory=History)
    excluded: list[tuple[float, float]] = []  # past incidents, and all before an accepted change
    sums: list[float] = []
    expected: tuple[float, float] = (0.0, 0.0)  # of each feature, in `hour`

    pending: bytearray = bytearray()
    carry: float = 0.0
    stride: int = MIN_STRIDE
    widest: int = MIN_STRIDE  # a small baseline is checked often, however busy the signal
    hour: float = -1.0 * HOUR  # when the hour of the pending values starts
    last: float = 0.0
    newest: float = 0.0
    refit_at: float = 0.0
    refit_after: int = MIN_VALUES  # values still to come
    backfilled: bool = False
    habitual: bool = (
        False  # True lets incidents that recur, or are slight and last, join the baseline
    )
    habit_until: float = 0.0  # those that ended by then have joined it

    def observe(self, ts: float, value: float) -> bool:
        """Take a value in [0, 1]. True if an incident began, ended, deepened or was renamed."""
        changed = False
        if not 0 <= ts - self.hour < HOUR:
            changed = self._check()
            self.hour = ts - ts % HOUR
            self._look_up_hour()
        # Carrying the rounding error forward keeps sums exact, however coarse the grid.
        position = value * STEPS + self.carry
        index = int(position + 0.5)
        if index > STEPS:
            index = STEPS
        self.carry = position - index
        self.last = ts
        self.pending.append(index)
        if len(self.pending) >= self.stride:
            return self._check() or changed
        return changed

    def observe_zeros(self, count: int) -> bool:
        """Take in up to MAX_STRIDE zeros from the same hour as the last value."""
        self.pending += bytes(count)
        return len(self.pending) >= self.stride and self._check()

    def settle(self) -> bool:
        """Check what a busy signal has left waiting, in case no more of it comes."""
        return len(self.pending) >= 2 * MIN_STRIDE and self._check()

    def borrow(self, other: "Monitor") -> None:
        """Check this monitor's values against `other`'s baseline, as for a canary."""
        self.borrowed = True
        if other.baseline is not self.baseline and other.baseline is not None:
            self._adopt(other.baseline)

    def accept(self) -> bool:
        """Make the values since the onset the new normal. False if nothing was firing."""
        if self.incident is None:
            return False
        self.restart(self.incident.onset)
        return True

    def restart(self, since: float) -> None:
        """Learn a new baseline, from the values at `since` and after."""
        self.excluded, self.habit_until = [(0.0, since)], 0.0
        self.incident, self.baseline, self.sums, self.borrowed = None, None, [], False
        self._review()

    def start_afresh(self) -> None:
        """Drop the evidence that has been building up, because it has been explained."""
        self.sums, self.pending = [0.0] * len(self.sums), bytearray()

    def clear(self, start: Floats, end: Floats) -> Mask:
        """Which of these stretches touch no past incident, other than those of its habit."""
        clear = np.ones(start.size, bool)
        for since, until in self.excluded:
            if until > self.habit_until or not since:  # what `restart` put aside stays aside
                clear &= (end < since) | (start >= until)
        return clear

    def _check(self) -> bool:
        bins, ts = self.pending, self.last
        if not bins:
            return False
        self.pending = bytearray()
        self.history.add(ts, bins)
        due = int(len(bins) * CHECK_SECONDS / (abs(ts - self.newest) + 1))
        self.stride = MIN_STRIDE if due < MIN_STRIDE else min(due, self.widest)
        if ts > self.newest:
            self.newest = ts
        before = self._verdict()
        if ts < self.newest and ts < self._horizon():
            self.backfilled = True
        elif self.baseline is not None:
            self._scan(self.baseline, ts, bins)
        self.refit_after -= len(bins)
        if self.refit_after <= 0 or self.newest >= self.refit_at:
            self._review()
        return before != self._verdict()

    def _verdict(self) -> tuple[int, Run | None] | None:
        return (self.incident.side, self.incident.deepened) if self.incident else None

    def _horizon(self) -> float:
        """Earlier values say nothing about the present, so they neither fire nor resolve."""
        if self.incident is not None:
            return max(self.newest - NEWS, self.incident.onset)
        return max(self.newest - NEWS, self.excluded[-1][1] if self.excluded else 0.0)

    def _scan(self, baseline: Baseline, ts: float, bins: bytearray) -> None:
        n = len(bins)
        level, spread = sum(bins) / STEPS - n * self.expected[LEVEL], 0.0
        if len(baseline.features) > SPREAD:
            table = baseline.features[SPREAD].table
            spread = sum([table[index] for index in bins]) - n * self.expected[SPREAD]
        if (incident := self.incident) is not None:
            if incident.follow(baseline, ts, bins, level, spread):
                self._recover(baseline, incident)
            elif incident.deepens(baseline, ts, n, level) and incident.side // 2 == SPREAD:
                self._give_way(baseline, incident)
            return
        steps = (level, -level, spread, -spread)
        self.sums = [
            total if (total := old + steps[side] - n * allowance) > 0 else 0.0
            for old, side, allowance in zip(self.sums, baseline.sides, baseline.allowances)  # noqa: B905
        ]
        if any(map(gt, self.sums, baseline.thresholds)):
            ratios = list(map(truediv, self.sums, baseline.thresholds))
            self.incident = begin(baseline, ratios.index(max(ratios)), self._unproven(baseline))

    def _recover(self, baseline: Baseline, incident: Incident) -> None:
        """End the incident, unless the signal has only swapped one fault for another."""
        calm = incident.calm
        self._end(incident, calm.since)
        for lane, side in enumerate(baseline.sides):
            total = (1 - 2 * (side % 2)) * calm.sums[side // 2]
            if total - calm.n * baseline.allowances[lane] > baseline.thresholds[lane]:
                self.incident = begin(baseline, lane, self._unproven(baseline))
                return

    def _give_way(self, baseline: Baseline, incident: Incident) -> None:
        """A change of shape must not hide a fall, which is an incident with its own onset."""
        assert incident.deepened
        self._end(incident, incident.deepened.since)
        lane = baseline.sides.index(KINDS.index("fell"))
        self.incident = begin(baseline, lane, self._unproven(baseline))
        self.incident.depth = incident.depth

    def _end(self, incident: Incident, until: float) -> None:
        self.excluded.append((incident.onset, until))
        del self.excluded[1:-KEPT_INCIDENTS]  # the first may mark an accepted change
        self.incident, self.sums = None, [0.0] * len(self.sums)
        lately = sum(since > until - self.days * DAY for since, _ in self.excluded)
        if self.habitual and (lately >= HABIT_INCIDENTS or self._is_habit(incident)):
            self.habit_until, self.refit_at = until, until

    def _is_habit(self, incident: Incident) -> bool:
        lasting = self.habitual and incident.calm.since - incident.onset > LAG_DAYS * DAY
        return lasting and abs(incident.shift()) < HABIT_SHIFT

    def _unproven(self, baseline: Baseline) -> Histograms:
        """The stretches in which a new incident can have begun."""
        rows = self.history.rows()
        since = max(baseline.until, self.excluded[-1][1] if self.excluded else 0.0)
        return rows.where(rows.end >= min(since, self.last))

    def _review(self) -> None:
        """Refit the baseline unless it is frozen, and forget the days that it no longer needs."""
        rows, incident = self.history.rows(), self.incident
        if incident and self._is_habit(incident):
            incident = None
        day = (rows.start // DAY).astype(int)
        normal = self._normal(rows, incident.onset if incident else self.newest)
        kept = np.unique(day[normal])[-self.days :]
        self.history.keep_days(np.concatenate([kept, np.unique(day)[-LAG_DAYS - 2 :]]))

        chosen = rows.where(normal & np.isin(day, kept))
        values = int(chosen.counts.sum())
        frozen = self.borrowed or (incident is not None and not self.backfilled)
        if values >= MIN_VALUES and not frozen:
            self._adopt(
                fit(chosen, self.watch, self.days, BURSTY if self.bursty else STEADY, self.least)
            )
        self.refit_at, self.backfilled = self.newest + DAY, False
        self.refit_after = max(int(REFIT_GROWTH * values), MIN_VALUES // 4)
        if frozen:
            self.refit_after += int(REFIT_GROWTH * rows.counts.sum())

    def _normal(self, rows: Histograms, present: float) -> Mask:
        """Which rows are old enough, and clear enough of incidents, to be baseline."""
        clear = self.clear(rows.start, rows.end) & (rows.start <= present)
        if not clear.any():
            return clear
        lag = min(LAG_DAYS * DAY, YOUNG_LAG * (present - rows.start[clear][0]))
        n = rows.counts.sum(axis=1) * clear
        wanted = min((1 - YOUNG_LAG) * n.sum(), ENOUGH_VALUES)
        return np.asarray(clear & ((rows.start < present - lag) | (np.cumsum(n) - n < wanted)))

    def _adopt(self, baseline: Baseline) -> None:
        if self.incident is not None and self.incident.side not in baseline.sides:
            return  # it could not tell when this incident is over
        self.baseline = baseline
        if len(self.sums) != len(baseline.sides):
            self.sums = [0.0] * len(baseline.sides)
        # A canary is checked more often than the whole, so that it is the one to be named.
        widest = min(sum(baseline.counts) // MIN_VALUES, MAX_STRIDE) // (4 if self.borrowed else 1)
        self.widest = max(widest, MIN_STRIDE)
        self._look_up_hour()

    def _look_up_hour(self) -> None:
        if self.baseline is not None:
            features = self.baseline.features
            self.expected = (features[LEVEL].expected(self.hour), features[-1].expected(self.hour))
