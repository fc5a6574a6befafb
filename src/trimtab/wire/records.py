"""Reading a record of the log: one event, an array of them, or one of Trimtab's own entries."""

import json
import re
from collections.abc import Sized
from operator import attrgetter
from typing import Any, Literal, TypeAlias, cast, get_args

import msgspec
from msgspec import Raw, Struct

from trimtab.wire.commands import Signed
from trimtab.wire.events import MAX_NAME, AgentName, Amount, AnyEvent, Name, Whole

MAX_EVENT_BYTES = 65_536
MAX_RECORD_BYTES = 900_000  # under Kafka's default of 1 MB, with room for a batch's own headers
TICK_START = b'{"type":"tick"'
TICK_RECORD = TICK_START + b"}"

# Producers often number these; the number is read as its digits.
_IDENTIFIERS = {"id", "trace", "turn", "conversation", "member", "segment", "version", "case"}
_IDENTIFIERS |= {"round", "item", "anchor", "judge_version", "args", "result"}
_FIELDS = {kind.__name__.lower(): kind.__struct_fields__ for kind in get_args(AnyEvent)}

# Reads what real writers emit and JSON forbids: half an emoji, NaN, a raw tab. It is the slow path.
FORGIVING = json.JSONDecoder(
    strict=False, parse_int=lambda digits: int(digits) if len(digits) < 100 else float(digits)
)


class BadEvent(ValueError):
    """Input that cannot count. The message names the field and the cause."""


Place: TypeAlias = tuple[Whole, Whole, Whole]  # partition, offset, index within the record


class Note(Struct):
    """What one partition tells another about the fleet."""

    source: Place
    body: Raw
    signature: Name


class Tick(Struct, tag="tick", omit_defaults=True):
    """Moves the engine's time while agents are silent.

    A note travels in a tick, so that a release which knows no notes passes over it.
    """

    note: Note | None = None
    ts: Amount | None = None  # by the clock of the worker that wrote it
    of: Whole | None = None  # the number of partitions that the worker saw
    lost: str | None = None  # records that the worker found missing from the log, in a sentence


class Forwarded(Struct, tag="forwarded"):
    """An event that was published outside its agent's home partition, now sent there."""

    agent: AgentName
    source: Place
    arrival: Amount
    event: Raw
    signature: Name | None = None  # the first release wrote none


Arrived: TypeAlias = tuple[bytes, float, int]  # a record, its arrival and its offset
Entry: TypeAlias = AnyEvent | Tick | Signed | Forwarded | list[Raw]

_entries: msgspec.json.Decoder[Entry] = msgspec.json.Decoder(Entry)
_events: msgspec.json.Decoder[AnyEvent] = msgspec.json.Decoder(AnyEvent)
_arrays: msgspec.json.Decoder[list[AnyEvent]] = msgspec.json.Decoder(list[AnyEvent])
_UNREADABLE = (msgspec.DecodeError, UnicodeDecodeError, RecursionError)


def read_entry(record: bytes) -> Entry:
    """Raises BadEvent. The items of an array are left for `read_event`, so each fails alone."""
    try:
        entry = _entries.decode(record)
    except _UNREADABLE:
        if record.lstrip().startswith(b"[") and isinstance(items := forgiven(record), list):
            return [Raw(json.dumps(item)) for item in items]
        return _read_leniently(record)
    if len(record) > MAX_EVENT_BYTES and not isinstance(entry, list | Forwarded | Signed):
        raise oversized(record)
    return entry


def read_event(item: bytes | Raw) -> AnyEvent:
    """Raises BadEvent, also for Trimtab's own entries."""
    if len(item) > MAX_EVENT_BYTES:
        raise oversized(item)
    try:
        return _events.decode(item)
    except _UNREADABLE:
        return _read_leniently(item)


def forgiven(text: bytes | Raw) -> Any:
    """Its value if `FORGIVING` can read it, or else None."""
    try:
        return FORGIVING.decode(bytes(text).decode(errors="surrogateescape"))
    except (ValueError, RecursionError):
        return None


def usable_attributes(attributes: Any) -> Any:
    """With an empty list for what JSON cannot hold, which the engine then drops and counts."""
    if _is_sound(attributes):
        return attributes
    if not isinstance(attributes, dict):
        return []
    return dict(pair if _is_sound(pair) else (ascii(pair[0]), []) for pair in attributes.items())


def _is_sound(value: Any) -> bool:
    try:
        return bool(json.dumps(value, ensure_ascii=False, allow_nan=False).encode())
    except (ValueError, RecursionError):
        return False


def read_tick(record: bytes) -> Tick | None:
    try:
        return msgspec.json.decode(record, type=Tick)
    except _UNREADABLE:
        return None


