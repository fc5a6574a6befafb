"""Which values of which dimensions have a cell. Heavy values earn one, and idle ones lose it."""

import math
from collections.abc import Collection
from itertools import combinations
from zlib import crc32

import numpy as np
from msgspec import Struct, field

from trimtab.processors.monitor.history import Floats, Mask

WHOLE = 0  # the cell of all traffic, and the id of no value
BUILT_IN = ("segment", "version", "member", "model", "tool")
MOST_IDS = 255  # so that an id is a byte
MOST_DIMENSIONS = 48  # all that one event can have, and some that have gone
ON_SIGHT = 16  # a dimension's first values need not prove that they recur
STRANGERS = 256  # sightings that a dimension remembers of values with no cell
RECURRING = 3  # conversations among those, for a value to be more than a user or a request
IDLE_SHARE = 0.0005  # of recent traffic, under which a value makes room
LARGE, ALL_BUT_WHOLE = 0.07, 0.9  # the shares of values that are paired
MOST_PAIRS = 128
SUSPECT = 2.0  # log-odds in favour of a model or a tool, which others change without notice
_SIGHTING = 4  # bytes: three of the value's hash, and one of its conversation's


class Dimension(Struct, array_like=True):
    ids: dict[str, int] = {}
    met: int = 0
    strangers: bytearray = bytearray()


class DirectoryState(Struct):
    dimensions: dict[str, Dimension] = {}
    cells: list[tuple[int, int]] = field(default_factory=lambda: [(WHOLE, WHOLE)])  # two ids each


class Directory(dict[tuple[str, str | None], int]):
    """A value's id, by its dimension and itself; 0 if it has none. Set `source` before asking."""

    def __init__(self, state: DirectoryState, most_values: int) -> None:
        self.state, self._most_values = state, most_values
        self.source: int | None = None  # a hash of the conversation; None admits no value
        self._index()

    def __missing__(self, key: tuple[str, str]) -> int:
        if self.source is None:
            return WHOLE
        state, (name, value) = self.state, key
        dimension = state.dimensions.get(name)
        if dimension is None:
            if len(state.dimensions) >= MOST_DIMENSIONS and name not in BUILT_IN:
                return WHOLE
            dimension = state.dimensions[name] = Dimension()
        on_sight = dimension.met < ON_SIGHT and len(self.names) < MOST_IDS // 4
        dimension.met += 1
        if not (on_sight or self._recurs(dimension, value, self.source)):
            return WHOLE
        # Holding fewer than are left, no dimension can ever take the last of the room.
        if len(dimension.ids) >= min(self._most_values, MOST_IDS - len(self.names)):
            return WHOLE
        number = next(each for each in range(1, MOST_IDS + 1) if each not in self.names)
        self[key] = dimension.ids[value] = number
        self.names[number] = key
        state.cells.append((number, WHOLE))
        return number

    def where(self, cell: int) -> dict[str, str]:
        return dict(self.names[each] for each in self.state.cells[cell] if each)

    def choices(self) -> Floats:
        """For each cell, the log of how many like it there are: the price of picking it out."""
        cells, dimensions = self.state.cells, self.state.dimensions
        pairs = math.log(max(len(cells) - len(self.names), 20))
        kinds = {
            name: math.log(len(each.ids) + 1) - SUSPECT * (name in ("model", "tool"))
            for name, each in dimensions.items()
        }
        return np.array([0.0, *(pairs if b else kinds[self.names[a][0]] for a, b in cells[1:])])

    def singles(self, dimensions: Collection[str]) -> list[int]:
        return [
            cell
            for cell, (a, b) in enumerate(self.state.cells)
            if a and not b and self.names[a][0] in dimensions
        ]

    def shared_by(self, cell: int, other: int) -> int | None:
        """The cell of a value that both of these have."""
        cells = self.state.cells
        common = {*cells[cell]} & {*cells[other]} - {WHOLE}
        return cells.index((common.pop(), WHOLE)) if common else None

    def overlapping(self, cell: int) -> Mask:
        """False for each cell that has another value of one of this cell's dimensions."""
        where = self.where(cell)
        rivals = [each for each, (name, v) in self.names.items() if where.get(name, v) != v]
        return np.asarray(~np.isin(self.state.cells, rivals).any(axis=1))

    def review(self, shares: Floats, pinned: Collection[int], evict: bool) -> list[int]:
        """Drop idle values and pair the largest. Gives the old places of the cells that stay.

        `shares` are by cell, of recent traffic. The `pinned` cells stay whatever theirs are.
        """
        state = self.state
        share = {a: shares[at] for at, (a, b) in enumerate(state.cells) if a and not b}
        needed = {each for cell in pinned for each in state.cells[cell]}
        idle = {a for a in share if evict and share[a] < IDLE_SHARE and a not in needed}
        for name in state.dimensions if evict else ():
            ids = state.dimensions[name].ids.values()
            if len(ids) >= self._most_values and not idle & {*ids}:
                # The smallest gives way, or a full dimension could never take a larger newcomer.
                idle |= {min(ids, key=share.__getitem__)} - needed
        for name, value in map(self.names.__getitem__, idle):
            del state.dimensions[name].ids[value]
        if len(state.dimensions) >= MOST_DIMENSIONS:
            state.dimensions = {name: each for name, each in state.dimensions.items() if each.ids}

        pairs = self._pairs({a: each for a, each in share.items() if a not in idle})
        kept = [
            at
            for at, (a, b) in enumerate(state.cells)
            if at in pinned or ((a, b) in pairs if b else a not in idle)
        ]
        staying = [state.cells[at] for at in kept]
        state.cells = staying + sorted({*pairs} - {*staying})
        self._index()
        return kept

    def _pairs(self, share: dict[int, float]) -> list[tuple[int, int]]:
        """Those likely to be largest. One that has a cell is favoured, for its baseline."""
        held = {*self.state.cells}
        large = sorted(a for a in share if LARGE / 2 < share[a] < ALL_BUT_WHOLE)
        sizes = {
            (a, b): share[a] * share[b] * (1 + ((a, b) in held))
            for a, b in combinations(large, 2)
            if self.names[a][0] != self.names[b][0]
            and ((a, b) in held or min(share[a], share[b]) > LARGE)
        }
        return sorted(sizes, key=sizes.__getitem__, reverse=True)[:MOST_PAIRS]

    def _recurs(self, dimension: Dimension, value: str, source: int) -> bool:
        mark, strangers = crc32(value.encode()).to_bytes(_SIGHTING)[1:], dimension.strangers
        if (sighting := mark + bytes([source % 251])) not in strangers:
            strangers += sighting
            del strangers[: -STRANGERS * _SIGHTING]
        return strangers.count(mark) >= RECURRING

    def _index(self) -> None:
        self.names = {
            number: (name, value)
            for name, dimension in self.state.dimensions.items()
            for value, number in dimension.ids.items()
        }
        self.clear()
        self.update({(name, None): WHOLE for name in BUILT_IN})
        self.update({key: number for number, key in self.names.items()})
