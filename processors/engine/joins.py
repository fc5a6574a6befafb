"""Recent turns, so that a late score or call can learn what its turn ran under."""

from msgspec import Struct, msgpack

from trimtab.processors.seams.admitted import Work
from trimtab.processors.store.shelf import Shelf
from trimtab.wire.events import Event, Turn


class TurnFacts(Struct, gc=False, array_like=True):
    ts: float | None = None
    index: int | None = None
    effort: float | None = None
    arm: str | None = None
    version: str | None = None
    segment: str | None = None
    model: str | None = None
    attributes: dict[str, str] | None = None
    trace: str | None = None
    conversation: str | None = None


NO_TURN = TurnFacts()

_encode, _decode = msgpack.Encoder().encode, msgpack.Decoder(TurnFacts).decode


def remember(turns: Shelf, turn: Turn, work: Work, ts: float, now: float) -> None:
    keys = [] if turn.id is None else [turn.id]
    if turn.trace is not None:
        keys.append(f"{turn.trace}\0{turn.member or ''}")
        if turn.member:
            keys.append(f"{turn.trace}\1")
    if keys:
        facts = ts, turn.index, turn.effort, turn.arm, turn.version, turn.segment
        more = work.model, work.attributes, turn.trace, turn.conversation
        turns.put(keys, _encode(facts + more), now)


def named_turn(turns: Shelf, name: str) -> TurnFacts | None:
    return _decode(found) if (found := turns.get(name)) else None


def turn_of(turns: Shelf, event: Event) -> TurnFacts | None:
    if event.turn is not None and (found := turns.get(event.turn)):
        return _decode(found)
    if event.trace is None:
        return None
    if found := turns.get(f"{event.trace}\0{event.member or ''}"):
        return _decode(found)
    if not event.member and (found := turns.get(f"{event.trace}\1")):
        facts = _decode(found)
        facts.effort = None  # a score of the whole task has no one member's effort
        return facts
    return None