def encode_event(event: object) -> bytes:
    """JSON for a mapping from Python code. Raises BadEvent."""
    try:
        return _encoder.encode(event)
    except (TypeError, ValueError, OverflowError, RecursionError) as error:
        raise BadEvent(f"not JSON: {error}") from None


def read_sound_events(array: bytes) -> list[AnyEvent] | None:
    """The quick way. None unless the array is short and each of its items is as it should be."""
    try:
        return _arrays.decode(array) if len(array) <= MAX_EVENT_BYTES else None
    except _UNREADABLE:
        return None


def items_of(array: bytes) -> list[Raw]:
    """Raises BadEvent."""
    return cast(list[Raw], read_entry(array))


def sole_agent(record: bytes) -> tuple[str | None, bool]:
    """Whose it is, if it claims to hold one agent's events, and whether it is an array.

    They may yet be bad ones.
    """
    try:
        found = _outlines.decode(record)
    except _UNREADABLE:
        return None, False
    if not isinstance(found, list):
        return found.agent, False
    if len(found) == 1:
        return found[0].agent, True
    agents = set(map(_agent_of, found))
    return agents.pop() if len(agents) == 1 else None, True


def named_agent(item: bytes | Raw) -> str | None:
    """The agent that a bad event seems to be from."""
    try:
        return _Sender.of(item).agent
    except _UNREADABLE:
        return None


class _Sender(Struct):
    agent: AgentName

    @classmethod
    def of(cls, item: bytes | Raw) -> "_Sender":
        return msgspec.json.decode(item, type=cls)


class _Heading(_Sender, gc=False):
    type: Literal["turn", "call", "tool", "score", "vote", "outcome", "gate", "memory"]


_agent_of = attrgetter("agent")
_outlines: msgspec.json.Decoder[_Heading | list[_Heading]]
_outlines = msgspec.json.Decoder(_Heading | list[_Heading])


def _plain(value: Any) -> object:
    if hasattr(value, "tolist"):  # NumPy and torch values, which judges often return
        return value.tolist()
    if hasattr(value, "items"):
        return dict(value.items())
    raise TypeError(f"a {type(value).__name__} cannot be a field's value")


_encoder = msgspec.json.Encoder(enc_hook=_plain, decimal_format="number")


def _read_leniently(item: bytes | Raw) -> AnyEvent:
    """The slow path: accept what plainly means a valid event, or else explain."""
    if len(item) > MAX_EVENT_BYTES:
        raise oversized(item)
    try:
        fields = msgspec.json.decode(item)
    except RecursionError:
        raise BadEvent("JSON is nested too deeply") from None
    except _UNREADABLE as error:
        fields = _known_fields(item, f"not valid JSON: {error}")
    if not isinstance(fields, dict):
        raise BadEvent("an event must be a JSON object")
    for name, value in fields.items():
        if name in _IDENTIFIERS and type(value) is int:
            fields[name] = str(value)
        elif name == "value" and type(value) is bool:
            fields[name] = float(value)
        elif type(value) is float and value.is_integer() and name.endswith(("_in", "_out")):
            fields[name] = int(value)
    try:
        return _events.decode(_encoder.encode(fields))
    except (msgspec.ValidationError, RecursionError) as error:
        raise BadEvent(_explain(str(error), fields)) from None


def _known_fields(item: bytes | Raw, problem: str) -> dict[str, Any]:
    """A fault in a field that is ignored must not cost the event."""
    if not isinstance(fields := forgiven(item), dict):
        raise BadEvent(problem) from None
    names = "type", *_FIELDS.get(str(fields.get("type")), ())
    known = {name: fields[name] for name in names if name in fields}
    if "attributes" in known:
        known["attributes"] = usable_attributes(known["attributes"])
    if not _is_sound(known):
        raise BadEvent(problem) from None
    return known


def _explain(message: str, fields: dict[str, Any]) -> str:
    if missing := re.fullmatch(r"Object missing required field `(\w+)`", message):
        return f"{missing[1]}: is required"
    cause, _, path = message.rpartition(" - at `")
    field = re.search(r"\$\.(\w+)", path)
    if not field:
        return message[:MAX_NAME]
    name, value = field[1], repr(fields.get(field[1]))[:60]
    if name == "type":
        return f"type: {value} is not turn, call, tool, score, vote, outcome, gate or memory"
    if name == "ts":
        return f"ts: {value} is neither epoch seconds nor RFC 3339 with a time zone"
    return f"{name}: {cause[0].lower()}{cause[1:MAX_NAME]} (it is {value})"


def oversized(item: Sized) -> BadEvent:
    return BadEvent(f"the event is {len(item)} bytes; the limit is {MAX_EVENT_BYTES}")
