"""Recent scores, latency and cost; quality, which weighs the metrics; and `QualityLow`."""

import math
from typing import NamedTuple, TypeAlias

from msgspec import Struct, field

from trimtab.processors.seams.admitted import Scored, Work
from trimtab.processors.seams.processor import EXAMPLES, Processor
from trimtab.processors.seams.readings import judge_offset
from trimtab.processors.seams.room import ESTABLISHED, JUDGES, Use
from trimtab.processors.store.sliding import ENOUGH, Moments, Window
from trimtab.wire.events import Call
from trimtab.wire.reports import Report, ScoreTable

SCORE_BINS = 200  # quantiles are exact for ratings out of 5, and within 0.0025 otherwise
BINS_PER_E_FOLD = 25  # of latency and cost, whose quantiles are then within 2%
ZERO_BIN = -10_000
SURELY = 3.0  # standard errors under the floor
RECOVERED = 2.0  # and over it, so that one lucky window does not end an alert
CHECK_EVERY, BUSY_CHECK_EVERY = 10, 100  # scores; the latter once a bucket holds as many

_Stream: TypeAlias = tuple[str, str, str | None]  # metric, judge, and a member or a version


class Quality(NamedTuple):
    mean: float
    error: float
    streams: list[_Stream]


class WindowsState(Struct):
    scores: dict[_Stream, Window] = {}
    by_version: dict[_Stream, Window] = {}  # kept only while versions overlap
    latency: Window = field(default_factory=Window)
    cost: Window = field(default_factory=Window)


