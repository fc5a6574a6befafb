"""Recent turns, so that a late score can learn what its turn ran under."""

import struct
from typing import TypeAlias

from msgspec import Struct, field

from trimtab.processors.recent import Recent, RecentState
from trimtab.wire.events import Score, Turn

Circumstances: TypeAlias = tuple[float | None, str | None, str | None, str | None]
TurnFacts: TypeAlias = tuple[float | None, int, Circumstances]  # with ts and index, or 0
NO_TURN: TurnFacts = None, 0, (None, None, None, None)

_PACKED = struct.Struct("<dII")  # ts, index, and the place of the circumstances in their list


class TurnsState(Struct):
    recent: RecentState = field(default_factory=RecentState)
    # Most turns share their effort, arm, version and segment, so each block lists those once.
    listed: list[list[Circumstances]] = []


class Turns:
    def __init__(self, state: TurnsState, horizon: int) -> None:
        self._state = state
        self.recent = Recent(state.recent, horizon, _PACKED.size)
        newest = state.listed[-1] if state.listed else []
        self._places = {circumstances: place for place, circumstances in enumerate(newest)}

    def add(self, turn: Turn, ts: float, now: float) -> None:
        recent, state = self.recent, self._state
        if recent.begin_entry(now):
            state.listed = [*state.listed, []][-len(state.recent.full) - 1 :]
            self._places = {}
        packed = self._pack(ts, turn.index, (turn.effort, turn.arm, turn.version, turn.segment))
        if turn.id is not None:
            recent.put(turn.id, packed)
        if turn.trace is not None:
            recent.put(f"{turn.trace}\0{turn.member or ''}", packed)
            if turn.member:  # a score of the whole task has no one member's effort
                whole = self._pack(ts, turn.index, (None, turn.arm, turn.version, turn.segment))
                recent.put(f"{turn.trace}\1", whole)

    def find(self, score: Score) -> TurnFacts | None:
        recent = self.recent
        found = None if score.turn is None else recent.get(score.turn)
        if found is None and score.trace is not None:
            found = recent.get(f"{score.trace}\0{score.member or ''}")
            if found is None and not score.member:
                found = recent.get(f"{score.trace}\1")
        if found is None:
            return None
        ts, index, place = _PACKED.unpack(found[1])
        return ts, index, self._state.listed[-1 - found[0]][place]

    def _pack(self, ts: float, index: int | None, circumstances: Circumstances) -> bytes:
        place = self._places.get(circumstances)
        if place is None:
            place = self._places[circumstances] = len(self._places)
            self._state.listed[-1].append(circumstances)
        return _PACKED.pack(ts, index or 0, place)
