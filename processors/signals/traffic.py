"""`TrafficMissing`: an agent is silent at hours at which its own history promises traffic."""

import zlib
from typing import Any, Literal

import numpy as np
from msgspec import Struct, field
from numpy.typing import NDArray

from trimtab.core.units import DAY, HOUR
from trimtab.core.wording import duration, moment
from trimtab.processors.seams.context import FRESH
from trimtab.processors.seams.processor import Processor
from trimtab.processors.signals.habit import DAY_HOURS, HOURS, WEEK_HOURS, WEEKS, Habit
from trimtab.processors.signals.section import section
from trimtab.processors.store.blob import Blob
from trimtab.wire.commands import Command
from trimtab.wire.events import Call, Turn
from trimtab.wire.reports import Report
from trimtab.wire.reports.signals import TrafficHours, TrafficReport

ALERT = "TrafficMissing"
SHORTEST = 900.0  # seconds of silence that can count; a restart or a deploy takes less
DOWNTIME = 60.0  # seconds unwatched between two ticks, after which a silence starts again
YOUNG = 3 * DAY  # of history, before which nothing is promised
WEEK = 7 * DAY  # of history, before which a silence may be the first weekend, and is a ticket
RETIRED = 7 * DAY  # of being missed, after which an agent is taken to be gone
ACCEPTED_FOR = 22 * DAY  # in which a weekly silence comes three times, and so becomes habit
ACCEPTED_MARGIN = 1.5  # times an accepted silence, since the next will not be just as long
KEPT_HOURS = WEEKS * WEEK_HOURS


class TrafficState(Struct):
    """Hours are numbered from 1970. Those before today are in `closed`, from `first` on."""

    first: int = 0
    closed: Blob = field(default_factory=Blob)
    counts: dict[int, int] = {}  # by hour, until its day is closed
    minutes: dict[int, int] = {}  # likewise
    close_at: float = 0.0
    live_since: float | None = None  # history alone does not say that the agent reports here
    heard: float = 0.0  # the arrival of the latest traffic
    minute_end: float = 0.0  # of the minute in which that was
    ticked: float = 0.0
    watched: float = 0.0  # at that tick
    back_at: float = 0.0  # from Trimtab's own last downtime
    missed_since: float | None = None  # when this silence was raised
    accepting: bool = False  # an operator has accepted this silence
    accepted: tuple[float, float] = (0.0, 0.0)  # the size of the last such, and when it ended

    def closed_hours(self) -> NDArray[Any]:
        return np.frombuffer(self.closed.data and zlib.decompress(self.closed.data), HOURS)


