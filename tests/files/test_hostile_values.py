"""Every awkward value in every place: a reader may reject or refuse, and must not crash."""

import contextlib
import csv
import io
import json

import msgspec
import pytest

from tests.support.otlp import as_json, capture, pairs, span, spans
from trimtab.offline.files import FileError, History, Layout
from trimtab.offline.files.reader import read_lines
from trimtab.offline.trace import TracePicker
from trimtab.processors.engine.partition import Partition
from trimtab.wire.config.loader import Config
from trimtab.wire.export import Logged
from trimtab.wire.otlp import protobuf
from trimtab.wire.otlp.requests import decode, to_events
from trimtab.wire.otlp.telemetry import BadRequest

TEXTS = [
    *("", "-", "\x00", "\ud800", "\udce9", "²", "٣", "x" * 300, "9" * 5000, "[" * 2000, "1e999"),
    *("NaN", "%", "1,2.3", "1-1", "0001-01-01T00:00:00+23:59", "9999-12-31T23:59:59-23:59"),
    *("1 Jan 2026 10:00 GMT+99", "1 Jan 2026 1e999:00", "00.00.00", "1h 2026 inf", "20261999"),
]
RAW = [
    *("null", "true", "-1", "1e308", "1e999", "NaN", "9" * 30, "9" * 5000, "[]", "{}", '[{},"x"]'),
    "[" * 900 + "]" * 900,
    *map(json.dumps, TEXTS),
]
COMMON = {"agent": "a", "ts": 1.7e9, "trace": "t", "id": "i"}
EVENTS = [
    {"type": "score", "value": 4, "scale": [1, 5], "judge": "j", "confidence": 0.5} | COMMON,
    {
        "type": "turn",
        "agent": "a",
        "trace": "t",
        "slots": {"s": {"x": 1}},
        "index": 1,
        "latency": 1,
    },
    {"type": "outcome", "agent": "a", "trace": "t", "success": True, "round": "r", "answer": 1},
]
HOLE = "__hole__"


def with_each_hole(value):
    yield HOLE
    if isinstance(value, dict):
        for key, inner in value.items():
            yield from (value | {key: holed} for holed in with_each_hole(inner))
    elif isinstance(value, list):
        for at, inner in enumerate(value):
            yield from ([*value[:at], holed, *value[at + 1 :]] for holed in with_each_hole(inner))


def spoilt(value, **style):
    for holed in with_each_hole(value):
        text = json.dumps(holed, **style)
        yield from (text.replace(f'"{HOLE}"', raw) for raw in RAW)


def read(text, **layout):
    history = History()
    with contextlib.suppress(FileError):
        read_lines(io.StringIO(text), "file", Layout(**layout), history)
    history.note_lookalikes()
    msgspec.json.encode([history.rejects, history.notes, history.in_time_order()])
    return history


@pytest.mark.parametrize("event", EVENTS, ids=lambda event: event["type"])
def test_json_files(event):
    for text in spoilt(event):
        assert read(f"{json.dumps(EVENTS[0])}\n{text}\n").rows[0].line == 1
    for text in spoilt(event, indent=1):
        read(text)
        read(text, columns={"case": "agent+ts"}, dates="excel")


@pytest.mark.parametrize("event", EVENTS, ids=lambda event: event["type"])
def test_tables(event):
    cells = {name: v if isinstance(v, str) else json.dumps(v) for name, v in event.items()}
    for name in cells:
        for text in TEXTS:
            table = io.StringIO()
            csv.writer(table).writerows([cells, cells.values(), (cells | {name: text}).values()])
            assert read(table.getvalue(), dates="day-first").rows[0].line == 2
            read(table.getvalue().replace(name, text, 1))


def test_exports():
    header = {"type": "export", "format": 1, "partitions": 2}
    record = {"type": "record", "partition": 0, "offset": 0, "arrival": 1.7e9, "text": "{}"}
    for text in spoilt(record):
        assert not read(f"{json.dumps(header)}\n{text}").rows
    for text in spoilt(header):
        assert not read(f"{text}\n{json.dumps(record)}").rows


@pytest.mark.parametrize("event", EVENTS, ids=lambda event: event["type"])
def test_records_of_the_log(event):
    partition, collector = Partition(Config()), TracePicker("t")
    for offset, text in enumerate(spoilt([event])):
        partition.apply(text.encode(), 1.7e9, offset)
        collector.add(Logged.of(0, offset, 1.7e9, text.encode()))
    reasons = [getattr(output, "reason", "") for output in partition.outputs]
    assert [reason for reason in reasons if reason.startswith("internal")] == []
    assert msgspec.json.encode([partition.outputs, collector.timeline()])


def convert(body, signal="traces", *, is_json):
    with contextlib.suppress(BadRequest):
        export = to_events(decode(body, signal, is_json=is_json), Config().otlp)
        reasons = [reason for _, reason in export.rejected] + export.warnings
        assert protobuf.reply(1, "; ".join(["", *reasons, ""]))
        assert msgspec.json.encode(export)


FAILED = {"status": {"code": 2, "message": "m"}}
FAILED["events"] = [{"name": "exception", "attributes": pairs({"exception.type": "E"})}]
CALL = {"gen_ai.operation.name": "chat", "gen_ai.usage.input_tokens": 1, "gen_ai.response.id": "r"}
TOOL = {"openinference.span.kind": "TOOL", "input.value": "{}", "output.value": "", "metadata": ""}


def test_otlp_in_json():
    logs = capture("pydantic-evals", "01_happy", "logs")
    del logs.resource_logs[0].resource.attributes[:4]
    del (records := logs.resource_logs[0].scope_logs[0].log_records)[1:]
    del records[0].attributes[:5]
    for request in spans(span(1, CALL, **FAILED)), spans(span(1, TOOL)), logs:
        for text in spoilt(json.loads(as_json(request))):
            convert(text.encode(), is_json=True)


def test_otlp_attributes_that_hold_json():
    content = {"type": "tool_call", "args": 1, "lc_agent_name": "m", "input_str": ""}
    content["data"] = {"tool_call_id": "c", "content": "", "status": "error"}
    for text in spoilt(content):
        attributes = TOOL | dict.fromkeys(["input.value", "output.value", "metadata"], text)
        convert(spans(span(1, attributes)).SerializeToString(), is_json=False)


def test_otlp_in_protobuf():
    body = spans(span(1, CALL, **FAILED), span(2, TOOL, parent=1)).SerializeToString()
    for at in range(len(body)):
        for byte in (b"", b"\x00", b"\x7f", b"\xff"):
            convert(body[:at] + byte + body[at + 1 :], is_json=False)
        convert(body[:at], "logs", is_json=False)
