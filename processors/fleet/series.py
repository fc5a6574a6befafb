"""One figure of one source in one agent: a day in buckets that widen with age, and a baseline."""

import math
import struct
from bisect import bisect_left

from msgspec import Struct, field

from trimtab.core.units import DAY, HOUR
from trimtab.processors.fleet.notes import Key, Window
from trimtab.processors.fleet.signals import SPANS

SLOT = 30.0  # seconds; the narrowest bucket
WIDTHS = tuple(SLOT * 4**tier for tier in range(5))  # up to about two hours
AGES = tuple(2.5 * width for width in WIDTHS[1:])  # at which a bucket joins the next width
SETTLED = 30 * HOUR  # the age at which it joins the baseline: past any onset yet to be found
MOST_BUCKETS = 72  # merging leaves at most 50
LEAST_DISPERSION = 0.02  # what has never varied may yet do so
FEWEST_USUAL = 20  # values in a baseline
PRIOR_BATCHES = 4  # the weight of the cautious guess at the dispersion
SPREAD_SAMPLES = 300  # enough to know a variance to about a tenth
CLUSTERING = 3.0  # a cautious guess at how many values in a row say the same thing

_BUCKET = struct.Struct("<Iff")  # the slot that it starts with, its n and its total


class SeriesBaseline(Struct, array_like=True, gc=False):
    """Fading sums of settled buckets. Their scatter shows how alike neighbouring values are."""

    n: float = 0.0
    total: float = 0.0
    scatter: float = 0.0
    scatter_n: float = 0.0
    batches: float = 0.0

    def add(self, n: float, total: float, memory: float) -> None:
        keep = 1 - WIDTHS[-1] / memory
        if self.n:
            residual = total - n * self.total / self.n
            self.scatter = keep * self.scatter + residual**2 / (1 + n / self.n)
            self.scatter_n = keep * self.scatter_n + n
            self.batches = keep * self.batches + 1
        self.n, self.total = keep * self.n + n, keep * self.total + total

    def dispersion(self, guess: float) -> float:
        """It is capped, since a busy agent's scatter is mostly its good and bad hours."""
        seen = self.scatter / self.scatter_n if self.scatter_n else 0.0
        blend = (self.batches * seen + PRIOR_BATCHES * guess) / (self.batches + PRIOR_BATCHES)
        return min(blend, 3 * guess)


class Jitter(Struct, array_like=True, gc=False):
    """The variance of single values, from differences, which a change of level hardly moves."""

    variance: float = 0.0
    samples: int = 0
    last: float | None = None

    def add(self, value: float) -> None:
        if self.last is not None:
            self.samples = min(self.samples + 1, SPREAD_SAMPLES)
            self.variance += ((value - self.last) ** 2 / 2 - self.variance) / self.samples
        self.last = value


