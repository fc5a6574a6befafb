"""OTLP's binary encoding.

Requests are walked here, field by field. The generated classes build a whole message before it can
be counted, at up to 100 times its size, and refuse all of it for one bad byte in a prompt.
"""

from base64 import b64encode
from collections.abc import Iterator
from itertools import islice
from struct import unpack_from
from typing import Any, TypeAlias

from opentelemetry.proto.collector.trace.v1 import trace_service_pb2 as traces

from trimtab.wire.otlp.telemetry import (
    DEEPEST_VALUE,
    EVENTS_READ,
    MAX_ITEMS,
    STATUS_ERROR,
    STRUCTURED,
    UNREAD,
    Attributes,
    BadRequest,
    Log,
    Signal,
    Span,
    TooMany,
)

# An attribute is four fields, so this is a Collector's batch of 8,192 spans with 128 in each.
MAX_FIELDS = 5_000_000

_Part: TypeAlias = tuple[int, int]  # where some bytes start and end in the body
_NOTHING = 0, 0
_VARINT, _FIXED64, _SIZED, _FIXED32 = 0, 1, 2, 5


def _tag(number: int, kind: int = _SIZED) -> int:
    return number << 3 | kind


# The field numbers of opentelemetry-proto. Requests of spans and of logs are laid out alike.
_GROUP, _RESOURCE, _ITEM, _FIRST = _tag(1), _tag(1), _tag(2), _tag(1)
_SCOPED = _tag(2), _tag(1000)  # the second from before version 0.15
_KEY, _VALUE = _tag(1), _tag(2)
_STRING, _ARRAY, _MAP, _BYTES = _tag(1), _tag(5), _tag(6), _tag(7)
_BOOL, _INT, _DOUBLE = _tag(2, _VARINT), _tag(3, _VARINT), _tag(4, _FIXED64)
_SPAN_IDS = {"trace": _tag(1), "span": _tag(2), "parent": _tag(4)}
_SPAN_TIMES = {"start": _tag(7, _FIXED64), "end": _tag(8, _FIXED64)}
_SPAN_NAME, _SPAN_ATTRIBUTE, _SPAN_EVENT, _SPAN_STATUS = _tag(5), _tag(9), _tag(11), _tag(15)
_EVENT_NAME, _EVENT_ATTRIBUTE = _tag(2), _tag(3)
_STATUS_MESSAGE, _STATUS_CODE = _tag(2), _tag(3, _VARINT)
_LOG_IDS = {"trace": _tag(9), "span": _tag(10)}
_LOG_TIMES = {"time": _tag(1, _FIXED64), "observed": _tag(11, _FIXED64)}
_LOG_ATTRIBUTE, _LOG_NAME = _tag(6), _tag(12)


class _Malformed(Exception):
    pass


def decode(body: bytes, signal: Signal) -> Iterator[Span | Log]:
    """Raises BadRequest."""
    try:
        yield from _Request(body).items(signal)
    except (_Malformed, IndexError):
        raise BadRequest(f"not OTLP {signal} in protobuf") from None


def reply(rejected: int, message: str) -> bytes:
    """An export's response, which is laid out alike for spans and logs."""
    partial = traces.ExportTracePartialSuccess(rejected_spans=rejected, error_message=message)
    response = traces.ExportTraceServiceResponse(partial_success=partial if message else None)
    return response.SerializeToString()


def status(code: int, message: str) -> bytes:
    """A google.rpc.Status. It has this message's two fields, which saves a dependency."""
    alike = traces.ExportTracePartialSuccess(rejected_spans=code, error_message=message)
    return alike.SerializeToString()


