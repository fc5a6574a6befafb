"""OTLP's JSON encoding: hex ids, 64-bit numbers as strings or numbers, defaults left out."""

import re
from base64 import b64decode
from collections.abc import Iterator
from typing import Annotated, Any

import msgspec
from msgspec import Meta, Raw, Struct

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

# Parsing takes some 60 bytes for each comma between values. OTLP has one in about 30 bytes.
_DENSEST = 12  # bytes for each such comma
_CHUNK = 1 << 20  # bytes that are searched for commas at a time
_BACKSLASH = b"\xff\xff"  # stands in for an escaped one; valid UTF-8 never holds it
_HALF_A_PAIR = re.compile(
    rb"\\u[dD](?:[89abAB]\w\w(?!\\u[dD][c-fC-F])|(?<!\\u[dD][89abAB]..\\u[dD])[c-fC-F]\w\w)"
)
_NOT_FINITE = re.compile(rb'("doubleValue": ?)(NaN|-?Infinity)')
_CONTROLS_AS_SPACES = bytes.maketrans(bytes(range(32)), b" " * 32)
_BASE64_ID = re.compile(r"[\w+/-]{22}==|[\w+/-]{11}=", re.ASCII)
_UNREADABLE = (ValueError, RecursionError)

_Time = Annotated[int, Meta(ge=0, le=2**63 - 1)]


class _Message(Struct, rename="camel", gc=False):
    """`null` stands for the default, so every field takes it."""


class _Pair(_Message):
    key: str | None = None
    value: Raw = Raw(b"null")


class _Array(_Message):
    values: list[Raw] | None = None


class _Map(_Message):
    values: list[_Pair] | None = None


class _Value(_Message):
    string_value: str | None = None
    int_value: int | None = None
    double_value: float | None = None
    bool_value: bool | None = None
    bytes_value: str | None = None
    array_value: _Array | None = None
    kvlist_value: _Map | None = None


class _Named(_Message):
    name: str | None = None


class _Described(_Named):
    attributes: list[_Pair] | None = None


class _Status(_Message):
    code: int | str | None = None
    message: str | None = None


class _Item(_Described):
    """A span or a log record."""

    trace_id: str | None = None
    span_id: str | None = None
    parent_span_id: str | None = None
    start_time_unix_nano: _Time | None = None
    end_time_unix_nano: _Time | None = None
    status: _Status | None = None
    events: list[_Described] | None = None
    event_name: str | None = None
    time_unix_nano: _Time | None = None
    observed_time_unix_nano: _Time | None = None


class _Scoped(_Message):
    scope: _Named | None = None
    instrumentation_library: _Named | None = None
    spans: list[Raw] | None = None
    log_records: list[Raw] | None = None


class _Group(_Message):
    """`instrumentation_library` is the older word for a scope."""

    resource: _Described | None = None
    scope_spans: list[_Scoped] | None = None
    scope_logs: list[_Scoped] | None = None
    instrumentation_library_spans: list[_Scoped] | None = None
    instrumentation_library_logs: list[_Scoped] | None = None


class _Request(_Message):
    resource_spans: list[_Group] | None = None
    resource_logs: list[_Group] | None = None
    batches: list[_Group] | None = None  # Tempo's word for the spans


_requests = msgspec.json.Decoder(_Request, strict=False)
_items = msgspec.json.Decoder(_Item, strict=False)
_values: msgspec.json.Decoder[_Value | None] = msgspec.json.Decoder(_Value | None, strict=False)


def decode(body: bytes) -> Iterator[Span | Log | BadRequest]:
    """Raises BadRequest. An item that is malformed by itself gives one in its place."""
    try:
        request = _requests.decode(_prepared(body))
    except (msgspec.DecodeError, RecursionError) as error:
        raise BadRequest(f"not OTLP in JSON: {error!s:.200}") from None
    batches = list(_batches(request))
    if sum(len(items) for items, _, _ in batches) > MAX_ITEMS:
        raise TooMany()
    for items, resource, scope in batches:
        yield from (_item(raw, resource, scope) for raw in items)


def reply(rejected: int, message: str, signal: Signal) -> bytes:
    counted = "rejectedLogRecords" if signal == "logs" else "rejectedSpans"
    partial = {counted: str(rejected), "errorMessage": message}
    return msgspec.json.encode({"partialSuccess": partial} if message else {})


def status(code: int, message: str) -> bytes:
    return msgspec.json.encode({"code": code, "message": message})


