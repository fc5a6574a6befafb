"""Exact, compact memory of recent keys: 10 bytes an id, against 100 in a Python set.

A key is appended to a byte string as its hash. Full strings never change, so a checkpoint writes
each once. A Bloom filter rules out nearly every absent key, and a search settles the rest.
"""

from bisect import bisect_left
from itertools import combinations

import numpy as np
from msgspec import Struct
from xxhash import xxh3_64_intdigest

from trimtab.processors.store.blob import Blob

KEY_BYTES = 8
BLOCKS = 8  # in a horizon
FILTER_BYTES = 2  # for each key; about one absent key in fifty then gets past the filter
LONG_BLOCK = 16 << 10  # bytes; from here NumPy finds a key sooner than a search of the bytes does
SMALLEST_ROOM = 128  # keys that a new filter has room for

# A key sets three bits of one byte, so that looking it up touches one cache line.
_PATTERNS = [sum(1 << bit for bit in bits) for bits in combinations(range(8), 3)]
MASKS = bytes(_PATTERNS[top % len(_PATTERNS)] for top in range(256))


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
    _HASH_BITS = 2**64 - 1

    def __init__(self, state: RecentState, horizon: int) -> None:
        self._state, self._horizon = state, horizon
        self._block = max(horizon // BLOCKS, 1)
        self._refilter()

    def span(self, now: float) -> float | None:
        state = self._state
        return now - (state.full[0] if state.full else state).since if state.keys else None

    def _seal(self, entries: int, values: bytes = b"") -> list[Block]:
        """Close the newest block, and give those that it pushes out."""
        state = self._state
        blob = Blob(bytes(state.keys) + values)
        state.full.append(Block(state.since, entries, len(state.keys), blob))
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

    def _refilter(self) -> None:
        """A Bloom filter cannot forget or grow, so it is made anew for the next keys."""
        state = self._state
        keys = b"".join([*(block.blob.data[: block.size] for block in state.full), state.keys])
        hashes = np.frombuffer(keys, "<u8") & np.uint64(self._HASH_BITS)
        room = max(len(hashes) // (BLOCKS - 1), SMALLEST_ROOM)
        self._refilter_at = len(state.keys) + room * KEY_BYTES
        bloom = np.zeros(FILTER_BYTES * (len(hashes) + room) | 1, np.uint8)
        np.bitwise_or.at(bloom, hashes % len(bloom), np.frombuffer(MASKS, np.uint8)[hashes >> 56])
        self._filter = bytearray(bloom.data)


class Recent(Blocks):
    """Keys alone, as their 64-bit hashes. Those of a full block are sorted."""

    __slots__ = ()

    def seen(self, key: str, now: float) -> bool:
        """Whether `key` is held; if not, it is from now on. This runs for every event."""
        hashed, bloom = xxh3_64_intdigest(key.encode()), self._filter
        mask, at = MASKS[hashed >> 56], hashed % len(bloom)
        if bloom[at] & mask == mask and self._search(hashed):
            return True
        state = self._state
        if not 0 < len(state.keys) < self._refilter_at:
            self._make_room(now)
            bloom = self._filter
            at = hashed % len(bloom)
        bloom[at] |= mask
        state.keys += hashed.to_bytes(KEY_BYTES, "little")
        return False

    def __contains__(self, key: str) -> bool:
        hashed, bloom = xxh3_64_intdigest(key.encode()), self._filter
        mask = MASKS[hashed >> 56]
        return bloom[hashed % len(bloom)] & mask == mask and self._search(hashed)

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
            state.keys = bytearray(np.sort(np.frombuffer(state.keys, "<u8")).data)
            self._seal(entries)
        if entries:
            self._refilter()
        if not state.keys:
            state.since = now

    def _refilter(self) -> None:
        super()._refilter()
        self._refilter_at = min(self._refilter_at, self._block * KEY_BYTES)