class Windows(Processor[WindowsState]):
    key = "windows"
    State = WindowsState
    stand_ins = ("call",)
    writes = ("quality", "quality_error")
    reads = ("version",)
    recalls = ("judge_offsets",)

    def on_score(self, score: Scored, ts: float) -> None:
        context, state = self.context, self.state
        if score.version is not None and score.part is None and len(context.versions.known) > 1:
            self._add(state.by_version, (score.metric, score.judge, score.version), score, ts)
        if score.replaced and context.is_fresh(ts):
            return  # it says nothing about the agent that runs now
        lately = self._add(state.scores, (score.metric, score.judge, score.part), score, ts)
        every = CHECK_EVERY if lately < BUSY_CHECK_EVERY else BUSY_CHECK_EVERY
        if context.counts.scores % every == 0 and self.settings.floor is not None:
            self._check_quality()

    def on_work(self, work: Work, ts: float) -> None:
        if work.turn is not None:
            if self.context.counts.turns == 1:  # until now, these were per call
                self.state.latency, self.state.cost = Window(), Window()
            self._add_amounts(work.turn.latency, work.cost, ts)

    def on_call(self, call: Call, ts: float) -> None:
        self._add_amounts(call.latency, call.cost, ts)

    def tick(self) -> None:
        settings = self.settings
        if settings.floor is None:
            self.context.alerts.resolve("QualityLow")
        if settings.floor is not None or settings.read_only:
            self._check_quality()

    def report(self, report: Report) -> None:
        state, length, now = self.state, self.settings.window, self.context.clock.now
        for stream, window in state.scores.items():
            part = stream[2]
            table = report.scores if part is None else report.members.setdefault(part, {})
            self._tabulate(table, stream, window)
        for stream, window in state.by_version.items():
            if version := report.versions.get(stream[2] or ""):
                self._tabulate(version.scores, stream, window)
        if len(report.versions) == 1:
            next(iter(report.versions.values())).scores = report.scores
        quality = self._quality()
        report.quality = quality.mean if quality else None
        report.floor = self.settings.floor
        report.latency = state.latency.summary(length, now, _amount_of)
        report.cost = state.cost.summary(length, now, _amount_of)

    def _add(
        self, windows: dict[_Stream, Window], stream: _Stream, score: Scored, ts: float
    ) -> int:
        """Gives the number in its bucket."""
        window = windows.get(stream)
        if window is None:
            if not self._has_room(windows, stream):
                self.context.counts.overflow += 1
                return 0
            window = windows[stream] = Window()
        value, length, now = score.value, self.settings.window, self.context.clock.now
        return window.add(ts, value, round(value * SCORE_BINS), score.trace, length, now)

    def _has_room(self, windows: dict[_Stream, Window], stream: _Stream) -> bool:
        settings = self.settings
        cap = settings.limits.streams * (1 + len({*settings.members, *settings.pipeline}))
        now = self.context.clock.now

        def use(_: _Stream, window: Window) -> Use:
            held = sum(bucket.n for bucket in window.buckets)  # a full one may have seen far more
            return held if held < ENOUGH else ESTABLISHED, now - window.newest

        name = self.key, windows is self.state.scores, stream
        if len(windows) >= cap and (
            idle := self.context.room.displaced(JUDGES, name, windows, use)
        ):
            del windows[idle]
        return len(windows) < cap

    def _add_amounts(self, latency: float | None, cost: float | None, ts: float) -> None:
        state, length, now = self.state, self.settings.window, self.context.clock.now
        if latency is not None:
            state.latency.add(ts, latency, _bin_of(latency), None, length, now)
        if cost is not None:
            state.cost.add(ts, cost, _bin_of(cost), None, length, now)

    def _tabulate(self, table: ScoreTable, stream: _Stream, window: Window) -> None:
        now = self.context.clock.now
        if summary := window.summary(self.settings.window, now, lambda bin: bin / SCORE_BINS):
            table.setdefault(stream[0], {})[stream[1]] = summary

    def _moments(self, window: Window) -> Moments | None:
        """None while there is too little to go by."""
        moments = window.moments(self.settings.window, self.context.clock.now)
        return moments if moments and moments.n >= ENOUGH else None

    def _quality(self) -> Quality | None:
        mean, variance, streams = 0.0, 0.0, []
        for metric, weight in self.settings.metric_weights.items():
            if (chosen := self._speaking_for(metric)) is None:
                return None
            stream, moments = chosen
            mean += weight * (moments.mean - judge_offset(self.context.readings, metric, stream[1]))
            variance += (weight * moments.error) ** 2
            streams.append(stream)
        return Quality(mean, math.sqrt(variance), streams)

    def _speaking_for(self, metric: str) -> tuple[_Stream, Moments] | None:
        """Judges are never pooled: take the one that config lets steer, or else the busiest."""
        streams = [each for each in self.state.scores if each[0] == metric and each[2] is None]
        able = [(each, m) for each in streams if (m := self._moments(self.state.scores[each]))]
        return max(able, key=self._standing) if len(able) > 1 else able[0] if able else None

    def _standing(self, candidate: tuple[_Stream, Moments]) -> tuple[int, float, _Stream]:
        (stream, moments), length, now = candidate, self.settings.window, self.context.clock.now
        judge = self.settings.judges.get(stream[1])
        preference = {True: 1, None: 0, False: -1}[judge.steer if judge else None]
        start = self.state.scores[stream].current(length, now)[0].start
        return preference, moments.n / max(now - start, length), stream

    def _check_quality(self) -> None:
        context, floor, quality = self.context, self.settings.floor, self._quality()
        context.readings.quality = quality.mean if quality else None
        context.readings.quality_error = quality.error if quality else 0.0
        holding = context.alerts.holds("QualityLow")
        if floor is None or quality is None or quality.mean - RECOVERED * quality.error >= floor:
            context.alerts.resolve("QualityLow")
        elif quality.mean < floor - (0 if holding else SURELY * quality.error):
            self._fire(quality, floor)

    def _fire(self, quality: Quality, floor: float) -> None:
        length, now = self.settings.window, self.context.clock.now
        windows = {stream: self.state.scores[stream] for stream in quality.streams}
        moments = {stream: m for stream, window in windows.items() if (m := self._moments(window))}
        weakest = min(moments, key=lambda stream: moments[stream].mean)
        count = sum(each.n for each in moments.values())
        blame = f"; {weakest[0]} is lowest, at {moments[weakest].mean:.2f}" * (len(moments) > 1)
        self.context.alerts.fire(
            "QualityLow",
            f"{self.context.agent}'s quality is {quality.mean:.2f} over its last {count} scores, "
            f"under the floor of {floor:g}{blame}: read the example traces.",
            {
                "quality": quality.mean,
                "standard_error": quality.error,
                "floor": floor,
                "n": count,
                "metrics": {stream[0]: each.mean for stream, each in moments.items()},
                "version": self.context.readings.version,
                "traces": windows[weakest].worst_traces(length, now)[:EXAMPLES],
            },
            depth=floor - quality.mean,
            sure=False,
        )


def _bin_of(amount: float) -> int:
    return round(math.log(amount) * BINS_PER_E_FOLD) if amount > 1e-12 else ZERO_BIN


def _amount_of(bin: int) -> float:
    return 0.0 if bin == ZERO_BIN else math.exp(bin / BINS_PER_E_FOLD)
