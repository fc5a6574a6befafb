"""What a monitor remembers: the newest values one by one, and older ones as hourly histograms."""

import zlib
from typing import NamedTuple

import msgspec
import numpy as np
from cramjam import zstd
from numpy.typing import NDArray

from trimtab.core.units import DAY, HOUR
from trimtab.processors.store.blob import Blob
from trimtab.processors.store.packed import Doubles

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]
Mask = NDArray[np.bool_]

STEPS = 20  # a grid of 0.05 holds pass/fail, 1-5 and 0-10 ratings exactly
BINS = STEPS + 1
GRID = np.linspace(0, 1, BINS)
KEPT_BLOCKS = 48  # enough to place the onset of any sudden change
FOLDED_BLOCKS = 24  # at a time
OPEN_HOURS = 6  # more than these are sealed, if no review has done so

_COLUMNS = 1 + BINS  # of a stored hour: its number, then its counts
_ROW_BYTES = 4 * _COLUMNS


class Histograms(NamedTuple):
    """Histograms of stretches of time, in order. None crosses the end of an hour."""

    start: Floats
    end: Floats
    counts: Floats

    def where(self, mask: Mask | slice) -> "Histograms":
        return Histograms(self.start[mask], self.end[mask], self.counts[mask])


class History(msgspec.Struct):
    """Each value is in exactly one place: a recent block, an open hour, or a sealed one."""

    sealed: Blob | None = None  # compressed, and rewritten every few hours
    stepped: bool = False  # zstd, with steps between hours; format 1 had zlib, with their numbers
    open: bytes = b""
    bins: bytearray = bytearray()
    block_sizes: bytearray = bytearray()
    block_times: Doubles = msgspec.field(default_factory=Doubles)

    def add(self, ts: float, bins: bytearray) -> None:
        """Store a block of values from one hour."""
        self.bins += bins
        self.block_sizes.append(len(bins))
        self.block_times.append(ts)
        if len(self.block_times) >= KEPT_BLOCKS + FOLDED_BLOCKS:
            self._fold(len(self.block_times) - KEPT_BLOCKS)

    def rows(self) -> Histograms:
        hours = self._hours()
        starts = hours[:, 0] * float(HOUR)
        start = np.concatenate([starts, self.block_times])
        end = np.concatenate([starts + HOUR, self.block_times])
        counts = np.concatenate([hours[:, 1:], self._blocks(len(self.block_times))])
        order = np.argsort(start, kind="stable")
        return Histograms(start[order], end[order], counts[order].astype(float))

    def days(self) -> set[int]:
        return {*(self._hours()[:, 0] // 24).tolist(), *(int(t // DAY) for t in self.block_times)}

    def keep_days(self, wanted: Ints) -> None:
        hours = self._hours()
        kept = np.isin(hours[:, 0] // 24, wanted)
        if not kept.all():
            self._seal(hours[kept])

    def _hours(self) -> Ints:
        inflate = zstd.decompress if self.stepped else zlib.decompress
        sealed = _transposed(bytes(inflate(self.sealed.data)), _ROW_BYTES) if self.sealed else b""
        hours, count = _unpack(sealed + self.open), len(sealed) // _ROW_BYTES
        if self.stepped:
            hours[:count, 0] = np.cumsum(hours[:count, 0])
        return hours

    def _seal(self, hours: Ints) -> None:
        """Column by column, which takes a third of the room."""
        hours = _merged(hours)
        hours[:, 0], self.stepped = np.diff(hours[:, 0], prepend=0), True
        packed = _pack(hours)
        columns = _transposed(packed, len(packed) // _ROW_BYTES)
        self.sealed, self.open = Blob(bytes(zstd.compress(columns, level=1))), b""

    def _blocks(self, count: int) -> Ints:
        block = np.repeat(np.arange(count), list(self.block_sizes[:count]))
        cell = block * BINS + np.frombuffer(self.bins[: block.size], np.uint8)
        return np.bincount(cell, minlength=count * BINS).reshape(count, BINS)

    def _fold(self, count: int) -> None:
        """Move the oldest blocks into the hours that they belong to."""
        numbers = (np.array(self.block_times[:count]) // HOUR).astype(np.int64)
        blocks = np.column_stack([numbers, self._blocks(count)])
        hours = _merged(np.concatenate([_unpack(self.open), blocks]))
        self.open = _pack(hours)
        if len(hours) > OPEN_HOURS:
            self._seal(self._hours())
        del self.bins[: sum(self.block_sizes[:count])]
        del self.block_sizes[:count], self.block_times[:count]


def _merged(hours: Ints) -> Ints:
    """One row for each hour."""
    hours = hours[np.argsort(hours[:, 0])]
    (firsts,) = np.concatenate(([True], hours[1:, 0] != hours[:-1, 0]))[: len(hours)].nonzero()
    merged: Ints = np.add.reduceat(hours, firsts)
    merged[:, 0] = hours[firsts, 0]
    return merged


def _transposed(data: bytes, rows: int) -> bytes:
    return np.frombuffer(data, np.uint8).reshape(rows, -1).T.tobytes() if data else data


def _pack(hours: Ints) -> bytes:
    return hours.astype("<u4").tobytes()


def _unpack(data: bytes) -> Ints:
    return np.frombuffer(data, "<u4").reshape(-1, _COLUMNS).astype(np.int64)
