"""`DepthDecay`: quality falls as conversations lengthen."""

import math
from bisect import bisect_right
from typing import NamedTuple

from msgspec import Struct, field

from trimtab.processors.drift.segments import SegmentTally
from trimtab.processors.monitor import Examples
from trimtab.processors.seams.admitted import Scored
from trimtab.processors.seams.processor import Processor
from trimtab.processors.seams.room import JUDGES, Use
from trimtab.processors.signals.section import section
from trimtab.wire.commands import Command
from trimtab.wire.reports import Report
from trimtab.wire.reports.signals import Depth

FIRST_TURNS = (1, 2, 3, 4, 5, 7, 9, 13, 17, 25, 33, 49, 65)  # of each band
MEMORY = 2_000  # scores; every tally is halved when they add up to this
CHECK_EVERY, CHECK_GROWTH = 100, 0.2  # scores between checks, or this share of those tallied
FEWEST_CONVERSATIONS = 10  # on each side
SMALLEST_FALL = 0.05
SURE_Z = 3.0

_WIDTHS = [end - first for first, end in zip(FIRST_TURNS, (*FIRST_TURNS[1:], 200), strict=True)]


class Fall(NamedTuple):
    sure: float  # the fall, less its margin of error
    band: int  # the first of the deep side
    early: SegmentTally
    deep: SegmentTally


class Profile(Struct):
    bands: list[SegmentTally] = field(default_factory=lambda: [SegmentTally() for _ in FIRST_TURNS])
    check_in: int = CHECK_EVERY  # scores
    deep_from: int | None = None  # a band, while the alert holds
    accepted: float = 0.0  # a fall that an operator has called normal
    examples: Examples = field(default_factory=Examples)
    last: float = 0.0  # watched time

    def fall(self, band: int) -> Fall | None:
        early, deep = sum(self.bands[:band], SegmentTally()), sum(self.bands[band:], SegmentTally())
        # The turns of a conversation move together, so each conversation counts once.
        reached = [tally.n / width for tally, width in zip(self.bands, _WIDTHS, strict=True)]
        few, fewer = max(reached[:band]), max(reached[band:])
        if min(few, fewer) < FEWEST_CONVERSATIONS:
            return None
        error = math.sqrt(early.variance / few + max(deep.variance, early.variance) / fewer)
        return Fall(early.mean - deep.mean - SURE_Z * error, band, early, deep)

    def surest_fall(self) -> Fall | None:
        filled = [band for band, tally in enumerate(self.bands) if band and tally.n]
        return max(filter(None, map(self.fall, filled)), key=lambda f: f[:2], default=None)


class DepthState(Struct):
    profiles: dict[tuple[str, str], Profile] = {}  # by metric and judge


class DepthDecay(Processor[DepthState]):
    key = "depth"
    State = DepthState
    accepts = ("DepthDecay",)

    def on_score(self, score: Scored, ts: float) -> None:
        if score.index is None or score.part is not None:
            return
        profiles, key = self.state.profiles, (score.metric, score.judge)
        profile = profiles.get(key)
        if profile is None:
            if len(profiles) >= self.settings.limits.streams and not self._make_room(key):
                return  # counted as overflow by the drift processor
            profile = profiles[key] = Profile()
        band, value = bisect_right(FIRST_TURNS, score.index) - 1, score.value
        tally = profile.bands[band]
        tally.n += 1
        tally.total += value
        tally.squares += value * value
        if profile.deep_from is not None and band >= profile.deep_from and score.trace:
            profile.examples.add(score.trace, ts, value)
        profile.last = self.context.clock.watched
        profile.check_in -= 1
        if profile.check_in <= 0:
            self._check(key, profile)

    def _make_room(self, key: tuple[str, str]) -> bool:
        context, profiles = self.context, self.state.profiles

        def use(_: object, profile: Profile) -> Use:
            return sum(tally.n for tally in profile.bands), context.clock.watched - profile.last

        if idle := context.room.displaced(JUDGES, (self.key, key), profiles, use):
            del profiles[idle]
            context.alerts.resolve("DepthDecay", metric=idle[0], judge=idle[1])
        return idle is not None

    def command(self, command: Command) -> str | None:
        if command.op != "accept" or command.alert != "DepthDecay":
            return None
        done = []
        for (metric, judge), profile in self.state.profiles.items():
            named = command.metric in (None, metric) and command.judge in (None, judge)
            if named and profile.deep_from and (fall := profile.surest_fall()):
                profile.accepted, profile.deep_from = fall.early.mean - fall.deep.mean, None
                self.context.alerts.resolve("DepthDecay", metric=metric, judge=judge)
                done.append(f"a fall of {profile.accepted:.2f} in {metric} with depth is normal")
        return "; ".join(done) or None

    def report(self, report: Report) -> None:
        for (metric, judge), profile in self.state.profiles.items():
            lasts = [*(first - 1 for first in FIRST_TURNS[1:]), None]
            section(report).by_turn.setdefault(metric, {})[judge] = [
                Depth(first, last, round(tally.n), round(tally.mean, 4))
                for first, last, tally in zip(FIRST_TURNS, lasts, profile.bands, strict=True)
                if tally.n >= 1
            ]

    def _check(self, key: tuple[str, str], profile: Profile) -> None:
        tallied = sum(tally.n for tally in profile.bands)
        profile.check_in = max(int(CHECK_GROWTH * tallied), CHECK_EVERY)
        if tallied >= MEMORY:
            profile.bands = [
                SegmentTally(t.n / 2, t.total / 2, t.squares / 2) for t in profile.bands
            ]
        line, fall = SMALLEST_FALL + profile.accepted, profile.surest_fall()
        if fall is None or fall.sure <= line:
            if profile.deep_from is None:
                return
            fall = profile.fall(profile.deep_from)
        if fall is None or fall.early.mean - fall.deep.mean < line:
            profile.deep_from = None
            self.context.alerts.resolve("DepthDecay", metric=key[0], judge=key[1])
        else:
            profile.deep_from = fall.band
            self._fire(*key, fall, profile.examples.of(None))

    def _fire(self, metric: str, judge: str, fall: Fall, traces: list[str]) -> None:
        turn = FIRST_TURNS[fall.band]
        self.context.alerts.fire(
            "DepthDecay",
            f"The {metric} of {self.context.agent}, as scored by judge {judge}, is "
            f"{fall.deep.mean:.2f} from turn {turn} on and {fall.early.mean:.2f} before it: cut or "
            "summarise the history before that turn.",
            {
                "from_turn": turn,
                "early_mean": round(fall.early.mean, 4),
                "early_n": round(fall.early.n),
                "deep_mean": round(fall.deep.mean, 4),
                "deep_n": round(fall.deep.n),
                "traces": traces,
            },
            metric=metric,
            judge=judge,
        )
