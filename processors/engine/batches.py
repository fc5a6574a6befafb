"""Knows a batch that is sent again, however many events have come between.

A sender that times out repeats its whole batch. Many senders' batches together can outnumber the
ids that an agent remembers, so each batch is also remembered as one.
"""

from collections.abc import Mapping

from msgspec import Struct, field
from xxhash import xxh3_64_intdigest

from trimtab.core.units import HOUR
from trimtab.processors.store.recent import Recent, RecentState

REMEMBERED = 1 << 18  # in a partition, at 10 bytes each; minutes of the most that it can take


class BatchesState(Struct):
    digests: RecentState = field(default_factory=RecentState)
    forgotten: dict[str, float] = {}  # agents, and when; their earlier batches may count again


class Batches:
    """Each is held for the hour in which it came and the next, since no retry takes longer."""

    def __init__(self, state: BatchesState) -> None:
        self.state, self.dirty = state, False
        self._digests = Recent(state.digests, REMEMBERED)
        self.is_repeat = self._digests.has

    def digest(self, record: bytes, first_agent: str | None) -> int:
        if first_agent in self.state.forgotten:
            return xxh3_64_intdigest(record, int(1000 * self.state.forgotten[first_agent]))
        return xxh3_64_intdigest(record)

    def remember(self, arrivals: Mapping[int, float]) -> None:
        """By digest. Only those whose events all have ids: equal ones without may be new work."""
        self._digests.add_all(arrivals)
        self.dirty |= bool(arrivals)

    def begin_hour(self, now: float) -> None:
        if self._digests:
            self._digests.forget_before(now - now % HOUR - HOUR, now)
            self.dirty = True

    def forget(self, agent: str, now: float) -> None:
        lately = {name: ts for name, ts in self.state.forgotten.items() if now - ts < 2 * HOUR}
        self.state.forgotten, self.dirty = lately | {agent: now}, True
