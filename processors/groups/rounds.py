"""Rounds that are open, and enough of the closed ones to learn from an answer that comes late."""

from msgspec import Struct, field, msgpack

from trimtab.core.answers import Answer
from trimtab.core.fusion import Ballot
from trimtab.processors.store.recent import Recent, RecentState
from trimtab.processors.store.shelf import Shelf, ShelfState
from trimtab.wire.config.agent import Limits


class Round(Struct, gc=False, array_like=True):
    name: str
    ts: float  # of its first vote
    deadline: float  # by arrival
    segment: str | None
    trace: str | None
    votes: dict[str, Ballot] = {}
    applied: Answer | None = None


class Closed(Struct, gc=False, array_like=True):
    votes: dict[str, Ballot]
    used: Answer | None  # the client's answer, or else ours
    graded: bool = False  # its true answer has been learnt from
    judged: bool = False  # it has counted towards the group's success


_encode, _decode = msgpack.Encoder().encode, msgpack.Decoder(Closed).decode


class Rounds(Struct):
    open: dict[str, Round] = {}  # oldest first
    closed: ShelfState = field(default_factory=ShelfState)
    names: RecentState = field(default_factory=RecentState)  # of many more, so that none reopens


class PastRounds:
    def __init__(self, rounds: Rounds, limits: Limits) -> None:
        self.names = Recent(rounds.names, max(limits.turns, 2 * limits.traces))
        self._closed = Shelf(rounds.closed, limits.traces)

    def keep(self, name: str, closed: Closed, now: float, *, amended: bool = False) -> None:
        self._closed.put([name], _encode(closed), now, counts=not amended)

    def recall(self, name: str) -> Closed | None:
        return _decode(found) if (found := self._closed.get(name)) else None


def storable(answer: Answer | None) -> Answer | None:
    """MessagePack holds no integer over 64 bits."""
    return str(answer) if type(answer) is int and abs(answer) >= 2**63 else answer
