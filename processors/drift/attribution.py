"""Who drifted: the judge, the agent, or the mix of traffic.

mix   = (new - old segment shares) · old segment means
judge = paired shift of the anchors
agent = within-segment shift - judge
"""

import math
from typing import NamedTuple

from trimtab.processors.drift.segments import SegmentTally, Tallies
from trimtab.wire.reports.drift import Size, Split

NAMING_Z = 2.58  # standard errors: a 99% interval
ADDING_Z = 4.0  # for a minor part, or one beside a named cause: these are looked at many times
SMALLEST_PART = 0.02
RULING_OUT_Z = 1.28  # one-sided 90%, that an unnamed part is under half of the shift
KNOWN_SEGMENT = 5  # old scores; a segment with fewer is new, and so a change of mix
UNKNOWN = "unknown"


class Shift(NamedTuple):
    size: float
    error: float = 0.0  # standard

    def minus(self, other: "Shift") -> "Shift":
        return Shift(self.size - other.size, math.hypot(self.error, other.error))

    def exceeds(self, z: float, least: float) -> bool:
        return abs(self.size) > max(z * self.error, least)

    def interval(self) -> Size:
        margin = NAMING_Z * self.error
        return Size(*(round(self.size + x, 4) for x in (0, -margin, margin)))


class Parts(NamedTuple):
    total: Shift
    mix: Shift
    within: Shift
    judge: Shift | None

    def split(self) -> Split:
        shifts = [self.total, self.mix, self.within]
        if self.judge is not None:
            shifts += [self.judge, self.within.minus(self.judge)]
        return Split(*(shift.interval() for shift in shifts))

    def cause(self, previous: str) -> str:
        """A named cause stands until another is proved or its own evidence has gone."""
        parts = {UNKNOWN: self.within, "mix": self.mix}
        if self.judge is not None:
            parts = {"judge": self.judge, "agent": self.within.minus(self.judge), "mix": self.mix}
        half = abs(self.total.size) / 2
        held = [] if previous == UNKNOWN else previous.split("+")

        def stands(name: str) -> bool:
            if name in held:
                return parts[name].exceeds(NAMING_Z / 2, SMALLEST_PART / 2)
            leading = not held and abs(parts[name].size) >= half
            return parts[name].exceeds(NAMING_Z if leading else ADDING_Z, SMALLEST_PART)

        named = list(filter(stands, parts))
        if not named or UNKNOWN in named:
            return UNKNOWN
        rest = [part for name, part in parts.items() if name not in named]
        clear = all(abs(part.size) + RULING_OUT_Z * part.error < half for part in rest)
        return "+".join(named) if clear or named == held else UNKNOWN


def by_segment(
    before: Tallies, now: Tallies, dispersion: float, shared: float
) -> tuple[Shift, Shift] | None:
    """The mix and within-segment parts, or None if the segments of then and now hardly meet.

    `shared` is the variance of what moves all segments together, such as a bad day.
    """
    old_n, new_n = (sum(tally.n for tally in side.values()) for side in (before, now))
    known = [name for name in now if before.get(name, SegmentTally()).n >= KNOWN_SEGMENT]
    if 2 * sum(now[name].n for name in known) <= new_n:
        return None
    old_mean = sum(tally.total for tally in before.values()) / old_n
    usual = {name: (before if name in known else now)[name].mean - old_mean for name in now}
    mix = sum(now[name].n * usual[name] for name in now) / new_n
    between = sum(now[name].n * (usual[name] - mix) ** 2 for name in now) / new_n
    within = noise = 0.0
    for name in known:
        old, new, share = before[name], now[name], now[name].n / new_n
        within += share * (new.mean - old.mean)
        noise += share**2 * (max(new.variance, old.variance) / new.n + old.variance / old.n)
    return (
        Shift(mix, math.sqrt(dispersion * between * (1 / new_n + 1 / old_n))),
        Shift(within, math.sqrt(dispersion * noise + shared)),
    )
