"""Exact, compact memory of recent keys: under 10 bytes an id, against 100 in a Python set.

A key is appended to a byte string as its hash. Full strings never change, so a checkpoint writes
each once. A Bloom filter rules out nearly every absent key, and a search settles the rest.
"""

import struct
from array import array
from bisect import bisect_left
from collections.abc import Mapping

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray
from xxhash import xxh3_64_intdigest

from trimtab.processors.store.blob import Blob

Hashes = NDArray[np.uint64]

KEY_BYTES = 8
BLOCKS = 8  # in a horizon
KEYS_PER_WORD = 6  # of the filter; about one absent key in sixty then gets past it
LONG_BLOCK = 16 << 10  # bytes; from here NumPy finds a key sooner than a search of the bytes does
SMALLEST_ROOM = 128  # keys that a new filter has room for

# A key sets up to six bits of one word, so that looking it up touches one cache line.
MASK_SHIFT = 53  # the bits of a hash above these choose which
_DRAWS = np.array([xxh3_64_intdigest(b"%d" % n) for n in range(1 << 64 - MASK_SHIFT)], np.uint64)
_MASKS = np.bitwise_or.reduce([np.uint64(1) << (_DRAWS >> 6 * n & 63) for n in range(6)])
MASKS: list[int] = _MASKS.tolist()

pack_key = struct.Struct("<Q").pack


class Block(Struct, gc=False, array_like=True):
    since: float
    entries: int
    size: int  # of the keys; a shelf's values follow them
    blob: Blob


class RecentState(Struct, gc=False):
    full: list[Block] = []  # oldest first
    since: float = 0.0
    keys: bytearray = bytearray()


def among_sorted(blob: Blob, hashed: int) -> bool:
    hashes = memoryview(blob.data).cast("Q")
    at = bisect_left(hashes, hashed)
    return at < len(hashes) and hashes[at] == hashed


class Blocks:
    """Holds the last `horizon` entries, and up to a quarter more."""

    __slots__ = ("_block", "_filter", "_horizon", "_refilter_at", "_state")

    def __init__(self, state: RecentState, horizon: int) -> None:
        self._state, self._horizon = state, horizon
        self._block = max(horizon // BLOCKS, 1)
        self._refilter()

    def span(self, now: float) -> float | None:
        state = self._state
        return now - (state.full[0] if state.full else state).since if state.keys else None

    def _seal(self, entries: int, size: int, blob: Blob) -> list[Block]:
        """Close the newest block, and give those that it pushes out."""
        state = self._state
        state.full.append(Block(state.since, entries, size, blob))
        self._refilter_at -= len(state.keys)
        state.keys = bytearray()
        return self._let_go(state.since)

    def _let_go(self, now: float) -> list[Block]:
        full, gone = self._state.full, []
        newer = sum(block.entries for block in full[1:])
        while newer >= self._horizon and not self._spares(newer, now - full[1].since):
            gone.append(full.pop(0))
            newer -= full[0].entries
        return gone

    def _spares(self, newer: int, age: float) -> bool:
        """Whether to keep a block that lies beyond the horizon, behind `newer` entries."""
        return False

    def _hashes(self) -> Hashes:
        full = b"".join(block.blob.data for block in self._state.full)
        return np.frombuffer(full + self._state.keys, "<u8")

    def _refilter(self) -> None:
        """A Bloom filter cannot forget or grow, so it is made anew for the next keys."""
        state, hashes = self._state, self._hashes()
        room = max(len(hashes) // (BLOCKS - 1), SMALLEST_ROOM)
        self._refilter_at = len(state.keys) + room * KEY_BYTES
        bloom = np.zeros((len(hashes) + room) // KEYS_PER_WORD | 1, np.uint64)
        np.bitwise_or.at(bloom, hashes % len(bloom), _MASKS[hashes >> MASK_SHIFT])
        self._filter = array("Q", bloom.tobytes())[:]  # a slice has no room to grow


class Recent(Blocks):
    """Keys alone, as their 64-bit hashes. Those of a full block are sorted."""

    __slots__ = ()

    def seen(self, key: str, now: float) -> bool:
        """Whether `key` is held; if not, it is from now on. This runs for every event."""
        hashed, bloom, keys = xxh3_64_intdigest(key.encode()), self._filter, self._state.keys
        word = bloom[at := hashed % len(bloom)]
        marked = word | MASKS[hashed >> MASK_SHIFT]
        if marked == word and self._search(hashed):
            return True
        if 0 < len(keys) < self._refilter_at:  # as `add_all` does, less a call
            bloom[at] = marked
            keys += pack_key(hashed)
        else:
            self.add_all({hashed: now})
        return False

    def __bool__(self) -> bool:
        return bool(self._state.keys or self._state.full)

    def __contains__(self, key: str) -> bool:
        return self.has(xxh3_64_intdigest(key.encode()))

    def has(self, hashed: int) -> bool:
        bloom, mask = self._filter, MASKS[hashed >> MASK_SHIFT]
        return bloom[hashed % len(bloom)] & mask == mask and self._search(hashed)

    def add_all(self, hashes: Mapping[int, float]) -> None:
        """Each with the present at its coming."""
        room = 0  # for keys that need no more than this loop
        for hashed, now in hashes.items():
            if room <= 0:
                self._make_room(now)
                bloom, keys = self._filter, self._state.keys
                words, room = len(bloom), self._refilter_at - len(keys)
            bloom[hashed % words] |= MASKS[hashed >> MASK_SHIFT]
            keys += pack_key(hashed)
            room -= KEY_BYTES

    def forget_before(self, start: float, now: float) -> None:
        """Close the newest block, and let go of those that were begun before `start`."""
        state = self._state
        if state.keys:
            self._close_block()
        state.full = [block for block in state.full if block.since >= start]
        for block in state.full:
            block.since = min(block.since, now)  # the clock may have been put back
        self._refilter()

    def _search(self, hashed: int) -> bool:
        state = self._state
        if any(among_sorted(block.blob, hashed) for block in state.full):
            return True
        if len(state.keys) > LONG_BLOCK:
            return bool((np.frombuffer(state.keys, "<u8") == np.uint64(hashed)).any())
        return pack_key(hashed) in state.keys

    def _make_room(self, now: float) -> None:
        state = self._state
        if state.keys and len(state.keys) >= self._refilter_at:
            if len(state.keys) // KEY_BYTES >= self._block:
                self._close_block()
            self._refilter()
        if not state.keys:
            state.since = now

    def _close_block(self) -> None:
        ordered = np.sort(np.frombuffer(bytes(self._state.keys), "<u8")).tobytes()
        self._seal(len(ordered) // KEY_BYTES, len(ordered), Blob(ordered))

    def _refilter(self) -> None:
        super()._refilter()
        self._refilter_at = min(self._refilter_at, self._block * KEY_BYTES)
