"""Exact, compact memory of recent keys: 8 bytes an id, against 100 in a Python set.

A key is stored as its 64-bit hash, followed by its value, in one of a few byte strings.
Looking it up is a substring search, which runs in C.
"""

from itertools import accumulate

from msgspec import Struct, field
from xxhash import xxh3_64_digest

from trimtab.processors.blob import Blob

BUCKETS = 64
DIGEST_BYTES = 8


def digest(key: str) -> bytes:
    return xxh3_64_digest(key.encode())


class Table(Struct):
    """Digests, each with a value of fixed size. The sealed part is checkpointed only once."""

    since: float = 0.0
    count: int = 0
    open: dict[int, bytearray] = {}
    sealed: Blob | None = None
    bounds: list[int] = []  # where each bucket starts within `sealed`

    def put(self, key: bytes, value: bytes = b"") -> None:
        try:
            self.open[key[0] % BUCKETS] += key + value
        except KeyError:
            self.open[key[0] % BUCKETS] = bytearray(key + value)

    def get(self, key: bytes, size: int = 0) -> bytes | bytearray | None:
        """The newest value put under `key`."""
        bucket = key[0] % BUCKETS
        data: bytes | bytearray = self.open.get(bucket, b"")
        at = data.rfind(key)
        if at < 0 and self.sealed:
            data = self.sealed.data
            at = data.rfind(key, self.bounds[bucket], self.bounds[bucket + 1])
        return None if at < 0 else data[at + DIGEST_BYTES : at + DIGEST_BYTES + size]

    def seal(self) -> None:
        old, bounds = (self.sealed.data, self.bounds) if self.sealed else (b"", [0] * (BUCKETS + 1))
        buckets = [old[bounds[i] : bounds[i + 1]] + self.open.get(i, b"") for i in range(BUCKETS)]
        self.bounds = list(accumulate(map(len, buckets), initial=0))
        self.sealed, self.open = Blob(b"".join(buckets)), {}


class Recent(Struct):
    """Two generations, so it always holds the last `horizon` entries, and at most twice that."""

    new: Table = field(default_factory=Table)
    old: Table = field(default_factory=Table)

    def get(self, key: bytes, size: int = 0) -> bytes | bytearray | None:
        value = self.new.get(key, size)
        return self.old.get(key, size) if value is None and self.old.count else value

    def next_entry(self, horizon: int, now: float) -> Table:
        """Count one more entry, and give the table to put it in."""
        if self.new.count >= horizon:
            self.new.seal()
            self.old, self.new = self.new, Table()
        table = self.new
        if not table.count:
            table.since = now
        table.count += 1
        return table

    def span(self, now: float) -> float | None:
        oldest = self.old if self.old.count else self.new
        return now - oldest.since if oldest.count else None
