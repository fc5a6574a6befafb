"""Exact, compact memory of recent keys: 12 bytes an id, against 100 in a Python set.

A key is appended to a byte string as its 64-bit hash, followed by its value. Full strings never
change, so a checkpoint writes each once. A Bloom filter rules out nearly every absent key; the
rest are settled by a substring search, newest first.
"""

from itertools import combinations

import numpy as np
from msgspec import Struct
from xxhash import xxh3_64_intdigest

from trimtab.processors.blob import Blob

HASH_BYTES = 8
BLOCKS = 8  # in a horizon
FILTER_BYTES = 3  # for each key; about one absent key in a hundred then gets past the filter
SMALLEST_FILTER = 256  # keys

# A key sets three bits of one byte, so that looking it up touches one cache line.
_PATTERNS = [sum(1 << bit for bit in bits) for bits in combinations(range(8), 3)]
_MASKS = bytes(_PATTERNS[top % len(_PATTERNS)] for top in range(256))


class Block(Struct, gc=False, array_like=True):
    since: float
    entries: int
    records: Blob


class RecentState(Struct, gc=False):
    full: list[Block] = []  # oldest first
    since: float = 0.0
    entries: int = 0
    records: bytearray = bytearray()


class Recent:
    """Holds the last `horizon` entries, and up to a quarter more.

    Values are a multiple of 8 bytes long.
    """

    __slots__ = ("_block", "_filter", "_horizon", "_room", "_size", "_state")

    def __init__(self, state: RecentState, horizon: int, value_bytes: int = 0) -> None:
        self._state, self._horizon, self._size = state, horizon, value_bytes
        self._block = max(horizon // BLOCKS, 1)
        self._refilter()

    def seen(self, key: str, now: float) -> bool:
        """Whether `key` is held; if not, it becomes an entry. This runs for every event."""
        hashed, bloom = xxh3_64_intdigest(key.encode()), self._filter
        mask, at = _MASKS[hashed >> 56], hashed % len(bloom)
        if bloom[at] & mask == mask and self._search(hashed):
            return True
        bloom[at] |= mask
        state = self._state
        if not 0 < state.entries < self._block:
            self._open_block(now)
        state.entries += 1
        state.records += hashed.to_bytes(HASH_BYTES, "little")
        self._room -= 1
        if not self._room:
            self._refilter()
        return False

    def begin_entry(self, now: float) -> bool:
        """Count an entry, whose keys are `put` next. True if it starts a block."""
        state = self._state
        if opens := not 0 < state.entries < self._block:
            self._open_block(now)
        state.entries += 1
        return opens

    def put(self, key: str, value: bytes) -> None:
        hashed = xxh3_64_intdigest(key.encode())
        self._filter[hashed % len(self._filter)] |= _MASKS[hashed >> 56]
        self._state.records += hashed.to_bytes(HASH_BYTES, "little") + value
        self._room -= 1
        if not self._room:
            self._refilter()

    def get(self, key: str) -> tuple[int, bytes | bytearray] | None:
        """How many blocks back the newest value under `key` is, and that value."""
        hashed = xxh3_64_intdigest(key.encode())
        mask = _MASKS[hashed >> 56]
        if self._filter[hashed % len(self._filter)] & mask != mask:
            return None
        return self._search(hashed)

    def span(self, now: float) -> float | None:
        state = self._state
        return now - (state.full[0] if state.full else state).since if state.entries else None

    def _search(self, hashed: int) -> tuple[int, bytes | bytearray] | None:
        needle, full, back = hashed.to_bytes(HASH_BYTES, "little"), self._state.full, 0
        records: bytes | bytearray = self._state.records
        while (at := records.rfind(needle)) < 0:
            back += 1
            if back > len(full):
                return None
            records = full[-back].records.data
        return back, records[at + HASH_BYTES : at + HASH_BYTES + self._size]

    def _open_block(self, now: float) -> None:
        state = self._state
        if state.entries:
            state.full.append(Block(state.since, state.entries, Blob(bytes(state.records))))
            while sum(block.entries for block in state.full[1:]) >= self._horizon:
                del state.full[0]
        state.since, state.entries, state.records = now, 0, bytearray()

    def _refilter(self) -> None:
        """A Bloom filter cannot forget, so it is made anew once half as many keys have come."""
        state = self._state
        records = b"".join([*(block.records.data for block in state.full), state.records])
        hashes = np.frombuffer(records, "<u8")[:: 1 + self._size // HASH_BYTES]
        self._room = max(len(hashes) // 2, SMALLEST_FILTER)
        bloom = np.zeros(FILTER_BYTES * (len(hashes) + self._room), np.uint8)
        np.bitwise_or.at(bloom, hashes % len(bloom), np.frombuffer(_MASKS, np.uint8)[hashes >> 56])
        self._filter = bytearray(bloom.tobytes())
