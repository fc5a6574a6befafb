"""Knows a batch that is sent again, however many events have come between.

A sender that times out repeats its whole batch. Many senders' batches together can outnumber the
ids that an agent remembers, so each batch is also remembered as one.
"""

from msgspec import Struct, field
from xxhash import xxh3_64_hexdigest

from trimtab.core.units import HOUR
from trimtab.processors.store.recent import Recent, RecentState

REMEMBERED = 1 << 18  # in a partition, at 10 bytes each; minutes of the most that it can take


class BatchesState(Struct):
    digests: RecentState = field(default_factory=RecentState)


class Batches:
    """Each is held for the hour in which it came and the next, since no retry takes longer."""

    def __init__(self, state: BatchesState) -> None:
        self.state, self.dirty = state, False
        self._digests = Recent(state.digests, REMEMBERED)

    def is_repeat(self, record: bytes, now: float) -> bool:
        digest, hour = xxh3_64_hexdigest(record), int(now // HOUR)
        return f"{digest}{hour}" in self._digests or f"{digest}{hour - 1}" in self._digests

    def remember(self, record: bytes, now: float) -> None:
        """Only one whose events all have ids: without them, equal batches may be different work."""
        self._digests.seen(f"{xxh3_64_hexdigest(record)}{int(now // HOUR)}", now)
        self.dirty = True
