"""One change in one signal: which cell explains it best, and when it is over."""

import math
from typing import Any

import numpy as np
from msgspec import Struct

from trimtab.core.units import DAY
from trimtab.processors.monitor.history import Floats, Mask
from trimtab.processors.seams.processor import EXAMPLES
from trimtab.processors.slices.batch import Block, Rows
from trimtab.processors.slices.directory import WHOLE, Directory
from trimtab.processors.slices.scan import STRICTNESS, log_odds, rest_shift, sureness
from trimtab.processors.slices.signals import signal_of
from trimtab.processors.slices.table import EPSILON, KNOWN, Usual, moments

MEMORY = DAY  # of an incident's figures, so that they follow a fall that deepens
NAMING = 2.5  # log-odds by which a cell must beat the whole, beyond the price of choosing it
NARROWER = 0.98  # for each dimension: on heavy traffic, a near tie goes to the simpler answer
STANDING = 2.0  # log-odds in favour of what was last said
MOSTLY = 0.5  # of a shift must be due to a change of share, for it to be called one of mix
STILL_MOSTLY = 0.4
EVERYWHERE = 0.7  # of a cell's shift, once the rest shows which the change is not the cell's
UNUSUAL_Z = 3.0  # by which a cell's baseline must differ from the whole's, among hundreds
GROWN_Z = 3.0  # by which a share must have grown, for the mix to be blamed
CALM_STRICTNESS = 5.0  # log-odds for ending
CALM_HOLD = 900.0  # seconds
GONE = 3 * DAY  # without traffic in its slice, an incident ends
# A new value of these is a change to the agent. One of any other dimension is new traffic.
OF_THE_AGENT = ("version", "member", "model", "tool")


class Figures:
    """An incident's arrays by cell: its tally, the calm run after it, and the frozen baseline."""

    def __init__(self, arrays: Floats) -> None:
        self.arrays = arrays
        self.tally, self.calm, self.usual = arrays[:3], arrays[3:6], Usual(*arrays[6:10])
        self.usual_share = arrays[10]

    @property
    def shift(self) -> Floats:
        return np.where(self.tally[0] > 0, moments(self.tally)[0] - self.expected, 0.0)

    @property
    def expected(self) -> Floats:
        """A cell with no baseline is held to the whole's."""
        return np.where(self.usual.weight >= KNOWN, self.usual.mean, self.usual.mean[WHOLE])

    @property
    def share(self) -> Floats:
        return np.asarray(self.tally[0] / max(self.tally[0, WHOLE], EPSILON))

    def stand_ins(self, cell: int, rows: Mask) -> Floats:
        """What each of `cell`'s rows would usually be: the mean of its most unusual cell.

        With one value for all, a fast tool's share of the slice would seem to have slowed.
        """
        usual = self.usual
        doubt = UNUSUAL_Z * np.sqrt(usual.variance / np.maximum(usual.weight, EPSILON))
        unusual = (np.abs(usual.mean - usual.mean[WHOLE]) - doubt) * (usual.weight >= KNOWN)
        unusual[cell] = max(unusual[cell], EPSILON)
        return np.asarray(self.expected[np.argmax(rows * unusual[:, None], axis=0)])


