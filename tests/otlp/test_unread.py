"""What is not read cannot spoil what is, nor take much memory."""

import base64
import json
import tracemalloc

import pytest

from tests.support.otlp import TRACE, as_json, as_protobuf, exported, span, spans
from trimtab.wire.config.otlp import Otlp
from trimtab.wire.otlp.requests import decode, to_events
from trimtab.wire.otlp.telemetry import MAX_ITEMS, TooMany

CALL = {"gen_ai.operation.name": "chat", "gen_ai.usage.input_tokens": 100}
REQUEST = spans(span(1, CALL), span(2, CALL | {"prompt": "HOLE"}), span(3, CALL))


def events_of(body, *, is_json=True):
    export = to_events(decode(body, "traces", is_json=is_json), Otlp())
    assert export.rejected == []
    return export.events


@pytest.mark.parametrize(
    "value",
    [
        rb'{"stringValue": "thanks \ud83d"}',
        rb'{"stringValue": "\uDE00 \ud83d\ud83d\ude00\ude00 \\\ud83d \\ud83d\ude00"}',
        b'{"stringValue": "caf\xe9 \xf0\x9f"}',
        b'{"stringValue": "a\tb\nc\x00"}',
        b'{"doubleValue": NaN}',
        b'{"doubleValue": "-Infinity"}',
        b'{"doubleValue": 1e999}',
        b'{"intValue": "1.5"}',
        b'{"stringValue": 7}',
        b'"bare"',
        b'{"arrayValue": {"values": [' * 100 + b"]}}" * 100,
        b'{"stringValue": "%b"}' % (rb"1,\"," * 300_000),
    ],
    ids=range(12),
)
def test_an_odd_value_in_json_spoils_nothing(value):
    body = as_json(REQUEST).replace(b'{"stringValue": "HOLE"}', value)
    assert events_of(body) == exported(REQUEST).events


def test_half_an_emoji_in_protobuf_spoils_nothing():
    body = as_protobuf(REQUEST).replace(b"HOLE", b"a\xed\xa0\xbd")
    assert events_of(body, is_json=False) == exported(REQUEST).events


def test_whole_emoji_and_backslashes_are_kept():
    name = "\N{GRINNING FACE} \\ud83d \\"
    [call] = events_of(as_json(spans(span(1, CALL | {"gen_ai.request.model": name}))))
    assert call.model == name


def test_structured_arguments_hash_as_their_json_does():
    tool = {"gen_ai.operation.name": "execute_tool"}
    numbers = [{"int_value": -1}, {"double_value": 0.5}, {"bool_value": True}]
    value = {
        "kvlist_value": {"values": [{"key": "a", "value": {"array_value": {"values": numbers}}}]}
    }
    structured = span(1, tool)
    structured["attributes"].append({"key": "gen_ai.tool.call.arguments", "value": value})
    request = spans(structured, span(2, tool | {"input.value": '{"a": [-1, 0.5, true]}'}))
    [hashed] = {e.args for form in (as_json, as_protobuf) for e in exported(request, form).events}
    assert hashed


def test_tempos_names_and_ids_are_read():
    text = as_json(REQUEST).decode().replace(TRACE, base64.b64encode(bytes.fromhex(TRACE)).decode())
    text = text.replace("resourceSpans", "batches")
    text = text.replace("scopeSpans", "instrumentationLibrarySpans")
    assert events_of(text.encode()) == exported(REQUEST).events


def sized(number, content):
    size, head = len(content), bytes([number << 3 | 2])
    while size > 127:
        head, size = head + bytes([size & 127 | 128]), size >> 7
    return head + bytes([size]) + content


def in_json(*keys):
    document = "FLOOD"
    for key in reversed(keys):
        document = {key: [document]}
    return json.dumps(document).encode().replace(b'"FLOOD"', b"{}," * 2_000_000 + b"{}")


FLOODS = {
    "spans": lambda: sized(1, sized(2, b"\x12\x00" * 3_000_000)),
    "fields of one span": lambda: sized(1, sized(2, sized(2, b"\x6a\x00" * 3_000_000))),
    "spans in JSON": lambda: in_json("resourceSpans", "scopeSpans", "spans"),
    "events in JSON": lambda: in_json("resourceSpans", "scopeSpans", "spans", "events"),
    "one span too many": lambda: as_json(spans(*[{}] * (MAX_ITEMS + 1))).ljust(6_000_000),
}


@pytest.mark.parametrize("flood", FLOODS)
def test_a_flood_is_refused_before_it_takes_memory(flood):
    body = FLOODS[flood]()
    tracemalloc.start()
    try:
        with pytest.raises(TooMany):
            decode(body, "traces", is_json=body.startswith(b"{"))
        assert tracemalloc.get_traced_memory()[1] < 5 * len(body)
    finally:
        tracemalloc.stop()
