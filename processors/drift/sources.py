"""Weighs scores by how many independent sources they come from.

The scores of one conversation share its user, its topic and its mood, so a hundred of them are
worth about as much as six from different ones (Kish's design effect). Each time that a source has
earned the weight of one more score, it hands on the one that brings its counted scores closest to
the mean of all that it has sent. So every score has a say, and those counted are real scores, with
the spread of real scores.

An id that is always there is no sitting: its bias is part of the baseline, and it counts in full.
"""

from msgspec import Raw, Struct, msgpack

from trimtab.core.units import HOUR

LIKENESS = 0.15  # the correlation assumed within a source; the monitor learns what is left over
KEPT_SOURCES = 32  # at least; one that is crowded out between its scores cannot be most of them
KEPT_CHOICES = 8  # distinct scores, of those since the last that counted
SITTING_GAP = 12 * HOUR  # after this long away, a source has something new to say
MOST_WILD = 2  # wild scores that count in a sitting: fewer than it takes to page
# An id is standing once it has been seen in this many hours; fewer if no other came meanwhile.
STANDING_HOURS, STANDING_HOURS_ALONE = 24, 6
STANDING_SCORES = 2_000  # or once it has sent more in a sitting than any person would


class Sitting(Struct, array_like=True, gc=False):
    arrival: int  # the value of `Sittings.passing` that it brought about
    hour: float  # when the hour of its newest score starts
    # Of this sitting:
    n: int
    total: float
    counted: int
    counted_total: float
    wild: int
    choices: tuple[float, ...] = ()
    hours: int = 1
    standing: bool = False


_names, _sitting = msgpack.Decoder(dict[str, Raw]).decode, msgpack.Decoder(Sitting).decode


class Sittings(Struct):
    new: dict[str, Sitting] = {}
    old: bytes = b""  # what `new` held when it was last full, packed to a quarter of the size
    passing: int = 0  # sources since the last that proved to be standing; a score with no id is one

    def weigh(self, name: str, ts: float, value: float, tame: tuple[float, float]) -> float | None:
        """The score to count now, if any. Those outside `tame` are wild."""
        source = self.new.get(name) or self._recall(name)
        if source is None:
            self.passing += 1
            wild = int(not tame[0] <= value <= tame[1])
            self.new[name] = Sitting(self.passing, ts - ts % HOUR, 1, value, 1, value, wild)
            return value
        if source.standing:
            return value
        if ts - source.hour >= HOUR or source.n >= STANDING_SCORES:
            self._age(source, ts)
        source.n = n = source.n + 1
        source.total += value
        # With nobody else to outweigh, it may be an id that everything shares.
        if not (source.standing or source.arrival == self.passing == 1):
            if n / (1 + (n - 1) * LIKENESS) < source.counted + 0.5:
                if value not in source.choices:
                    source.choices = (*source.choices[1 - KEPT_CHOICES :], value)
                return None
            if source.choices:
                wanted = (source.counted + 1) * source.total / n - source.counted_total
                value = _nearest(wanted, value, source.choices)
                source.choices = ()
            if not tame[0] <= value <= tame[1]:
                source.wild += 1
                if source.wild > MOST_WILD:
                    return None
        source.counted += 1
        source.counted_total += value
        return value

    def ends_opening(self, name: str, count: int) -> bool:
        """Whether all `count` scores so far, which counted in full, prove to be one sitting."""
        if count <= 1 / LIKENESS or name in self.new or len(self.new) != 1:
            return False
        [first] = self.new.values()
        return first.n == count and not first.standing

    def _recall(self, name: str) -> Sitting | None:
        """Makes room in `new`, which does not hold this name."""
        packed = _names(self.old).get(name) if name.encode() in self.old else None
        source = _sitting(packed) if packed else None
        if len(self.new) >= KEPT_SOURCES:
            self.old, self.new = msgpack.encode(self.new), {}
        if source is not None:
            self.new[name] = source
        return source

    def _age(self, source: Sitting, ts: float) -> None:
        away, alone = ts - source.hour, source.arrival == self.passing
        source.hour, source.hours = ts - ts % HOUR, source.hours + 1
        hours = STANDING_HOURS_ALONE if alone else STANDING_HOURS
        if source.hours >= hours or source.n >= STANDING_SCORES:
            source.standing, source.arrival, source.choices = True, 0, ()
            if alone:
                self.passing = 0  # so the id that replaces it is trusted from its first score
        elif away > SITTING_GAP:
            source.n = source.counted = source.wild = 0
            source.total = source.counted_total = 0.0
            source.choices = ()


def _nearest(wanted: float, best: float, others: tuple[float, ...]) -> float:
    for each in others:
        if abs(each - wanted) < abs(best - wanted):
            best = each
    return best
