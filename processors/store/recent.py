"""Exact, compact memory of recent keys: under 10 bytes an id, against 100 in a Python set.

A key is appended to a byte string as its hash. Full strings never change, so a checkpoint writes
each once. A Bloom filter rules out nearly every absent key, and a search settles the rest.
"""

from array import array
from bisect import bisect_left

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
MASKS = array("Q", _MASKS.tobytes())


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
        hashed, bloom = xxh3_64_intdigest(key.encode()), self._filter
        mask, at = MASKS[hashed >> MASK_SHIFT], hashed % len(bloom)
        word, state = bloom[at], self._state
        if word & mask == mask and self._search(hashed):
            return True
        if 0 < len(state.keys) < self._refilter_at:  # as `add` does, less a call
            bloom[at] = word | mask
            state.keys += hashed.to_bytes(KEY_BYTES, "little")
        else:
            self.add(hashed, now)
        return False

    def __contains__(self, key: str) -> bool:
        return self.has(xxh3_64_intdigest(key.encode()))

    def has(self, hashed: int) -> bool:
        bloom, mask = self._filter, MASKS[hashed >> MASK_SHIFT]
        return bloom[hashed % len(bloom)] & mask == mask and self._search(hashed)

    def add(self, hashed: int, now: float) -> None:
        state = self._state
        if not 0 < len(state.keys) < self._refilter_at:
            self._make_room(now)
        self._filter[hashed % len(self._filter)] |= MASKS[hashed >> MASK_SHIFT]
        state.keys += hashed.to_bytes(KEY_BYTES, "little")

    def _search(self, hashed: int) -> bool:
        state = self._state
        if len(state.keys) > LONG_BLOCK:
            in_newest = bool((np.frombuffer(state.keys, "<u8") == np.uint64(hashed)).any())
        else:
            in_newest = hashed.to_bytes(KEY_BYTES, "little") in state.keys
        return in_newest or any(among_sorted(each.blob, hashed) for each in state.full)

    def _make_room(self, now: float) -> None:
        state = self._state
        if (entries := len(state.keys) // KEY_BYTES) >= self._block:
            ordered = np.sort(np.frombuffer(bytes(state.keys), "<u8")).tobytes()
            self._seal(entries, len(ordered), Blob(ordered))
        if entries:
            self._refilter()
        if not state.keys:
            state.since = now

    def _refilter(self) -> None:
        super()._refilter()
        self._refilter_at = min(self._refilter_at, self._block * KEY_BYTES)
