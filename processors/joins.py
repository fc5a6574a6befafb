"""Recent turns, so that a late score can learn what its turn ran under."""

import struct
from typing import NamedTuple, TypeAlias

from msgspec import Struct, field

from trimtab.processors.recent import Recent, digest
from trimtab.wire.events import Score, Turn

_Circumstances: TypeAlias = tuple[float | None, str | None, str | None, str | None]
_PACKED = struct.Struct("<dII")  # ts, index, and the place of the circumstances in their list


class TurnFacts(NamedTuple):
    ts: float | None = None
    number: int | None = None
    effort: float | None = None
    arm: str | None = None
    version: str | None = None
    segment: str | None = None


class Turns(Struct):
    recent: Recent = field(default_factory=Recent)
    # Most turns share their effort, arm, version and segment, so each generation lists those once.
    places: dict[_Circumstances, int] = {}
    new: list[_Circumstances] = []
    old: list[_Circumstances] = []

    def add(self, turn: Turn, ts: float, horizon: int, now: float) -> None:
        table = self.recent.next_entry(horizon, now)
        if table.count == 1:
            self.old, self.new, self.places = self.new, [], {}
        packed = self._pack(ts, turn.index, (turn.effort, turn.arm, turn.version, turn.segment))
        if turn.id is not None:
            table.put(digest(turn.id), packed)
        if turn.trace is not None:
            table.put(digest(f"{turn.trace}\0{turn.member or ''}"), packed)
            if turn.member:  # a score of the whole task has no one member's effort
                whole = self._pack(ts, turn.index, (None, turn.arm, turn.version, turn.segment))
                table.put(digest(f"{turn.trace}\1"), whole)

    def find(self, score: Score) -> TurnFacts | None:
        if score.turn is not None and (facts := self._get(score.turn)):
            return facts
        if score.trace is None:
            return None
        facts = self._get(f"{score.trace}\0{score.member or ''}")
        return facts if facts or score.member else self._get(f"{score.trace}\1")

    def _pack(self, ts: float, index: int | None, circumstances: _Circumstances) -> bytes:
        place = self.places.get(circumstances)
        if place is None:
            place = self.places[circumstances] = len(self.new)
            self.new.append(circumstances)
        return _PACKED.pack(ts, index or 0, place)

    def _get(self, name: str) -> TurnFacts | None:
        key = digest(name)
        for table, listed in (self.recent.new, self.new), (self.recent.old, self.old):
            if packed := table.get(key, _PACKED.size):
                ts, index, place = _PACKED.unpack(packed)
                return TurnFacts(ts, index or None, *listed[place])
        return None
