"""What partitions send each other through the log: misplaced events, and notes about the fleet.

Each is written at least once and in order, with the place in the sender's log that caused it. The
receiver keeps the highest place that it has seen from each sender, and drops any at or below it.
A false place would make it drop real events, so only a signed one is held against signed forwards.

An event that comes unsigned, as the first release sent them, still counts: whoever wrote it could
have published the event itself.
"""

import hmac
from typing import NamedTuple

import msgspec
from msgspec import Raw, Struct
from xxhash import xxh3_64_intdigest

from trimtab.core.units import DAY
from trimtab.wire.records import BadEvent, Forwarded, Note, Place, Tick

MISSIGNED = "signature: a forward lacks the operators' signature, so only an event in it counts"
# After a crash in the middle of an upgrade, what came unsigned comes again, signed.
REMEMBERED_UNSIGNED = 50_000  # events; a checkpoint's worth at over 1,000 a second
UNSIGNED_LIFETIME = DAY  # seconds with no unsigned forward, after which the upgrade is over

Marks = dict[int, tuple[int, int]]  # by sender: the last offset and index


class Forward(NamedTuple):
    """A record to append to another partition."""

    partition: int
    agent: str
    record: bytes


class ForwardingState(Struct):
    notes: Marks = {}
    unsigned: Marks = {}
    digests: dict[int, None] = {}  # of events that came unsigned, oldest first
    last_unsigned: float = 0.0


class Forwarding:
    """`events` holds the marks of signed events. With no `secret`, any signature passes."""

    def __init__(
        self,
        state: ForwardingState,
        events: Marks,
        number: int,
        env: str | None,
        secret: str | None,
    ) -> None:
        self.outbox: list[Forward] = []
        self.vouched: bool | None = None  # in a replay: whether the service took the signature
        self._state, self._events = state, events
        self._number, self._env, self._key = number, env, (secret or "").encode()
        self._last_note = -1, 0

    def send_event(self, to: int, agent: str, place: Place, arrival: float, raw: bytes) -> None:
        event = Raw(raw.strip())  # as the receiver will read it
        signature = self._sign(to, "event", place, float(arrival), event)
        self._post(to, agent, Forwarded(agent, place, arrival, event, signature))

    def send_note(self, to: int, agent: str, offset: int, body: Struct) -> None:
        last_offset, index = self._last_note
        self._last_note = offset, index + 1 if offset == last_offset else 0
        place, text = (self._number, *self._last_note), Raw(msgspec.json.encode(body))
        self._post(to, agent, Tick(Note(place, text, self._sign(to, "note", place, text))))

    def is_forged(self, sent: Forwarded | Note) -> bool:
        """Whether it has a signature that is not ours."""
        if sent.signature is None:
            return False
        if self.vouched is not None or not self._key:
            return self.vouched is False
        if isinstance(sent, Note):
            right = self._sign(self._number, "note", sent.source, sent.body)
        else:
            right = self._sign(self._number, "event", sent.source, sent.arrival, sent.event)
        return not hmac.compare_digest(sent.signature.encode(), right.encode())

    def is_new_note(self, note: Note) -> bool:
        """Raises BadEvent."""
        if self.is_forged(note):
            raise BadEvent(MISSIGNED)
        return _advance(self._state.notes, note.source)

    def is_new_event(self, sent: Forwarded, signed: bool, now: float) -> bool:
        state = self._state
        if state.last_unsigned and now - state.last_unsigned > UNSIGNED_LIFETIME:
            state.unsigned, state.digests, state.last_unsigned = {}, {}, 0.0
        if signed:
            counted = bool(state.digests) and _digest(sent) in state.digests
            return _advance(self._events, sent.source) and not counted
        if not (_is_past(self._events, sent.source) and _advance(state.unsigned, sent.source)):
            return False
        state.digests[_digest(sent)], state.last_unsigned = None, now
        if len(state.digests) > 2 * REMEMBERED_UNSIGNED:
            state.digests = dict.fromkeys(list(state.digests)[-REMEMBERED_UNSIGNED:])
        return True

    def _sign(self, to: int, *content: object) -> str:
        """It covers the receiver too, so that a true forward is false anywhere else."""
        return hmac.digest(self._key, msgspec.json.encode((self._env, to, content)), "sha256").hex()

    def _post(self, to: int, agent: str, entry: Struct) -> None:
        self.outbox.append(Forward(to, agent, msgspec.json.encode(entry)))


def _is_past(marks: Marks, place: Place) -> bool:
    return place[1:] > marks.get(place[0], (-1, 0))


def _advance(marks: Marks, place: Place) -> bool:
    if is_new := _is_past(marks, place):
        marks[place[0]] = place[1:]
    return is_new


def _digest(sent: Forwarded) -> int:
    return xxh3_64_intdigest(msgspec.json.encode((sent.source, sent.event)))
