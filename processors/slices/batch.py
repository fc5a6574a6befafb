"""The newest turns, steps and scores as packed rows, until they are tallied together.

Rows that share a time, a conversation, a trace and their attributes belong to one group.
"""

import struct
from collections.abc import Iterator
from copy import copy
from typing import NamedTuple

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from trimtab.processors.monitor.history import Floats, Ints, Mask
from trimtab.processors.slices.directory import MOST_IDS
from trimtab.processors.slices.signals import TINY, signal_of

ALIKE = 0.35  # the correlation that is assumed between two values of one conversation
LONGEST_TALK = 60  # values; a conversation with more is taken to be an id that many share
SHARED_ID_WEIGHT = 0.1  # of each further value
KEPT_TALKS = 12  # conversations whose length is carried from one batch to the next

# Every row starts with its group, its model's id, and its tool's id or its score's stream.
COLUMNS = {
    "turns": ("turn_errors", "turn_latency", "cost", "tokens", "reply_length", "tools_per_turn"),
    "calls": ("call_errors", "call_latency"),
    "tools": ("tool_errors", "tool_latency", "empty_results"),
    "scores": ("score",),
}
PACK_TURN, PACK_CALL, PACK_TOOL, PACK_SCORE = (
    struct.Struct(f"<HBB{len(columns)}f").pack for columns in COLUMNS.values()
)
PACK_GROUP = struct.Struct("<dIIIB").pack
_GROUP = np.dtype(
    [("ts", "<f8"), ("source", "<u4"), ("ids", "<u4"), ("trace", "<u4"), ("setting", "u1")]
)
_ROWS = {
    kind: np.dtype([("group", "<u2"), ("model", "u1"), ("own", "u1"), ("values", "<f4", (len(c),))])
    for kind, c in COLUMNS.items()
}


class Batch(Struct, gc=False):
    """A value that is not known is NaN. A group holds where its `ids` and its trace end."""

    groups: bytearray = bytearray()
    ids: bytearray = bytearray()
    traces: bytearray = bytearray()
    turns: bytearray = bytearray()
    calls: bytearray = bytearray()
    tools: bytearray = bytearray()
    scores: bytearray = bytearray()
    settings: list[str] = []  # of the knobs; a group names one by its place
    size: int = 0  # groups
    rows: int = 0
    failures: int = 0
    since: float = 0.0
    newest: tuple[int, float] = (0, 0.0)  # a hash of what the last group shares, and its time
    meetings: int = 1024  # groups in which a value with no cell is considered for one

    def place_of(self, setting: str) -> int:
        if setting not in self.settings:
            if len(self.settings) == 256:  # the place is a byte
                return 255
            self.settings.append(setting)
        return self.settings.index(setting)

    def clear(self) -> None:
        """With new buffers, since `Rows` reads the old ones in place."""
        fresh = Batch()
        for name in self.__struct_fields__:
            setattr(self, name, getattr(fresh, name))


class Block(NamedTuple):
    """Rows of one kind."""

    kind: str
    signals: tuple[str, ...]
    values: Floats  # by signal and row, on the signal's own scale
    weights: Floats
    cells: Mask  # by cell and row
    group: Ints


class Rows:
    """A batch, unpacked. `talks` is updated: how long the longest recent conversations are."""

    def __init__(
        self,
        batch: Batch,
        cells: list[tuple[int, int]],
        streams: list[str],
        talks: dict[str, bytes],
        now: float,
    ) -> None:
        self._batch, self._groups = copy(batch), np.frombuffer(batch.groups, _GROUP)
        self.ts = np.minimum(self._groups["ts"], now)  # the clock may have been put back since
        self.settings, self.places = batch.settings, self._groups["setting"]
        self.blocks = list(self._blocks(np.array(cells).T, tuple(streams), talks))

    def trace(self, group: int) -> str:
        ends = self._groups["trace"]
        return self._batch.traces[ends[group - 1] if group else 0 : ends[group]].decode()

    def column(self, signal: str) -> tuple[Block, Floats] | None:
        for block in self.blocks:
            if signal in block.signals:
                return block, block.values[block.signals.index(signal)]
        return None

    def _blocks(
        self, cells: Ints, streams: tuple[str, ...], talks: dict[str, bytes]
    ) -> Iterator[Block]:
        groups = self._groups
        has = np.zeros((min(int(cells.max()), MOST_IDS) + 1, len(groups)), bool)
        owner = np.repeat(np.arange(len(groups)), np.diff(groups["ids"], prepend=0))
        has[np.frombuffer(self._batch.ids, np.uint8), owner] = True
        has[0] = True
        for kind, signals in COLUMNS.items():
            if not (rows := np.frombuffer(getattr(self._batch, kind), _ROWS[kind])).size:
                continue
            group, place = rows["group"].astype(np.int64), np.arange(rows.size)
            own = has.take(group, axis=1)
            own[rows["model"], place] = True
            if kind == "scores":
                signals, values = streams, np.full((len(streams), rows.size), np.nan)
                values[rows["own"], place] = rows["values"][:, 0]
            else:
                own[rows["own"], place] = True
                values = _scaled(signals, rows["values"].T.astype(float, order="C"))
            sources = groups["source"][group].astype(np.int64) << 8 | rows["own"]
            weights, talks[kind] = _weights(sources, talks.get(kind, b""))
            yield Block(kind, signals, values, weights, own[cells[0]] & own[cells[1]], group)


def tally(values: Floats, weights: Floats, cells: Mask) -> Floats:
    """The weight, total and squares of each signal in each cell, in that order of axes."""
    unknown = np.isnan(values)
    moments = np.empty((3, *values.shape), np.float32)
    moments[0], known = np.where(unknown, 0.0, weights), np.where(unknown, 0.0, values)
    moments[1] = moments[0] * known
    moments[2] = moments[1] * known
    # Not a matrix product, for which BLAS would wake its threads.
    sums: NDArray[np.float32] = np.einsum("msr,cr->msc", moments, cells.astype(np.float32))
    return sums.astype(float)


def _scaled(signals: tuple[str, ...], values: Floats) -> Floats:
    for signal, column in zip(signals, values, strict=True):
        if (scale := signal_of(signal).scale) == "amount":
            np.log(np.where(column > TINY, column, np.nan), out=column)
        elif scale == "count":
            np.log1p(column, out=column)
    return values


def _weights(sources: Ints, before: bytes) -> tuple[Floats, bytes]:
    """Each row's worth as evidence: one conversation is never worth more than a few values."""
    names, which, counts = np.unique(sources, return_inverse=True, return_counts=True)
    known, had = np.frombuffer(before, "<i8").reshape(2, -1)
    earlier = ((names[:, None] == known) * had).sum(axis=1)
    lengths = earlier + counts
    longest = np.argsort(-lengths, kind="stable")[:KEPT_TALKS]
    talks = np.array([names[longest], lengths[longest]], "<i8").tobytes()
    return ((_worth(lengths) - _worth(earlier)) / counts)[which], talks


def _worth(length: Ints) -> Floats:
    own = np.minimum(length, LONGEST_TALK)
    return np.asarray(own / (1 + (own - 1) * ALIKE) + (length - own) * SHARED_ID_WEIGHT)