def _prepared(body: bytes) -> bytes:
    """Refuses a flood of values, and mends what would fail the whole body from inside one value.

    That is half an emoji, a stray byte or control character, or the NaN that Python writes.
    """
    if not body.isascii():
        body = body.decode("utf-8-sig", errors="replace").encode()
    body = body.replace(b"\\\\", _BACKSLASH)
    most = 2 * MAX_ITEMS + len(body) // _DENSEST
    if body.count(b",") > most and _has_more_commas_outside_text(body, most):
        raise TooMany()
    body = _NOT_FINITE.sub(rb'\1"\2"', _HALF_A_PAIR.sub(b"?", body))
    return body.replace(_BACKSLASH, b"\\\\").translate(_CONTROLS_AS_SPACES)


def _has_more_commas_outside_text(body: bytes, most: int) -> bool:
    body, in_text = body.replace(b'\\"', b""), 0
    for start in range(0, len(body), _CHUNK):
        pieces = body[start : start + _CHUNK].split(b'"')
        most -= b"".join(pieces[in_text::2]).count(b",")
        if most < 0:
            return True
        in_text = (in_text + len(pieces) - 1) % 2
    return False


def _batches(request: _Request) -> Iterator[tuple[list[Raw], Attributes, str | None]]:
    """Items, with their resource and their scope's name. Log records have None for that."""
    groups = (request.resource_spans or request.batches or []) + (request.resource_logs or [])
    for group in groups:
        resource = _attributes(group.resource.attributes if group.resource else None)
        for scoped in group.scope_spans or group.instrumentation_library_spans or ():
            scope = scoped.scope or scoped.instrumentation_library or _Named()
            if scoped.spans:
                yield scoped.spans, resource, scope.name or ""
        for scoped in group.scope_logs or group.instrumentation_library_logs or ():
            if scoped.log_records:
                yield scoped.log_records, resource, None


def _item(raw: Raw, resource: Attributes, scope: str | None) -> Span | Log | BadRequest:
    try:
        item = _items.decode(raw)
    except _UNREADABLE as error:
        return BadRequest(f"{error!s:.200}")
    return _log(item, resource) if scope is None else _span(item, resource, scope)


def _span(item: _Item, resource: Attributes, scope: str) -> Span:
    state = item.status or _Status()
    events = (each for each in item.events or () if each.name in EVENTS_READ)
    return Span(
        name=item.name or "",
        trace=_id(item.trace_id),
        span=_id(item.span_id),
        parent=_id(item.parent_span_id),
        scope=scope,
        start=item.start_time_unix_nano or 0,
        end=item.end_time_unix_nano or 0,
        failed=state.code in (STATUS_ERROR, str(STATUS_ERROR), "STATUS_CODE_ERROR"),
        message=state.message or "",
        events=[(each.name or "", _attributes(each.attributes)) for each in events],
        attributes=_attributes(item.attributes),
        resource=resource,
    )


def _log(item: _Item, resource: Attributes) -> Log:
    return Log(
        name=item.event_name or "",
        trace=_id(item.trace_id),
        span=_id(item.span_id),
        time=item.time_unix_nano or 0,
        observed=item.observed_time_unix_nano or 0,
        attributes=_attributes(item.attributes),
        resource=resource,
    )


def _id(text: str | None) -> str:
    """Tempo, and protobuf's own JSON, write ids in base64."""
    if text and _BASE64_ID.fullmatch(text):
        return b64decode(text, altchars=b"-_").hex()
    return (text or "").lower()


def _attributes(pairs: list[_Pair] | None, depth: int = 0) -> dict[str, Any]:
    return {
        pair.key or "": _value(pair.value, depth or int(pair.key in STRUCTURED))
        for pair in pairs or ()
    }


def _value(raw: Raw, depth: int) -> Any:
    """At depth 0, an array or a map is left unread. So is a malformed value, at any depth."""
    try:
        value = _values.decode(raw) or _Value()
    except _UNREADABLE:
        return UNREAD
    if value.string_value is not None:
        return value.string_value
    if (value.array_value or value.kvlist_value) and not 0 < depth < DEEPEST_VALUE:
        return UNREAD
    if value.array_value:
        return [_value(each, depth + 1) for each in value.array_value.values or ()]
    if value.kvlist_value:
        return _attributes(value.kvlist_value.values, depth + 1)
    return next((each for each in msgspec.structs.astuple(value) if each is not None), None)