class Series(Struct, array_like=True):
    key: Key
    bar: float  # the baseline's mean, plus the slack
    memory: float = 15 * DAY  # seconds; the mean age of the baseline, once config has been read
    stir: float = 0.0  # a CUSUM over `bar`, since the board was last told
    start: float = -SLOT  # of the open bucket
    n: int = 0
    total: float = 0.0
    closed: bytes = b""  # buckets, as they were closed
    newest: float = -SLOT  # the start of the newest bucket
    newest_slot: int = -1  # the same, but a clock that is put back does not move it
    baseline: SeriesBaseline = field(default_factory=SeriesBaseline)
    spread: Jitter = field(default_factory=Jitter)  # of each bucket's first value
    first: float | None = None  # the oldest bucket's start
    incident: tuple[float, float] = (0.0, 0.0)  # a stretch that is kept out of the baseline
    alarmed: float | None = None
    due: float = 0.0  # its next tally

    def add(self, ts: float, value: float) -> None:
        if not 0 <= ts - self.start < SLOT:
            self._open(ts)
            self.spread.add(value)
        self.n += 1
        self.total += value
        stir = self.stir + value - self.bar
        self.stir = stir if stir > 0 else 0.0

    def windows(
        self, now: float, youngest: float, spans: tuple[float, ...] = SPANS
    ) -> list[Window]:
        """Each is held against all that is older, so a young agent has a baseline too."""
        starts, counts, totals = [*zip(*self._buckets(), strict=True)] or [(), (), ()]
        onset, end = bisect_left(starts, self.incident[0]), bisect_left(starts, self.incident[1])
        age, windows = 0.0 if self.first is None else now - self.first, []
        for span in spans:
            cut = bisect_left(starts, now - span - SLOT / 2)
            n, before, after = sum(counts[cut:]), slice(min(onset, cut)), slice(end, cut)
            usual_n = self.baseline.n + sum(counts[before]) + sum(counts[after])
            usual = self.baseline.total + sum(totals[before]) + sum(totals[after])
            window = Window(n, sum(totals[cut:]) / n if n else 0.0, 0.0, 0.0)
            if usual_n >= FEWEST_USUAL and age - span >= youngest:
                window.usual_n, window.usual = usual_n, usual / usual_n
            windows.append(window)
        return windows

    def dispersion(self, usual: float) -> float:
        """n times the variance of a mean of n."""
        guess = 1.0 if self.key.signal == "latency" else usual * (1 - usual)  # as wide as may be
        if self.key.signal != "failures":  # which are too rare to sample
            seen, samples = CLUSTERING * self.spread.variance, self.spread.samples
            guess = (samples * seen + PRIOR_BATCHES * guess) / (samples + PRIOR_BATCHES)
        return self.baseline.dispersion(max(guess, LEAST_DISPERSION))

    def count(self) -> float:
        return self.baseline.n + sum(n for _, n, _ in self._buckets())

    def _buckets(self) -> list[tuple[float, float, float]]:
        """Start, n and total, oldest first."""
        closed = self.closed + self._open_bucket() if self.n else self.closed
        buckets = [(slot * SLOT, n, total) for slot, n, total in _BUCKET.iter_unpack(closed)]
        if self._was_rewound():
            buckets = [(min(start, self.newest), n, total) for start, n, total in buckets]
        return sorted(buckets)

    def _was_rewound(self) -> bool:
        return self.newest_slot * SLOT > self.newest

    def _open_bucket(self) -> bytes:
        return _BUCKET.pack(int(self.start // SLOT), self.n, self.total)

    def _open(self, ts: float) -> None:
        if self._was_rewound():
            buckets = ((int(start // SLOT), *sums) for start, *sums in self._buckets())
            self.closed = b"".join(_BUCKET.pack(*bucket) for bucket in buckets)
        elif self.n:
            self.closed += self._open_bucket()
        self.start, self.n, self.total = ts - ts % SLOT, 0, 0.0
        self.newest = max(self.newest, self.start)
        self.newest_slot = int(self.newest // SLOT)
        if self.first is None or ts < self.first:
            self.first = self.start
        if len(self.closed) > _BUCKET.size * MOST_BUCKETS:
            self._merge()

    def _merge(self) -> None:
        """Age goes by the data, not by the clock, so that a backfill builds a baseline."""
        newest, merged = self.newest, dict[float, tuple[float, float]]()
        onset, end = self.incident
        for start, n, total in self._buckets():
            wide = start - start % WIDTHS[bisect_left(AGES, newest - start)]
            if wide < onset <= start < end:
                wide = onset  # or the incident's first values would pass for healthy ones
            had_n, had_total = merged.get(wide, (0.0, 0.0))
            merged[wide] = had_n + n, had_total + total
        self.closed = b""
        settled = math.floor((newest - SETTLED) / WIDTHS[-1]) * WIDTHS[-1]
        for start, (n, total) in sorted(merged.items()):
            if start >= settled:
                self.closed += _BUCKET.pack(math.ceil(start / SLOT), n, total)
            elif not onset <= start < end:
                self.baseline.add(n, total, self.memory)
