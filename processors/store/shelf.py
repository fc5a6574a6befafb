"""Recent values by key, compressed: there are thousands, and most are never read again.

Each key is 48 bits of its hash, over 16 bits that say where its value starts. An absent key is
then mistaken for one of 5,000 once in 50 billion times.
"""

import zlib
from collections.abc import Callable, Iterator
from functools import lru_cache

from xxhash import xxh3_64_intdigest

from trimtab.processors.store.recent import BLOCKS, KEY_BYTES, MASKS, Block, Blocks, RecentState

START_BYTES, SIZE_BYTES = 2, 4
LAST_START = (1 << 8 * START_BYTES) - 1
HASH_BITS = 2**64 - 1 - LAST_START


class ShelfState(RecentState, gc=False):
    entries: int = 0
    values: bytearray = bytearray()  # each is its size, then its bytes


def hash_of(key: str) -> int:
    return xxh3_64_intdigest(key.encode()) & HASH_BITS


class Shelf(Blocks):
    """`dropped` is shown the newest value under each hash of a block that has been let go."""

    __slots__ = ("_dropped",)
    _HASH_BITS = HASH_BITS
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
            gone = self._seal(state.entries, zlib.compress(state.values, 1))
            state.entries, state.values = 0, bytearray()
        if len(state.keys) >= self._refilter_at:
            self._refilter()
        bloom, start = self._filter, len(state.values)
        if not start:
            state.since = now
        for key in keys:
            hashed = hash_of(key)
            bloom[hashed % len(bloom)] |= MASKS[hashed >> 56]
            state.keys += (hashed | start).to_bytes(KEY_BYTES, "little")
        state.values += len(value).to_bytes(SIZE_BYTES) + value
        state.entries += counts
        if gone and self._dropped:
            for block in gone:
                self._dropped(_contents(block))

    def get(self, key: str, *, near: bool = False) -> bytes | bytearray | None:
        """The newest value under `key`. `near` saves time where it cannot be an old one."""
        hashed, bloom = hash_of(key), self._filter
        mask = MASKS[hashed >> 56]
        if bloom[hashed % len(bloom)] & mask != mask:
            return None
        return next(self.find(hashed, near), None)

    def find(self, hashed: int, near: bool = False) -> Iterator[bytes | bytearray]:
        """Every value under the key that has this hash, newest first."""
        state, needle = self._state, hashed.to_bytes(KEY_BYTES, "little")[START_BYTES:]
        for start in _starts(state.keys, len(state.keys), needle):
            yield _value_at(state.values, start)
        for block in state.full[: -BLOCKS - 2 if near else None : -1]:
            for start in _starts(block.blob.data, block.size, needle):
                yield _value_at(_inflated(block.blob.data, block.size), start)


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


def _starts(keys: bytes | bytearray, at: int, needle: bytes) -> Iterator[int]:
    while (at := keys.rfind(needle, 0, at)) >= 0:
        if at % KEY_BYTES == START_BYTES:  # else it spans two keys
            yield int.from_bytes(keys[at - START_BYTES : at], "little")


def _value_at(values: bytes | bytearray, start: int) -> bytes | bytearray:
    first = start + SIZE_BYTES
    return values[first : first + int.from_bytes(values[start:first])]


@lru_cache(maxsize=64)  # a judge that runs late works through a block in order
def _inflated(data: bytes, size: int) -> bytes:
    return zlib.decompress(data[size:])


def _contents(block: Block) -> dict[int, bytes]:
    data, values = block.blob.data, zlib.decompress(block.blob.data[block.size :])
    keys = memoryview(data)[: block.size].cast("Q")
    return {key & HASH_BITS: bytes(_value_at(values, key & LAST_START)) for key in keys}
