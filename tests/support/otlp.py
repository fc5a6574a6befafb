"""Captured OTLP requests, and small hand-made ones, in both encodings."""

import base64
import gzip
import json
from pathlib import Path

import msgspec
from google.protobuf.json_format import MessageToDict
from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceRequest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

import trimtab
from trimtab.wire.config.loader import load_config
from trimtab.wire.otlp.requests import decode, to_events

CAPTURES = Path(__file__).parent.parent / "otlp" / "captures"
AGENT = "shop-support"
TRACE = "ab" * 16


def capture(framework, run, signal="traces"):
    body = gzip.decompress((CAPTURES / framework / f"{run}.{signal}.pb.gz").read_bytes())
    kind = ExportLogsServiceRequest if signal == "logs" else ExportTraceServiceRequest
    return kind.FromString(body)


def truth(framework):
    return json.loads((CAPTURES / framework / "truth.json").read_text())


def as_protobuf(request):
    return request.SerializeToString()


def as_json(request):
    def hex_ids(fields):
        ids = {"traceId", "spanId", "parentSpanId"} & set(fields)
        return fields | {name: base64.b64decode(fields[name]).hex() for name in ids}

    text = json.dumps(MessageToDict(request, use_integers_for_enums=True))
    return json.dumps(json.loads(text, object_hook=hex_ids)).encode()


def one_span_each(request):
    for group in request.resource_spans:
        for scoped in group.scope_spans:
            for span in scoped.spans:
                alone = {"scope": scoped.scope, "spans": [span]}
                yield ExportTraceServiceRequest(
                    resource_spans=[{"resource": group.resource, "scope_spans": [alone]}]
                )


def pairs(attributes):
    kinds = {str: "string_value", int: "int_value", float: "double_value", bool: "bool_value"}
    return [{"key": key, "value": {kinds[type(each)]: each}} for key, each in attributes.items()]


def span(number, attributes, *, parent=None, trace=TRACE, end=1_700_000_000, length=2, **fields):
    return {
        "trace_id": bytes.fromhex(trace),
        "span_id": number.to_bytes(8),
        "parent_span_id": parent.to_bytes(8) if parent else b"",
        "start_time_unix_nano": int((end - length) * 1e9),
        "end_time_unix_nano": int(end * 1e9),
        "attributes": pairs(attributes),
        **fields,
    }


def spans(*items, resource=None):
    resource = {"attributes": pairs({"service.name": AGENT} if resource is None else resource)}
    return ExportTraceServiceRequest(
        resource_spans=[{"resource": resource, "scope_spans": [{"spans": items}]}]
    )


def exported(request, encode=as_protobuf, signal="traces", **otlp):
    items = decode(encode(request), signal, is_json=encode is as_json)
    return to_events(items, load_config({"otlp": otlp}).otlp)


def report_of(*requests, **otlp):
    """The agent's report once these requests have come, one by one."""
    engine = trimtab.Engine()
    for request in requests:
        export = exported(request, **otlp)
        assert export.rejected == []
        for event in [*export.events, *export.passed]:
            engine.feed(msgspec.json.decode(msgspec.json.encode(event)))
    [report] = engine.reports()
    assert report.counts.rejects == 0
    return report
