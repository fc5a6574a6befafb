"""One decision of a rollout: the only one, or that for one value of `by`."""

import math
from typing import Literal, NamedTuple

from msgspec import Struct, field

from trimtab.processors.rollouts.comparison import (
    AMOUNTS,
    FAILURES,
    QUALITY,
    TURNS,
    Comparison,
)
from trimtab.processors.rollouts.findings import describe
from trimtab.processors.rollouts.tally import Gap
from trimtab.wire.reports.rollouts import Measure

# Each share, and the candidate's conversations that must have been measured to leave it. The last
# is an even split, which gives evidence fastest and leaves half of the traffic out of harm's way.
RAMP = ((0.1, 20), (0.25, 50), (0.5, 100))
LENIENCE = 1 / 3  # of the doubt, so about a standard error: noise alone must not stall a ramp
FIRST_SHARE = RAMP[0][0]
FIRST_TURN = "a first turn under its knobs, from a client that follows rollouts and has those knobs"

Ending = Literal["promoted", "rolled_back"]


class Demands(NamedTuple):
    """What a candidate must show."""

    margin: float
    ratios: dict[str, float]  # limits on amounts
    needed: list[str]  # measures without which it cannot go on


class Wait(NamedTuple):
    what: str
    seconds: float | None = None


class Lane(Struct):
    since: float
    comparison: Comparison = field(default_factory=Comparison)  # emptied once it has ended
    step: int = 0  # of RAMP
    ending: Ending | None = None
    reason: str = f"waiting for {FIRST_TURN}"  # what it waits for, or why it ended
    expected: float | None = None  # when the wait should be over
    measures: dict[str, Measure] = {}
    turns: int = 0  # that ran the candidate's knobs, before and after promotion

    @property
    def share(self) -> float:
        return RAMP[self.step][0] if self.ending is None else float(self.ending == "promoted")

    @property
    def saved(self) -> float | None:
        cost = self.measures.get("cost")
        return None if cost is None else -cost.difference * self.turns

    @property
    def loss(self) -> float:
        """The quality that its promotion is known to cost."""
        quality = self.measures.get(QUALITY) if self.ending == "promoted" else None
        return -quality.difference if quality and (quality.high or 0.0) < 0 else 0.0

    def end(self, ending: Ending, reason: str) -> None:
        self.ending, self.reason, self.expected = ending, reason, None
        self.comparison = Comparison()

    def harm(self, gaps: dict[str, Gap], demands: Demands) -> tuple[str, str] | None:
        """The measure by which the candidate is surely worse, if there is one, and the words."""
        if self.comparison.blame.candidate_fails_more and TURNS in gaps:
            return TURNS, describe(TURNS, gaps[TURNS])
        for name, gap in gaps.items():
            if gap.high >= 0:
                continue
            if name in demands.ratios:
                return name, f"{describe(name, gap)}, over {demands.ratios[name]:g} times as much"
            # A loss that is sure, but seems to be within the margin, may yet be promoted.
            if name not in AMOUNTS and gap.gain < -demands.margin:
                return name, describe(name, gap)
        return None

    def wait(self, gaps: dict[str, Gap], demands: Demands, now: float) -> Wait | None:
        """What keeps it from its next step, which after the last share is promotion."""
        elapsed, enough = now - self.since, RAMP[self.step][1]
        waits = []
        for name in demands.needed:
            if (gap := gaps.get(name)) is None:
                return Wait(self._missing(name))
            room = gap.gain + (0.0 if name in AMOUNTS else demands.margin)
            if gap.conversations < enough:
                seconds = elapsed * (enough / max(gap.conversations, 1) - 1)
                which = "scored " * (name == QUALITY)
                what = f"{enough} {which}conversations on each side; it has {gap.conversations}"
                waits.append(Wait(what, seconds))
            elif room < (gap.downside if self.step == len(RAMP) - 1 else -LENIENCE * gap.doubt):
                waits.append(Wait(_proof(name, demands), self._time_to_tell(gap, room, elapsed)))
        return max(waits, key=lambda wait: wait.seconds or math.inf, default=None)

    def _missing(self, name: str) -> str:
        if not self.turns and not any(t.candidate.stages for t in self.comparison.scores.values()):
            return FIRST_TURN
        if name == QUALITY:
            return "scores of every weighted metric, on both sides"
        return "turns on both sides" if name in FAILURES else f"turns that give their {name}"

    def _time_to_tell(self, gap: Gap, room: float, elapsed: float) -> float | None:
        """Until the interval is narrow enough to decide, if the estimate stays where it is."""
        radius, distance = (gap.downside, room) if room > 0 else (gap.doubt, -gap.gain)
        if distance <= 0:
            return None
        pace = 4 * self.share * (1 - self.share)
        return max((radius / distance) ** 2 - 1, 0.0) * elapsed * gap.balance / pace


def _proof(name: str, demands: Demands) -> str:
    if name in AMOUNTS:
        return f"proof that {name} is at most {demands.ratios[name]:g} times the usual"
    if name == QUALITY:
        return f"proof that quality is at most {demands.margin:g} lower"
    return f"proof that at most {demands.margin * 100:g}% more of the turns fail"
