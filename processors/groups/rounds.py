"""Rounds that are open, and enough of the closed ones to learn from an answer that comes late."""

from msgspec import Struct, field, msgpack

from trimtab.core.answers import Answer
from trimtab.core.fusion import Ballot
from trimtab.processors.groups.shelf import Shelf
from trimtab.processors.recent import RecentState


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
    closed: Shelf = field(default_factory=Shelf)
    names: RecentState = field(default_factory=RecentState)  # of many more, so that none reopens

    def close(self, round: Round, used: Answer | None, cap: int) -> None:
        del self.open[round.name]
        self.closed.put(round.name, _encode(Closed(round.votes, used)), cap)

    def recall(self, name: str) -> Closed | None:
        return next(map(_decode, self.closed.find(name)), None)

    def amend(self, name: str, closed: Closed, cap: int) -> None:
        self.closed.put(name, _encode(closed), cap, new=False)


def storable(answer: Answer | None) -> Answer | None:
    """MessagePack holds no integer over 64 bits."""
    return str(answer) if type(answer) is int and abs(answer) >= 2**63 else answer
