"""`JudgeDrift`, and how far each judge has moved: by its anchors, or by what the fleet has seen."""

from typing import Any, TypeAlias

from trimtab.processors.drift import explain
from trimtab.processors.drift.anchors import STALE, AnchorScores
from trimtab.processors.drift.attribution import RULING_OUT_Z, Shift
from trimtab.processors.drift.stream import Stream
from trimtab.processors.seams.context import Context
from trimtab.wire.reports.drift import AnchorReport

Key: TypeAlias = tuple[str, str, str | None]  # metric, judge, member
Anchors: TypeAlias = dict[tuple[str, str], AnchorScores]  # by metric and judge

FLEET_DOUBT = 0.2  # of a shift in the fleet: how far this agent's share of it may differ


class Judges:
    def __init__(self, context: Context, streams: dict[Key, Stream], anchors: Anchors) -> None:
        self.context, self._streams, self._anchors = context, streams, anchors

    def streams_of(self, metric: str, judge: str) -> list[tuple[Key, Stream]]:
        return [item for item in self._streams.items() if item[0][:2] == (metric, judge)]

    def scale(self, key: Key) -> tuple[float, float] | None:
        configured = self.context.settings.judges.get(key[1])
        return self._streams[key].scale or (configured.scale if configured else None)

    def is_human(self, judge: str) -> bool:
        judges = self.context.settings.judges
        return judge in judges and judges[judge].human

    def version_changes(self, metric: str, judge: str, onset: float) -> list[dict[str, Any]]:
        seen: dict[str, float] = {}
        for _, stream in self.streams_of(metric, judge):
            seen |= stream.judge_versions
        return explain.changes_near(onset, seen, "judge_version")

    def shift_since(self, key: Key, onset: float) -> Shift | None:
        """The judge's part in a change that began then, if that can be told."""
        stream, anchors = self._streams[key], self._fresh_anchors(key)
        if self.is_human(key[1]):
            return Shift(0.0)  # what people think is the truth, so a change in it is the agent's
        if anchors is None:
            return None
        shift = anchors.since(onset)
        return shift and shift.minus(Shift(stream.judge_bias - anchors.offset))

    def shift_elsewhere(self, key: Key) -> Shift | None:
        """The judge's, across the fleet. This agent's own anchors know better."""
        size = self.context.readings.blamed_judges.get(key[1])
        return (
            Shift(size, FLEET_DOUBT * abs(size)) if size and not self._fresh_anchors(key) else None
        )

    def check(self, metric: str, judge: str) -> None:
        """Bring `JudgeDrift` into line with the anchors."""
        anchors, context = self._anchors[metric, judge], self.context
        anchors.checked = context.clock.now
        context.counts.overflow += anchors.check()
        if anchors.onset is None:
            context.alerts.resolve("JudgeDrift", metric=metric, judge=judge)
        elif anchors.shift:
            shift = Shift(*anchors.shift).interval()
            found = {
                "onset": anchors.onset,
                "shift": shift.size,
                "interval": [shift.low, shift.high],
                "items": anchors.items,
                "judge_version_changes": self.version_changes(metric, judge, anchors.onset),
            }
            found |= explain.in_own_scale(self.scale((metric, judge, None)), found)
            summary = explain.judge_summary(f"the {metric} of {context.agent}", judge, found)
            context.alerts.fire("JudgeDrift", summary, found, metric=metric, judge=judge)

    def tell(self) -> None:
        """Write the readings by which other processors correct or distrust a judge."""
        readings, known = self.context.readings, self._anchors.items()
        drifting = {key[1] for key, each in known if each.onset is not None}
        readings.judge_offsets, readings.judge_shifts, readings.judge_bounds = {}, {}, {}
        for key in self._streams:
            if elsewhere := self.shift_elsewhere(key):
                drifting.add(key[1])
                readings.judge_shifts.setdefault(key[0], {})[key[1]] = elsewhere.size
        readings.drifting_judges = sorted(drifting)
        for (metric, judge), anchors in known:
            if anchors.shift:
                most = abs(anchors.shift[0]) + RULING_OUT_Z * anchors.shift[1]
                readings.judge_bounds.setdefault(metric, {})[judge] = most, anchors.last_seen
            if anchors.offset:
                readings.judge_offsets.setdefault(metric, {})[judge] = anchors.offset
            if anchors.onset is not None:
                readings.judge_shifts.setdefault(metric, {})[judge] = anchors.bias - anchors.offset

    def report(self, key: Key) -> AnchorReport | None:
        if (anchors := self._anchors.get(key[:2])) is None:
            return None
        shift = Shift(*anchors.shift).interval() if anchors.shift else None
        drifting = anchors.onset is not None
        return AnchorReport(anchors.items, anchors.last_seen, drifting, shift, anchors.offset)

    def _fresh_anchors(self, key: Key) -> AnchorScores | None:
        anchors, newest = self._anchors.get(key[:2]), self._streams[key].whole.monitor.newest
        return anchors if anchors and anchors.last_seen >= newest - STALE else None
