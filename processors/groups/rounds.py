"""Rounds that are open, and enough of the closed ones to learn from an answer that comes late."""

from msgspec import Struct, field, msgpack

from trimtab.core.answers import Answer
from trimtab.core.fusion import Ballot
from trimtab.processors.recent import Recent, digest
from trimtab.wire.config.agent import Limits


class Round(Struct, gc=False, array_like=True):
    name: str
    ts: float  # of its first vote
    deadline: float  # by arrival
    segment: str | None
    trace: str | None
    votes: dict[str, Ballot] = {}
    applied: Answer | None = None
    answer: Answer | None = None  # the decision
    graded: bool = False  # its true answer has been learnt from
    judged: bool = False  # it has counted towards the group's success


_encode, _decode = msgpack.Encoder().encode, msgpack.Decoder(Round).decode


class Rounds(Struct):
    open: dict[str, Round] = {}  # oldest first
    closed: dict[str, bytes] = {}  # packed, at an eighth of the memory: most are never read again
    names: Recent = field(default_factory=Recent)  # of many more closed rounds, so none reopens

    def has_closed(self, name: str) -> bool:
        return self.names.get(digest(name)) is not None

    def close(self, round: Round, limits: Limits, now: float) -> None:
        del self.open[round.name]
        self.names.next_entry(limits.ids, now).put(digest(round.name))
        self.keep(round)
        while len(self.closed) > limits.traces:
            del self.closed[next(iter(self.closed))]

    def keep(self, round: Round) -> None:
        self.closed[round.name] = _encode(round)

    def recall(self, name: str) -> Round | None:
        return _decode(self.closed[name]) if name in self.closed else None
