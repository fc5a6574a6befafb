"""Recent values by key, compressed: there are thousands, and most are never read again.

Each key is 48 bits of its hash, over 16 bits that say where its value starts. An absent key is
then mistaken for one of 5,000 once in 50 billion times. A full block has the hashes alone, and
then, compressed, the steps between the starts and the values.
"""

from collections.abc import Callable, Iterator
from functools import lru_cache
from itertools import pairwise

import numpy as np
from cramjam import zstd
from xxhash import xxh3_64_intdigest

from trimtab.processors.store.blob import Blob
from trimtab.processors.store.recent import (
    BLOCKS,
    KEY_BYTES,
    MASK_SHIFT,
    MASKS,
    Block,
    Blocks,
    Hashes,
    RecentState,
    pack_key,
)

START_BYTES, HASH_BYTES, SIZE_BYTES = 2, 6, 4
LAST_START = (1 << 8 * START_BYTES) - 1
HASH_BITS = 2**64 - 1 - LAST_START
_KEY = np.dtype([("start", "<u2"), ("hash", "V6")])


class ShelfState(RecentState, gc=False):
    entries: int = 0
    values: bytearray = bytearray()  # each is its size, then its bytes


def hash_of(key: str) -> int:
    return xxh3_64_intdigest(key.encode()) & HASH_BITS


class Shelf(Blocks):
    """`dropped` is shown the newest value under each hash of a block that has been let go."""

    __slots__ = ("_dropped",)
    _state: ShelfState

    def __init__(
        self,
        state: ShelfState,
        horizon: int,
        dropped: Callable[[dict[int, bytes]], None] | None = None,
    ) -> None:
        super().__init__(state, horizon)
        self._dropped = dropped

    def put(self, keys: list[str], value: bytes, now: float, *, counts: bool = True) -> None:
        """One entry. An amendment that `counts` for nothing pushes no other out."""
        state, gone = self._state, None
        if state.entries >= self._block or len(state.values) > LAST_START:
            gone = self._seal(state.entries, *packed_block(bytes(state.keys), state.values))
            state.entries, state.values = 0, bytearray()
        if len(state.keys) >= self._refilter_at:
            self._refilter()
        bloom, held, values = self._filter, state.keys, state.values
        start = len(values)
        if not start:
            state.since = now
        for key in keys:
            hashed = xxh3_64_intdigest(key.encode()) & HASH_BITS
            bloom[hashed % len(bloom)] |= MASKS[hashed >> MASK_SHIFT]
            held += pack_key(hashed | start)
        values += len(value).to_bytes(SIZE_BYTES)
        values += value
        if counts:
            state.entries += 1
        if gone and self._dropped:
            for block in gone:
                self._dropped(_contents(block))

    def get(self, key: str, *, near: bool = False) -> bytes | bytearray | None:
        """The newest value under `key`. `near` saves time where it cannot be an old one."""
        hashed, bloom = xxh3_64_intdigest(key.encode()) & HASH_BITS, self._filter
        mask = MASKS[hashed >> MASK_SHIFT]
        if bloom[hashed % len(bloom)] & mask != mask:
            return None
        return next(self.find(hashed, near), None)

    def find(self, hashed: int, near: bool = False) -> Iterator[bytes | bytearray]:
        """Every value under the key that has this hash, newest first."""
        state, needle = self._state, pack_key(hashed)[START_BYTES:]
        at = len(keys := state.keys)
        while (at := keys.rfind(needle, 0, at)) >= 0:
            if at % KEY_BYTES == START_BYTES:  # else it spans two keys
                yield _value_at(state.values, int.from_bytes(keys[at - START_BYTES : at], "little"))
        for block in state.full[: -BLOCKS - 2 if near else None : -1]:
            data, at = block.blob.data, block.size
            while (at := data.rfind(needle, 0, at)) >= 0:
                if at % HASH_BYTES == 0:
                    starts, values = _recently_unpacked(data, block.size)
                    yield _value_at(values, starts[at // HASH_BYTES])

    def _hashes(self) -> Hashes:
        state = self._state
        full = _widened(b"".join(block.blob.data[: block.size] for block in state.full))
        newest = np.frombuffer(bytes(state.keys), "<u8") & np.uint64(HASH_BITS)
        return np.concatenate([full, newest])


class StretchingShelf(Shelf):
    """Also keeps what is beyond its horizon and under `seconds` old, up to `most` entries."""

    __slots__ = ("_most", "_seconds")

    def __init__(self, state: ShelfState, horizon: int, seconds: float, most: int) -> None:
        super().__init__(state, horizon)
        self._seconds, self._most = seconds, most

    def tidy(self, now: float) -> None:
        """Give back the room that a burst took."""
        if len(self._state.full) > BLOCKS:
            self._let_go(now)

    def _spares(self, newer: int, age: float) -> bool:
        return newer < self._most and age <= self._seconds


def _value_at(values: bytes | bytearray, start: int) -> bytes | bytearray:
    first = start + SIZE_BYTES
    return values[first : first + int.from_bytes(values[start:first])]


def packed_block(keys: bytes, values: bytes | bytearray) -> tuple[int, Blob]:
    """A full block's size of hashes, and its blob."""
    rows = np.frombuffer(keys, _KEY)
    steps, hashes = rows["start"].copy(), rows["hash"].tobytes()
    steps[1:] -= rows["start"][:-1]
    return len(hashes), Blob(hashes + bytes(zstd.compress(steps.tobytes() + values, level=1)))


def _unpacked(data: bytes, size: int) -> tuple[list[int], bytes]:
    """Where each key's value starts, and the values."""
    rest, count = bytes(zstd.decompress(data[size:])), size // HASH_BYTES
    return np.cumsum(np.frombuffer(rest, "<u2", count)).tolist(), rest[START_BYTES * count :]


# A judge that runs late works through a block in order.
_recently_unpacked = lru_cache(maxsize=64)(_unpacked)


def _widened(hashes: bytes) -> Hashes:
    keys = np.zeros(len(hashes) // HASH_BYTES, _KEY)
    keys["hash"] = np.frombuffer(hashes, "V6")
    return keys.view("<u8")


def _contents(block: Block) -> dict[int, bytes]:
    starts, values = _unpacked(block.blob.data, block.size)
    hashes = _widened(block.blob.data[: block.size]).tolist()
    ends = dict(pairwise([*starts, len(values)]))
    return {key: values[at + SIZE_BYTES : ends[at]] for key, at in zip(hashes, starts, strict=True)}
