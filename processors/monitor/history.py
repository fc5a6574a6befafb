"""What a monitor remembers: the newest values one by one, and older ones as hourly histograms."""

import zlib
from collections.abc import Collection
from typing import NamedTuple

import msgspec
import numpy as np
from numpy.typing import NDArray

from trimtab.processors.blob import Blob

Floats = NDArray[np.float64]
Mask = NDArray[np.bool_]

HOUR = 3_600
DAY = 86_400
STEPS = 20  # a grid of 0.05 holds pass/fail, 1-5 and 0-10 ratings exactly
BINS = STEPS + 1
GRID = np.linspace(0, 1, BINS)
KEPT_BLOCKS = 64  # enough to place the onset of any sudden change


class Rows(NamedTuple):
    """Histograms of stretches of time, in order. None crosses the end of an hour."""

    start: Floats
    end: Floats
    counts: Floats

    def where(self, mask: Mask | slice) -> "Rows":
        return Rows(self.start[mask], self.end[mask], self.counts[mask])


class History(msgspec.Struct):
    """Each value is in exactly one place: a recent block, or the hour of a compressed day."""

    days: dict[int, Blob] = {}
    bins: bytearray = bytearray()
    block_sizes: bytearray = bytearray()
    block_times: list[float] = []

    def add(self, ts: float, bins: bytearray) -> None:
        """Store a block of values from one hour."""
        self.bins += bins
        self.block_sizes.append(len(bins))
        self.block_times.append(ts)
        if len(self.block_times) == 2 * KEPT_BLOCKS:
            self._fold(KEPT_BLOCKS)

    def rows(self) -> Rows:
        days = sorted(self.days)
        starts = (np.array(days, float)[:, None] * DAY + np.arange(24) * HOUR).ravel()
        hours = [self._hours(day) for day in days]
        rows = Rows(
            np.concatenate([starts, self.block_times]),
            np.concatenate([starts + HOUR, self.block_times]),
            np.concatenate([*hours, self._blocks(len(self.block_times))]).astype(float),
        )
        filled = np.flatnonzero(rows.counts.any(axis=1))
        order = filled[np.argsort(rows.start[filled], kind="stable")]
        return Rows(rows.start[order], rows.end[order], rows.counts[order])

    def holds(self, day: int) -> bool:
        return day in self.days or any(ts // DAY == day for ts in self.block_times)

    def keep_days(self, wanted: Collection[int]) -> None:
        self.days = {day: blob for day, blob in self.days.items() if day in wanted}

    def _hours(self, day: int) -> NDArray[np.uint32]:
        if day not in self.days:
            return np.zeros((24, BINS), "<u4")
        return np.frombuffer(zlib.decompress(self.days[day].data), "<u4").reshape(24, BINS)

    def _blocks(self, count: int) -> NDArray[np.intp]:
        block = np.repeat(np.arange(count), list(self.block_sizes[:count]))
        cell = block * BINS + np.frombuffer(self.bins[: block.size], np.uint8)
        return np.bincount(cell, minlength=count * BINS).reshape(count, BINS)

    def _fold(self, count: int) -> None:
        """Move the oldest blocks into the hours that they belong to."""
        counts = self._blocks(count)
        days, hours = np.divmod(np.array(self.block_times[:count]) // HOUR, 24)
        for day in dict.fromkeys(days.tolist()):
            table, own = self._hours(int(day)).astype(np.intp), days == day
            np.add.at(table, hours[own].astype(np.intp), counts[own])
            self.days[int(day)] = Blob(zlib.compress(table.astype("<u4").tobytes(), 1))
        del self.bins[: sum(self.block_sizes[:count])]
        del self.block_sizes[:count], self.block_times[:count]