class Traffic(Processor[TrafficState]):
    """Traffic is turns, or calls if the agent sends no turns. Either ends a silence."""

    key = "traffic"
    State = TrafficState
    accepts = (ALERT,)
    selectors = ()
    hears_candidates = True
    _learnt: tuple[tuple[int, int, Blob], Habit] | None = None  # for this day, from this history

    def on_turn(self, turn: Turn, ts: float) -> None:
        self._note(ts, 1)

    def on_call(self, call: Call, ts: float) -> None:
        if not self.context.counts.turns:
            self._note(ts, 1)
        elif self.context.clock.now >= self.state.minute_end:
            self._note(ts, 0)

    def tick(self) -> None:
        state, clock = self.state, self.context.clock
        now = clock.now
        if state.live_since is not None:
            if now - state.ticked - (clock.watched - state.watched) > DOWNTIME:
                self._excuse(state.ticked + clock.watched - state.watched, now)
            state.ticked, state.watched = now, clock.watched
        if now >= state.close_at and (state.counts or state.closed.data):
            self._close_days()
        if state.missed_since is not None and now - state.missed_since > RETIRED:
            self._forget()
        elif state.live_since is not None and now - self._quiet_since() >= SHORTEST:
            self._check()

    def command(self, command: Command) -> str | None:
        if command.op != "accept" or command.alert not in (None, ALERT):
            return None
        if not self.context.alerts.holds(ALERT):
            return None
        self.state.accepting = True
        self.context.alerts.resolve(ALERT)
        return f"a silence such as this is now normal for {self.context.agent}"

    def report(self, report: Report) -> None:
        state, now = self.state, self.context.clock.now
        if not (state.counts or state.closed.data):
            return
        end = int(now // HOUR)  # the hour in progress has no count yet
        habit = self._habit()  # until the next tick, it may not know of a backfill
        first, hours = self._hours(max(end - WEEK_HOURS, habit.first if habit else 0), end)
        known = zip(hours["count"].tolist(), hours["minutes"].tolist(), strict=True)
        counts = [None if minutes and not count else count for count, minutes in known]
        traffic = section(report).traffic = TrafficReport(
            unit=self._unit(),
            state="learning",
            silent=None if state.live_since is None else max(now - state.heard, 0.0),
            last_hour=counts[-1] if counts else None,
            hours=TrafficHours(first * HOUR, counts),
        )
        if counts and habit:
            history = traffic.hours
            history.expected, history.low, history.high = band = habit.band(first, end)
            traffic.expected, traffic.low, traffic.high = (column[-1] for column in band)
            missing = state.missed_since is not None
            traffic.state = "accepted" if state.accepting else "missing" if missing else "normal"

    def _note(self, ts: float, count: int) -> None:
        state, now, hour = self.state, self.context.clock.now, int(ts // HOUR)
        if now - ts < FRESH:
            if now >= state.minute_end:
                self._hear(now)
            state.heard = now
        elif now - ts >= KEPT_HOURS * HOUR:
            return
        else:
            state.close_at = 0.0
            # What comes late from a time that was watched leaves the silence that was heard then.
            if state.live_since is None or ts < state.live_since:
                self._mark(ts)
        state.counts[hour] = state.counts.get(hour, 0) + count

    def _hear(self, now: float) -> None:
        """The first traffic of a minute."""
        state = self.state
        if not now:
            return  # no event has had a time yet
        if state.live_since is None:
            state.live_since = state.ticked = now
            state.watched = self.context.clock.watched
        if state.missed_since is not None:
            if state.accepting and (habit := self._habit()):
                state.accepted = habit.promised(state.heard, now), now
            state.missed_since, state.accepting = None, False
            self.context.alerts.resolve(ALERT)
        state.minute_end = (now // 60 + 1) * 60
        self._mark(now)

    def _mark(self, ts: float) -> None:
        hour, minute = divmod(int(ts // 60), 60)
        self.state.minutes[hour] = self.state.minutes.get(hour, 0) | 1 << minute

    def _excuse(self, since: float, until: float) -> None:
        """Trimtab was down, which is no silence now and teaches no habit."""
        self.state.back_at, minutes = until, self.state.minutes
        first, end = int(max(since, until - KEPT_HOURS * HOUR) // 60), int(until // 60)
        for hour in range(first // 60, end // 60 + 1):
            low, high = max(first - 60 * hour, 0), min(end - 60 * hour, 60)
            minutes[hour] = minutes.get(hour, 0) | (1 << high) - (1 << low)

    def _hours(self, since: int, end: int) -> tuple[int, NDArray[Any]]:
        """The history up to hour `end`, and where it starts: at `since`, or when traffic did."""
        state, closed = self.state, self.state.closed_hours()
        began = min([*state.counts, state.first if closed.size else end])
        first = min(max(since, began), end)
        hours = np.zeros(end - first, HOURS)
        if closed.size:
            kept = closed[max(first - state.first, 0) : max(end - state.first, 0)]
            hours[max(state.first - first, 0) :][: len(kept)] = kept
        counts, minutes = hours["count"], hours["minutes"]
        for hour, count in state.counts.items():
            if first <= hour < end:
                counts[hour - first] += count
        for hour, bits in state.minutes.items():
            if first <= hour < end:
                minutes[hour - first] |= np.uint64(bits)
        return first, hours

    def _close_days(self) -> None:
        state, today = self.state, self._today()
        state.first, hours = self._hours(today - KEPT_HOURS, today)
        state.closed, state.close_at = Blob(zlib.compress(hours.tobytes())), today * HOUR + DAY
        state.counts = {hour: count for hour, count in state.counts.items() if hour >= today}
        state.minutes = {hour: bits for hour, bits in state.minutes.items() if hour >= today}

    def _today(self) -> int:
        return int(self.context.clock.now // DAY) * DAY_HOURS

    def _habit(self) -> Habit | None:
        """It follows from the closed days alone, so it is learnt once a day, and only if needed."""
        state, today = self.state, self._today()
        if not state.closed.data or self.context.clock.now - state.first * HOUR < YOUNG:
            return None
        key = today, state.first, state.closed
        if self._learnt is None or self._learnt[0] != key:
            closed = state.closed_hours()
            since_closed = np.zeros(max(today - state.first - len(closed), 0), HOURS)
            hours = np.concatenate((closed, since_closed))
            self._learnt = key, Habit(state.first, hours)
        return self._learnt[1]

    def _quiet_since(self) -> float:
        return max(self.state.heard, self.state.back_at)

    def _check(self) -> None:
        state, now, habit = self.state, self.context.clock.now, self._habit()
        if habit is None or state.accepting:
            return
        size, ended = state.accepted
        limit = max(habit.limit, ACCEPTED_MARGIN * size if now - ended < ACCEPTED_FOR else 0.0)
        if state.missed_since is None:
            if habit.promised(self._quiet_since(), now) < limit:
                return
            state.missed_since = now
        missed, unit = habit.promised(state.heard, now), self._unit()
        young = state.heard - state.first * HOUR < WEEK
        self.context.alerts.fire(
            ALERT,
            f"{self.context.agent} has sent no {unit} since {moment(state.heard)}, and its history "
            f"promises about {missed:.0f} in these {duration(now - state.heard)}: check that it is "
            "running, that requests reach it, and that its events reach Trimtab.",
            {
                "where": {},
                "onset": state.heard,
                "silent": now - state.heard,
                "unit": unit,
                "expected": round(missed),
                "limit": round(limit),
            },
            severity="ticket" if young else None,
        )

    def _forget(self) -> None:
        """If a retired agent comes back, its habits are learnt afresh."""
        self.context.alerts.resolve(ALERT)
        self.state = TrafficState()

    def _unit(self) -> Literal["turns", "calls"]:
        return "turns" if self.context.counts.turns else "calls"
