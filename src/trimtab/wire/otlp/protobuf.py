"""OTLP's binary encoding."""

from base64 import b64encode
from collections.abc import Iterable, Iterator
from typing import Any

from google.protobuf.message import DecodeError
from opentelemetry.proto.collector.logs.v1 import logs_service_pb2 as logs
from opentelemetry.proto.collector.trace.v1 import trace_service_pb2 as traces
from opentelemetry.proto.common.v1.common_pb2 import AnyValue, KeyValue

from trimtab.wire.otlp.telemetry import STATUS_ERROR, BadRequest, Log, Signal, Span


def decode(body: bytes, signal: Signal) -> Iterator[Span | Log]:
    try:
        if signal == "logs":
            return _logs(logs.ExportLogsServiceRequest.FromString(body))
        return _spans(traces.ExportTraceServiceRequest.FromString(body))
    except (DecodeError, UnicodeError):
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


def _spans(request: traces.ExportTraceServiceRequest) -> Iterator[Span]:
    for group in request.resource_spans:
        resource = _attributes(group.resource.attributes)
        for scoped in group.scope_spans:
            for span in scoped.spans:
                yield Span(
                    name=span.name,
                    trace=span.trace_id.hex(),
                    span=span.span_id.hex(),
                    parent=span.parent_span_id.hex(),
                    scope=scoped.scope.name,
                    start=span.start_time_unix_nano,
                    end=span.end_time_unix_nano,
                    failed=span.status.code == STATUS_ERROR,
                    message=span.status.message,
                    events=[(event.name, _attributes(event.attributes)) for event in span.events],
                    attributes=_attributes(span.attributes),
                    resource=resource,
                )


def _logs(request: logs.ExportLogsServiceRequest) -> Iterator[Log]:
    for group in request.resource_logs:
        resource = _attributes(group.resource.attributes)
        for scoped in group.scope_logs:
            for record in scoped.log_records:
                yield Log(
                    name=record.event_name,
                    trace=record.trace_id.hex(),
                    span=record.span_id.hex(),
                    time=record.time_unix_nano,
                    observed=record.observed_time_unix_nano,
                    attributes=_attributes(record.attributes),
                    resource=resource,
                )


def _attributes(pairs: Iterable[KeyValue]) -> dict[str, Any]:
    return {pair.key: _value(pair.value) for pair in pairs}


def _value(value: AnyValue) -> Any:
    kind = value.WhichOneof("value")
    if kind == "array_value":
        return [_value(item) for item in value.array_value.values]
    if kind == "kvlist_value":
        return _attributes(value.kvlist_value.values)
    if kind == "bytes_value":
        return b64encode(value.bytes_value).decode()  # as JSON has it, so that the hashes agree
    return kind and getattr(value, kind)
