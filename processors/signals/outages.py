"""Tells an outage from a source's habit of failing, and follows it through its relapses.

The monitor says whether a rate has surely risen, which on real endpoints it often has. An outage is
a matter of size: the share of failures passes a line that lies far above the habit. What lasts
needs less proof than a burst does, and need not be so far above. Each line has a CUSUM of its own.
"""

from typing import NamedTuple

from msgspec import Struct, field

from trimtab.alerts.lifecycle import DEEPER
from trimtab.core.units import DAY, HOUR


class Tier(NamedTuple):
    share: float  # of failures, at the least
    odds: float  # of failing, as a multiple of the habit's, at the least
    lasting: float  # seconds
    proof: float  # failures over the line

    def line(self, habit: float) -> float:
        return max(self.share, self.odds * habit / (1 + (self.odds - 1) * habit))


TIERS = (
    Tier(share=0.2, odds=15, lasting=0, proof=16),
    Tier(share=0.24, odds=6, lasting=0.6 * HOUR, proof=8),
)
UNDER_WAY = 2.5  # failures over a line, from which a spell's length is counted
MEMORY = 25.0  # the most that are remembered, so that a long outage is soon seen to be over
DEEPER_PROOF, DEEPER_STEP = 16.0, 0.25  # so many failures over a share this much higher are news
# An outage is held open, so that a relapse is the same incident: for as long as it lasted, or
# for RELAPSE if the source has had other trouble lately.
RELAPSE, FLAKY_FOR = DAY, 7 * DAY


class Spell(Struct, array_like=True, gc=False):
    """The newest calls, for as long as they fail more than some line on the whole."""

    since: float = 0.0
    calls: int = 0
    failed: int = 0
    excess: float = 0.0
    peak: float = 0.0  # of the excess; below it, the spell may be only the wake of an earlier burst
    under_way: float = 0.0  # since when

    @property
    def share(self) -> float:
        return self.failed / self.calls

    def add(self, ts: float, successes: int, failed: bool, line: float) -> float:
        """Take in some successes, then perhaps a failure. Gives the failures over the line."""
        self.calls += successes
        self.excess -= successes * line
        if self.excess <= 0:
            self.since, self.calls, self.failed, self.excess = ts, 0, 0, 0.0
            self.peak = 0.0
        if failed:
            self.calls += 1
            self.failed += 1
            self.excess = min(self.excess + 1 - line, MEMORY)
            if self.peak < UNDER_WAY:
                self.under_way = ts
            self.peak = max(self.peak, self.excess)
        return self.excess


class Outage(Struct):
    onset: float
    last: float  # when it was last seen to be bad
    share: float  # of failures, that a deepening is measured against
    hold: float  # seconds of calm that end it
    spell: Spell | None = None  # its newest bad one, if there is a habit to measure that against
    eased: bool = False  # failures are back to the habit
    depth: float = 1.0  # for the lifecycle; it doubles at each deepening
    deeper: Spell = field(default_factory=Spell)
    deepened: Spell | None = None
    settling: bool = True  # all calls since the last verdict look worse, so it only understated

    def follow(self, ts: float, successes: int, failed: bool) -> None:
        line = min(DEEPER * self.share, self.share + DEEPER_STEP, 1.0)
        excess = self.deeper.add(ts, successes, failed, line)
        self.settling &= excess > 0
        if excess >= DEEPER_PROOF:
            self.deepened, self.share, self.deeper = self.deeper, self.deeper.share, Spell()
            self.depth, self.settling = self.depth * (1 if self.settling else 2), True


class Outages(Struct):
    spells: list[Spell] = field(default_factory=lambda: [Spell() for _ in TIERS])
    calm: bool = True  # no spell is under way
    current: Outage | None = None
    ended: float = 0.0  # when the one before was last bad

    def verdict(self) -> tuple[Spell | None, bool] | None:
        return (self.current.deepened, self.current.eased) if self.current else None

    def is_brewing(self) -> bool:
        return any(spell.excess >= UNDER_WAY for spell in self.spells)

    def add(self, ts: float, successes: int, failed: bool, habit: float) -> Spell | None:
        """Take in some successes, then perhaps a failure. Gives the spell that shows an outage."""
        if self.current:
            self.current.follow(ts, successes, failed)
        proved, self.calm = None, True
        for spell, tier in zip(self.spells, TIERS, strict=True):
            if excess := spell.add(ts, successes, failed, tier.line(habit)):
                self.calm = False
                growing = failed and excess == spell.peak
                if growing and excess >= tier.proof and ts - spell.under_way >= tier.lasting:
                    proved = proved or spell
        return proved

    def note(self, ts: float, since: float, share: float, flaky: bool) -> Outage:
        """Say that this share has been failing since then."""
        if (outage := self.current) is None:
            relapsing = flaky or ts - self.ended < FLAKY_FOR
            outage = self.current = Outage(since, ts, share, RELAPSE * relapsing)
        elif outage.deepened is None and not outage.eased and since <= outage.onset:
            outage.share = min(outage.share, share)  # the calls that set it off overstate it
        outage.last, outage.eased = max(outage.last, ts), False
        outage.hold = min(max(outage.hold, outage.last - outage.onset), RELAPSE)
        return outage

    def ease(self, ts: float, raised: bool) -> None:
        """Say that nothing shows an outage now. `raised`: failures are still above the habit."""
        if (outage := self.current) is None or not self.calm:
            return
        outage.eased = not raised
        if ts - outage.last >= (RELAPSE if raised else outage.hold):
            self.close()

    def close(self) -> None:
        if outage := self.current:
            self.current, self.ended = None, outage.last
