"""OTLP's JSON encoding: hex ids, 64-bit numbers as strings or numbers, defaults left out."""

from collections.abc import Iterator
from typing import Annotated, Any

import msgspec
from msgspec import Meta, Raw, Struct

from trimtab.wire.otlp.telemetry import STATUS_ERROR, Attributes, BadRequest, Log, Signal, Span

_Time = Annotated[int, Meta(ge=0, le=2**63 - 1)]


class _Message(Struct, rename="camel"):
    """`null` stands for the default, so every field takes it."""


class _Array(_Message):
    values: "list[_Value] | None" = None


class _Map(_Message):
    values: "list[_Pair] | None" = None


class _Value(_Message):
    string_value: str | None = None
    int_value: int | None = None
    double_value: float | None = None
    bool_value: bool | None = None
    bytes_value: str | None = None
    array_value: _Array | None = None
    kvlist_value: _Map | None = None

    def plain(self) -> Any:
        if self.array_value:
            return [item.plain() for item in self.array_value.values or ()]
        if self.kvlist_value:
            return _attributes(self.kvlist_value.values)
        return next((each for each in msgspec.structs.astuple(self) if each is not None), None)


class _Pair(_Message):
    key: str = ""
    value: _Value | None = None


class _Named(_Message):
    name: str | None = None
    attributes: list[_Pair] | None = None


class _Status(_Message):
    code: int | str | None = None
    message: str | None = None


class _Item(_Named):
    """A span or a log record."""

    trace_id: str | None = None
    span_id: str | None = None
    parent_span_id: str | None = None
    start_time_unix_nano: _Time | None = None
    end_time_unix_nano: _Time | None = None
    status: _Status | None = None
    events: list[_Named] | None = None
    event_name: str | None = None
    time_unix_nano: _Time | None = None
    observed_time_unix_nano: _Time | None = None


class _Scoped(_Message):
    scope: _Named | None = None
    spans: list[Raw] | None = None
    log_records: list[Raw] | None = None


class _Group(_Message):
    resource: _Named | None = None
    scope_spans: list[_Scoped] | None = None
    scope_logs: list[_Scoped] | None = None


class _Request(_Message):
    resource_spans: list[_Group] | None = None
    resource_logs: list[_Group] | None = None


_requests = msgspec.json.Decoder(_Request, strict=False)
_items = msgspec.json.Decoder(_Item, strict=False)


def decode(body: bytes) -> Iterator[Span | Log | BadRequest]:
    """Raises BadRequest. An item that is malformed by itself gives one in its place."""
    try:
        request = _requests.decode(body)
        groups = [*(request.resource_spans or ()), *(request.resource_logs or ())]
        resources = [_attributes(group.resource and group.resource.attributes) for group in groups]
    except (ValueError, RecursionError) as error:
        raise BadRequest(f"not OTLP in JSON: {error!s:.200}") from None
    for group, resource in zip(groups, resources, strict=True):
        for scoped in group.scope_spans or ():
            scope = (scoped.scope and scoped.scope.name) or ""
            yield from (_item(raw, resource, scope) for raw in scoped.spans or ())
        for scoped in group.scope_logs or ():
            yield from (_item(raw, resource, None) for raw in scoped.log_records or ())


def reply(rejected: int, message: str, signal: Signal) -> bytes:
    counted = "rejectedLogRecords" if signal == "logs" else "rejectedSpans"
    partial = {counted: str(rejected), "errorMessage": message}
    return msgspec.json.encode({"partialSuccess": partial} if message else {})


def status(code: int, message: str) -> bytes:
    return msgspec.json.encode({"code": code, "message": message})


def _item(raw: Raw, resource: Attributes, scope: str | None) -> Span | Log | BadRequest:
    try:
        item = _items.decode(raw)
        return _log(item, resource) if scope is None else _span(item, resource, scope)
    except (ValueError, RecursionError) as error:
        return BadRequest(f"{error!s:.200}")


def _span(item: _Item, resource: Attributes, scope: str) -> Span:
    state = item.status or _Status()
    return Span(
        name=item.name or "",
        trace=_id(item.trace_id),
        span=_id(item.span_id),
        parent=_id(item.parent_span_id),
        scope=scope,
        start=item.start_time_unix_nano or 0,
        end=item.end_time_unix_nano or 0,
        failed=state.code in (STATUS_ERROR, "STATUS_CODE_ERROR"),
        message=state.message or "",
        events=[(each.name or "", _attributes(each.attributes)) for each in item.events or ()],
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
    return (text or "").lower()


def _attributes(pairs: Any) -> dict[str, Any]:
    return {pair.key: pair.value and pair.value.plain() for pair in pairs or ()}