class _Request:
    def __init__(self, body: bytes) -> None:
        self._body = body
        self._fields_left = MAX_FIELDS

    def items(self, signal: Signal) -> Iterator[Span | Log]:
        found = list(islice(self._find_items(), MAX_ITEMS + 1))
        if len(found) > MAX_ITEMS:
            raise TooMany()
        for item, resource, scope in found:
            if signal == "logs":
                yield self._log(item, resource)
            else:
                yield self._span(item, resource, scope)

    def _find_items(self) -> Iterator[tuple[_Part, Attributes, str]]:
        for group in self._each((0, len(self._body)), _GROUP):
            resource = self._attributes(self._last(group, _RESOURCE), _FIRST)
            for scoped in self._each(group, *_SCOPED):
                scope = self._text(self._last(self._last(scoped, _FIRST), _FIRST))
                yield from ((item, resource, scope) for item in self._each(scoped, _ITEM))

    def _span(self, span: _Part, resource: Attributes, scope: str) -> Span:
        parts, attributes, events = {}, {}, []
        for tag, part in self._fields(span):
            if tag == _SPAN_ATTRIBUTE:
                key, attributes[key] = self._pair(part)
            elif tag != _SPAN_EVENT:
                parts[tag] = part
            elif (name := self._text(self._last(part, _EVENT_NAME))) in EVENTS_READ:
                events.append((name, self._attributes(part, _EVENT_ATTRIBUTE)))
        if not parts.keys().isdisjoint(_LOG_TIMES.values()):
            raise _Malformed
        state = dict(self._fields(parts.get(_SPAN_STATUS, _NOTHING)))
        return Span(
            name=self._text(parts.get(_SPAN_NAME, _NOTHING)),
            scope=scope,
            failed=_STATUS_CODE in state and self._body[state[_STATUS_CODE][0]] == STATUS_ERROR,
            message=self._text(state.get(_STATUS_MESSAGE, _NOTHING)),
            events=events,
            attributes=attributes,
            resource=resource,
            **self._ids_and_times(parts, _SPAN_IDS, _SPAN_TIMES),
        )

    def _log(self, record: _Part, resource: Attributes) -> Log:
        parts = dict(self._fields(record))
        if not parts.keys().isdisjoint(_SPAN_TIMES.values()):
            raise _Malformed
        return Log(
            name=self._text(parts.get(_LOG_NAME, _NOTHING)),
            attributes=self._attributes(record, _LOG_ATTRIBUTE),
            resource=resource,
            **self._ids_and_times(parts, _LOG_IDS, _LOG_TIMES),
        )

    def _ids_and_times(
        self, parts: dict[int, _Part], ids: dict[str, int], times: dict[str, int]
    ) -> dict[str, Any]:
        def written(tag: int) -> bytes:
            start, end = parts.get(tag, _NOTHING)
            return self._body[start:end]

        return {name: written(tag).hex() for name, tag in ids.items()} | {
            name: int.from_bytes(written(tag), "little") for name, tag in times.items()
        }

    def _attributes(self, message: _Part, tag: int) -> dict[str, Any]:
        return dict(map(self._pair, self._each(message, tag)))

    def _pair(self, pair: _Part, depth: int = 0) -> tuple[str, Any]:
        if plain := self._plain_pair(pair):
            return plain
        parts = dict(self._fields(pair))
        key = self._text(parts.get(_KEY, _NOTHING))
        return key, self._value(parts.get(_VALUE, _NOTHING), depth or int(key in STRUCTURED))

    def _plain_pair(self, pair: _Part) -> tuple[str, str] | None:
        """Nearly every attribute is a short key and then a string. This spares it two walks."""
        body, (at, end) = self._body, pair
        if end - at < 2 or body[at] != _KEY or body[at + 1] >= 128:
            return None
        key, at = slice(at + 2, at + 2 + body[at + 1]), at + 2 + body[at + 1]
        for tag in _VALUE, _STRING:
            if end - at < 2 or body[at] != tag:
                return None
            size, at = (body[at + 1], at + 2) if body[at + 1] < 128 else self._varint(at + 1)
            if at + size != end:
                return None
        self._fields_left -= 3
        return body[key].decode("utf-8", "replace"), body[at:end].decode("utf-8", "replace")

    def _value(self, message: _Part, depth: int) -> Any:
        """At depth 0, an array or a map is left unread."""
        value: Any = None
        for tag, part in self._fields(message):
            if tag == _STRING:
                value = self._text(part)
            elif tag == _INT:
                value = (self._varint(part[0])[0] + 2**63) % 2**64 - 2**63
            elif tag == _BOOL:
                value = self._body[part[0]] != 0
            elif tag == _DOUBLE:
                [value] = unpack_from("<d", self._body, part[0])
            elif tag == _BYTES:  # as JSON has it, so that the hashes agree
                value = b64encode(self._body[slice(*part)]).decode()
            elif tag in (_ARRAY, _MAP) and not 0 < depth < DEEPEST_VALUE:
                value = UNREAD
            elif tag == _ARRAY:
                value = [self._value(each, depth + 1) for each in self._each(part, _FIRST)]
            elif tag == _MAP:
                value = dict(self._pair(each, depth + 1) for each in self._each(part, _FIRST))
        return value

    def _text(self, part: _Part) -> str:
        return self._body[part[0] : part[1]].decode(errors="replace")

    def _each(self, message: _Part, *tags: int) -> Iterator[_Part]:
        return (part for tag, part in self._fields(message) if tag in tags)

    def _last(self, message: _Part, tag: int) -> _Part:
        return dict(self._fields(message)).get(tag, _NOTHING)

    def _fields(self, message: _Part) -> Iterator[tuple[int, _Part]]:
        """Each field's tag, and where its value lies. Most tags and sizes are of one byte."""
        body, (at, end), count = self._body, message, 0
        while at < end:
            tag, start = (body[at], at + 1) if body[at] < 128 else self._varint(at)
            if (kind := tag & 7) == _SIZED:
                size, start = (body[start], start + 1) if body[start] < 128 else self._varint(start)
                at = start + size
            elif kind == _VARINT:
                at = self._varint(start)[1]
            elif kind in (_FIXED64, _FIXED32):
                at = start + (8 if kind == _FIXED64 else 4)
            else:
                raise _Malformed
            if at > end or not tag >> 3:  # fields are numbered from 1
                raise _Malformed
            if (count := count + 1) > MAX_ITEMS + 2:  # the two are a scope and its schema
                raise TooMany()
            yield tag, (start, at)
        self._fields_left -= count
        if self._fields_left < 0:
            raise TooMany()

    def _varint(self, at: int) -> tuple[int, int]:
        """The number, and where it ends."""
        number = 0
        for place, byte in enumerate(self._body[at : at + 10]):
            number |= (byte & 127) << 7 * place
            if byte < 128:
                return number, at + place + 1
        raise _Malformed
