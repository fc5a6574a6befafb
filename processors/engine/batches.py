"""Knows a batch that is sent again, however many events have come between.

A sender that times out repeats its whole batch. Many senders' batches together can outnumber the
ids that an agent remembers, so each batch is also remembered as one.
"""

from msgspec import Struct, field
from xxhash import xxh3_64_intdigest

from trimtab.core.units import HOUR
from trimtab.processors.store.recent import Recent, RecentState

REMEMBERED = 1 << 18  # in a partition, at 10 bytes each; minutes of the most that it can take
_ROOM_FOR_HOUR = ~(1 << 32)  # a batch is held as its digest plus the hour in which it lapses


class BatchesState(Struct):
    digests: RecentState = field(default_factory=RecentState)
    forgotten: dict[str, float] = {}  # agents, and when; their earlier batches may count again


class Batches:
    """Each is held for the hour in which it came and the next, since no retry takes longer."""

    def __init__(self, state: BatchesState) -> None:
        self.state, self.dirty = state, False
        self._digests = Recent(state.digests, REMEMBERED)

    def digest(self, record: bytes, first_agent: str | None) -> int:
        seed = int(1000 * self.state.forgotten.get(first_agent or "", 0))
        return xxh3_64_intdigest(record, seed) & _ROOM_FOR_HOUR

    def is_repeat(self, digest: int, now: float) -> bool:
        dated = digest + int(now // HOUR)
        return self._digests.has(dated + 1) or self._digests.has(dated)

    def remember(self, digest: int, now: float) -> None:
        """Only one whose events all have ids: without them, equal batches may be different work."""
        self._digests.add(digest + int(now // HOUR) + 1, now)
        self.dirty = True

    def forget(self, agent: str, now: float) -> None:
        lately = {name: ts for name, ts in self.state.forgotten.items() if now - ts < 2 * HOUR}
        self.state.forgotten, self.dirty = lately | {agent: now}, True
