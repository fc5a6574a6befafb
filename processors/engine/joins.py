"""Recent turns, so that a late score or call can learn what its turn ran under."""

from msgspec import Struct, msgpack

from trimtab.core.units import HOUR
from trimtab.processors.seams.admitted import Work
from trimtab.processors.store.shelf import Shelf, ShelfState, StretchingShelf
from trimtab.wire.config.agent import Limits
from trimtab.wire.events import Event, Turn

BUSY_HOUR = 36_000  # turns, at ten a second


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


def turn_shelf(state: ShelfState, limits: Limits) -> StretchingShelf:
    """A busy agent keeps its last hour too, unless config has lowered the limit to save memory."""
    most = BUSY_HOUR if limits.turns >= Limits().turns else 0
    return StretchingShelf(state, limits.turns, HOUR, most)


def remember(
    turns: Shelf, turn: Turn, work: Work, ts: float, now: float, traced: bool
) -> TurnFacts:
    """A trace is most of an entry, so it is left out if scores are `traced` by themselves."""
    facts = TurnFacts(
        ts,
        turn.index,
        turn.effort,
        turn.arm,
        turn.version,
        turn.segment,
        work.model,
        work.attributes,
        None if traced or turn.id is None else turn.trace,
        turn.conversation,
    )
    keys = [] if turn.id is None else [turn.id]
    if turn.trace is not None:
        keys.append(f"{turn.trace}\0{turn.member or ''}")
        if turn.member:
            keys.append(f"{turn.trace}\1")
    if keys:
        turns.put(keys, _encode(facts), now)
    return facts


def named_turn(turns: Shelf, name: str) -> TurnFacts | None:
    return _decode(found) if (found := turns.get(name, near=True)) else None


def turn_of(turns: Shelf, event: Event, near: bool = False) -> TurnFacts | None:
    if event.turn is not None and (found := turns.get(event.turn, near=near)):
        return _decode(found)
    if event.trace is None:
        return None
    if found := turns.get(f"{event.trace}\0{event.member or ''}", near=near):
        return _decode(found)
    if not event.member and (found := turns.get(f"{event.trace}\1", near=near)):
        facts = _decode(found)
        facts.effort = None  # a score of the whole task has no one member's effort
        return facts
    return None
