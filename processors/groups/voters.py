"""Each member's part in each round. A round leaves one byte with it, and those are read in bulk."""

from collections import Counter
from collections.abc import Mapping

from msgspec import Struct, field

from trimtab.core.fusion import Ballot, Tally, band_of
from trimtab.processors.groups.skill import NO_BAND, Skill
from trimtab.processors.monitor import Monitor

KEPT = 250  # rounds of each member's dissent, for finding who moved
LEVEL = 1e-9  # weights this close are equal

# A mark is a confidence band, times BAND, plus these.
OUTVOTED, HALF_BACKED, BACKED, BAND = 1, 2, 4, 8
_DISSENT = bytes(mark & OUTVOTED for mark in range(256))


def _dissent_monitor() -> Monitor:
    return Monitor(watch="rise", bursty=False)


class Voter(Struct):
    last_round: int  # in which it answered
    marks: bytearray = bytearray()
    votes: int = 0  # but for those still in `marks`
    abstained: int = 0
    missed: int = 0
    skill: Skill = field(default_factory=Skill)
    dissent: bytearray = bytearray()  # whether it was outvoted, round by round
    monitor: Monitor = field(default_factory=_dissent_monitor)

    def fold(self, ts: float, round: int) -> bool:
        """Learn from the marks. True if its monitor's verdict changed."""
        marks, self.marks = self.marks, bytearray()
        self.votes += len(marks)
        self.last_round = round
        for mark, count in sorted(Counter(marks).items()):
            self.skill.add_peers((mark & (BACKED | HALF_BACKED)) / BACKED, mark // BAND, count)
        outvoted = marks.translate(_DISSENT)
        self.dissent = (self.dissent + outvoted)[-KEPT:]
        return sum(self.monitor.observe(ts, value) for value in outvoted) > 0

    def dissent_over(self, rounds: int) -> float | None:
        latest = self.dissent[-rounds:]
        return latest.count(OUTVOTED) / len(latest) if latest else None

    def forget_dissent(self) -> None:
        self.dissent, self.monitor = bytearray(), _dissent_monitor()


def mark(voters: Mapping[str, Voter], votes: Mapping[str, Ballot], tally: Tally) -> None:
    """A member is backed if the others alone would decide as it did, so none vouches for itself."""
    marks = _split(tally) if len(tally.camps) > 1 else dict.fromkeys(tally.weights, BACKED)
    for member, value in marks.items():
        confidence = votes[member][1]
        band = NO_BAND if confidence is None else band_of(confidence)
        voters[member].marks.append(value + BAND * band)


def _split(tally: Tally) -> dict[str, int]:
    support, marks = tally.support, {}
    second, first = sorted(support.values())[-2:]
    largest = max(map(len, tally.camps.values()))
    for key, camp in tally.camps.items():
        if len(camp) == 1:
            marks[camp[0]] = OUTVOTED
            continue
        lead = support[key] - (second if support[key] == first else first)
        for member in camp:
            without = lead - tally.weights[member]
            backing = BACKED if without > LEVEL else HALF_BACKED * (without > -LEVEL)
            marks[member] = backing + OUTVOTED * (len(camp) < largest)
    return marks