class SliceIncident(Struct):
    signal: str
    number: int  # labels an alert of its own; 0 if the alert about the whole signal carries it
    onset: float
    sign: int
    last_seen: float
    arrays: bytes = b""
    cell: int = WHOLE
    mix: bool = False  # the cell's share has grown, and its own level has not moved
    sure: bool = False  # the cell would have raised an alert by itself
    echo: bool = False  # another signal's alert tells the same story
    accepted: tuple[float, float] | None = None  # when, and at what shift; it has no alert then
    settles_at: float = 0.0
    calm_since: float | None = None
    examples: list[tuple[float, str]] = []  # the worst first
    summary: str = ""
    evidence: dict[str, Any] = {}
    shared: str | None = None  # a label: the tool or model that it began in, as `model=birch`

    def figures(self, cells: int) -> Figures:
        stored = np.frombuffer(self.arrays, "<f4").reshape(11, -1)
        return Figures(np.pad(stored.astype(float), ((0, 0), (0, cells - stored.shape[1]))))

    def keep(self, arrays: Floats) -> None:
        self.arrays = arrays.astype("<f4").tobytes()

    def follow(self, figures: Figures, tally: Floats, start: float, end: float) -> bool:
        """Take in the signal's newest tally. True if the cell has been back long enough."""
        cell, calm = WHOLE if self.mix else self.cell, figures.calm
        if not tally[0, cell]:
            return end - self.last_seen > GONE
        calm += tally
        size, n = self.sign * figures.shift[cell], calm[0, cell]
        margin = n * size / 2 - self.sign * (calm[1, cell] - n * figures.expected[cell])
        elapsed, self.last_seen = max(end - self.last_seen, 0.0), max(end, self.last_seen)
        if margin <= 0:
            figures.tally[:] = figures.tally * math.exp(-min(elapsed / MEMORY, 1)) + calm
            calm[:], self.calm_since = 0, None
            return False
        self.calm_since = self.calm_since or start
        variance = max(moments(figures.tally)[1][cell], figures.usual.variance[cell], EPSILON)
        proven = min(margin, n * size) * size / variance > CALM_STRICTNESS and n >= KNOWN
        return bool(proven) and end - self.calm_since >= CALM_HOLD

    def locate(self, figures: Figures, directory: Directory) -> None:
        """Name the cell whose change alone would best explain all that was seen."""
        signal, usual, n = signal_of(self.signal), figures.usual, figures.tally[0]
        cells, shift, expected = np.array(directory.state.cells), figures.shift, figures.expected
        dimensions, known = np.count_nonzero(cells, axis=1), usual.weight >= KNOWN
        of_the_agent = np.isin(np.arange(n.size), directory.singles(OF_THE_AGENT))
        eligible = known | of_the_agent
        if settled := self._is_settled(figures):
            # A later fault is another incident, so only a part or a parent may take over.
            eligible &= np.isin(cells, [each for each in cells[self.cell] if each]).any(axis=1)
        # An alert of its own is for what stands out from the rest, for as long as it does.
        rest = self.sign * max(self.sign * rest_shift(n, shift)[self.cell], 0.0)
        apart = (
            self.number > 0
            and self.cell != WHOLE
            and not self.mix
            and abs(rest) < EVERYWHERE * abs(shift[self.cell])
        )
        before = expected + rest * apart
        eligible &= self.sign * (expected + shift - before) > 0
        eligible[[WHOLE, self.cell]] = not apart, True
        # With one yardstick for all, or a cell would win by being the more uniform part of another.
        odds, _ = log_odds(signal, Usual(*(x[:1] for x in usual)), n, expected + shift, before)
        merit = odds * NARROWER**dimensions - (directory.choices() + NAMING) * (dimensions > 0)
        merit[self.cell] += STANDING * (not self.mix)
        cell, mix = int(np.argmax(np.where(eligible, merit, -np.inf))), False

        arrived, effect = self._arrival(figures, (dimensions == 1) & (known | ~of_the_agent))
        within = self.sign * shift[cell] * figures.share[cell] * (cell != WHOLE)
        needed = (STILL_MOSTLY if self.mix else MOSTLY) * self.sign * shift[WHOLE]
        if not settled and 0 < needed < effect and MOSTLY * within < effect:
            cell, mix = arrived, True
        self.move_to(cell)
        self.mix = mix

    def move_to(self, cell: int) -> None:
        if cell != self.cell:
            self.cell, self.examples, self.settles_at = cell, [], 2 * self.last_seen - self.onset

    def is_akin_to(self, other: "SliceIncident") -> bool:
        """Whether the two could be parts of one."""
        is_own = (each.cell != WHOLE and not (each.mix or each.accepted) for each in (self, other))
        return other is not self and other.sign == self.sign and all(is_own)

    def note_examples(self, rows: Rows, block: Block, values: Floats) -> None:
        inside = np.flatnonzero(block.cells[self.cell] & ~np.isnan(values))
        worst = inside[np.argsort(-self.sign * values[inside], kind="stable")[: 4 * EXAMPLES]]
        is_share = signal_of(self.signal).scale == "share"
        found = {trace: depth for depth, trace in self.examples} | {
            trace: float(self.sign * values[row])
            for row in worst[::-1].tolist()
            if (trace := rows.trace(block.group[row])) and (values[row] or not is_share)
        }
        self.examples = sorted(((d, trace) for trace, d in found.items()), reverse=True)[:EXAMPLES]

    def _is_settled(self, figures: Figures) -> bool:
        """Whether the cell has stood out from the rest for as long again as it took to find."""
        if self.cell == WHOLE or self.mix or self.last_seen <= self.settles_at:
            return False
        n, days = figures.tally[0], np.ones(1)
        odds = sureness(signal_of(self.signal), figures.usual, n, figures.shift, days)
        return bool(odds[self.cell] > STRICTNESS)

    def _arrival(self, figures: Figures, candidates: Mask) -> tuple[int, float]:
        """The value whose larger share has moved the whole most, and by how much."""
        usual, before = figures.usual, np.minimum(figures.usual_share, 0.99)
        level = np.where(usual.weight >= KNOWN, usual.mean, moments(figures.tally)[0])
        others = (usual.mean[WHOLE] - before * level) / (1 - before)
        grown = figures.share - before
        chance = np.sqrt(before * (1 - before) / max(figures.tally[0, WHOLE], EPSILON))
        effects = grown * self.sign * (level - others) * (candidates & (grown > GROWN_Z * chance))
        cell = int(np.argmax(effects))
        return cell, float(effects[cell])
