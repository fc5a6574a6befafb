"""Carries agents' tallies to the fleet's board, and its verdicts back, in or across partitions."""

from collections.abc import Mapping

import msgspec

from trimtab.processors.engine.agent import Agent
from trimtab.processors.engine.forwarding import Forwarding
from trimtab.processors.engine.rewind import rewound
from trimtab.processors.engine.snapshot import PartitionState, SnapshotError
from trimtab.processors.fleet.blame import FEWEST_AGENTS
from trimtab.processors.fleet.board import Board
from trimtab.processors.fleet.notes import AnyNote, Gone, Tallies
from trimtab.processors.fleet.signals import SPANS
from trimtab.wire.records import BadEvent, Note
from trimtab.wire.topics import home_partition

BOARD_PARTITION = 0  # the one that is there however many are added
BOARD_KEY = "fleet"  # in a snapshot

_notes: msgspec.json.Decoder[AnyNote] = msgspec.json.Decoder(AnyNote)


class Exchange:
    """It runs only at ticks, so what it sends never grows with events."""

    def __init__(
        self,
        state: PartitionState,
        stored: Mapping[str, bytes],
        agents: Mapping[str, Agent],
        forwarding: Forwarding,
        number: int,
    ) -> None:
        self._state, self._agents, self._forwarding = state, agents, forwarding
        self._number, self._dirty = number, False
        self.board = Board()
        if BOARD_KEY in stored:
            try:
                self.board = msgspec.msgpack.decode(stored[BOARD_KEY], type=Board)
            except ValueError as error:
                raise SnapshotError(f"the stored fleet is damaged: {error!r}") from error

    def tick(self, ticked: list[Agent], partitions: int) -> None:
        if partitions > 1 or len(self._agents) >= FEWEST_AGENTS:
            for agent in ticked:
                if agent.sources and agent.name in self._agents:
                    for note in agent.sources.tallies():
                        self._send(BOARD_PARTITION, note)
        clock = self._state.clock
        if clock.now >= self.board.due:
            self._dirty = True
            self.board.due = clock.now + SPANS[0]  # should it fail, not again at every tick
            for verdict in self.board.review(clock.now, clock.watched):
                self._send(home_partition(verdict.agent, partitions), verdict)

    def receive(self, note: Note) -> None:
        """Raises BadEvent."""
        if self._forwarding.is_new_note(note):
            try:
                body = _notes.decode(note.body)
            except msgspec.ValidationError as error:
                raise BadEvent(f"note: {error}") from None
            self._deliver(body)

    def forget(self, agent: str) -> None:
        self._send(BOARD_PARTITION, Gone(agent))

    def rewind(self, was: float, now: float) -> None:
        if self.board.tallies:
            self.board, self._dirty = rewound(self.board, was, now), True

    def checkpoint(self) -> dict[str, bytes]:
        dirty, self._dirty = self._dirty, False
        return {BOARD_KEY: msgspec.msgpack.encode(self.board)} if dirty else {}

    def _send(self, to: int, note: AnyNote) -> None:
        if to == self._number:
            self._deliver(note)
        else:
            self._forwarding.send_note(to, note.agent, self._state.offset, note)

    def _deliver(self, note: AnyNote) -> None:
        clock = self._state.clock
        if isinstance(note, Tallies):
            self._dirty = True
            self.board.take(note, clock.now, clock.watched)
        elif isinstance(note, Gone):
            self._dirty = True
            self.board.forget(note.agent, clock.now)
        elif (agent := self._agents.get(note.agent)) and agent.sources:
            agent.dirty = True
            agent.sources.hear(note.findings)
