"""Recent turns, so that a late score can learn what its turn ran under."""

from msgspec import Struct, msgpack

from trimtab.processors.store.shelf import Shelf
from trimtab.wire.events import Score, Turn


class TurnFacts(Struct, gc=False, array_like=True):
    ts: float | None = None
    index: int | None = None
    effort: float | None = None
    arm: str | None = None
    version: str | None = None
    segment: str | None = None


NO_TURN = TurnFacts()

_encode, _decode = msgpack.Encoder().encode, msgpack.Decoder(TurnFacts).decode


def remember(turns: Shelf, turn: Turn, ts: float, now: float) -> None:
    keys = [] if turn.id is None else [turn.id]
    if turn.trace is not None:
        keys.append(f"{turn.trace}\0{turn.member or ''}")
        if turn.member:
            keys.append(f"{turn.trace}\1")
    if keys:
        facts = ts, turn.index, turn.effort, turn.arm, turn.version, turn.segment
        turns.put(keys, _encode(facts), now)


def turn_of(turns: Shelf, score: Score) -> TurnFacts | None:
    if score.turn is not None and (found := turns.get(score.turn)):
        return _decode(found)
    if score.trace is None:
        return None
    if found := turns.get(f"{score.trace}\0{score.member or ''}"):
        return _decode(found)
    if not score.member and (found := turns.get(f"{score.trace}\1")):
        facts = _decode(found)
        facts.effort = None  # a score of the whole task has no one member's effort
        return facts
    return None
