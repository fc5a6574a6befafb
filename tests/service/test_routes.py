import asyncio
import gzip
import json
import time
import zlib
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import cramjam
import pytest

from tests.support.service import Served
from trimtab.processors.engine.partition import Partition
from trimtab.streams.service.http.intake import (
    MAX_BODY_BYTES,
    MAX_EXPLAINED,
    MAX_ITEMS,
    MAX_NESTING,
    MAX_VALUES,
    publish,
)
from trimtab.wire.commands import Command, sign
from trimtab.wire.config.loader import Config
from trimtab.wire.records import MAX_RECORD_BYTES


@pytest.fixture(scope="module")
def service(tmp_path_factory):
    with Served(tmp_path_factory.mktemp("routes")) as served:
        yield served.start()


def score(agent, value=0.5, **fields):
    return {"type": "score", "agent": agent, "value": value, **fields}


def lines(*items):
    return b"\n".join(i if isinstance(i, bytes) else json.dumps(i).encode() for i in items)


def test_a_body_is_an_event_an_array_or_lines(service):
    event = score("forms")
    for body, count in (
        (json.dumps(event, indent=2).encode(), 1),
        ([event, event], 2),
        (lines(event, b"\r", [event, event], b""), 3),
        (b"", 0),
    ):
        assert service.post("/v1/events", body) == {"accepted": count, "rejected": 0, "errors": []}
    joined = gzip.compress(lines(event, b"")) * 2  # as `cat a.gz b.gz` gives
    assert (
        service.request("/v1/events", joined, {"Content-Encoding": "gzip"}).json()["accepted"] == 2
    )
    assert service.report("forms", 8)["counts"]["events"] == 8


def test_bad_items_are_explained_and_their_neighbours_count(service):
    deep = b'{"type":"turn","agent":"mixed","x":' + b"[" * 900 + b"]" * 900 + b"}"
    bad = [
        (score("mixed", 7), "value: 7 is outside"),
        (score("mixed", ts=time.time() * 1000), "milliseconds"),
        (b'{"type": "score", "agent', "not valid JSON"),
        (b'{"type":"turn","agent":"\xff"}', "not valid JSON"),
        (score("mixed", note="x" * 70_000), "the limit is 65536"),
        (score("mixed", note="x" * 2_000_000), "the limit is 65536"),
        (deep, "nested too deeply"),
    ]
    items = [item for item, _ in bad]
    receipt = service.post("/v1/events", lines(score("mixed"), *items, score("mixed")))
    assert (receipt["accepted"], receipt["rejected"]) == (2, len(bad))
    for index, (error, (_, reason)) in enumerate(zip(receipt["errors"], bad, strict=True), 1):
        assert error["index"] == index
        assert reason in error["reason"]
    counts = service.report("mixed", 2)["counts"]
    assert (counts["events"], counts["rejects"]) == (2, 3)  # the others name no readable agent


@pytest.mark.parametrize(("depth", "accepted"), [(MAX_NESTING, 1), (MAX_NESTING + 1, 0)])
def test_nesting_is_limited_exactly_and_brackets_in_text_do_not_count(service, depth, accepted):
    inner = '\\"' + "[" * 200
    for _ in range(depth - 1):
        inner = [inner]
    assert service.post("/v1/events", score("nested", x=inner, y=[{}]))["accepted"] == accepted


def test_a_nan_costs_only_its_own_event(service):
    receipt = service.post("/v1/events", [score("nan"), score("nan", float("nan")), score("nan")])
    assert (receipt["accepted"], receipt["errors"][0]["index"]) == (2, 1)


def test_bad_input_that_keeps_arriving_raises_an_alert(service):
    receipt = service.post("/v1/events", [score("noisy")] + [score("noisy", 9)] * 1500)
    assert (receipt["rejected"], len(receipt["errors"])) == (1500, MAX_EXPLAINED)
    service.wait_for(lambda: "noisy" in [a["agent"] for a in service.firing("EventsRejected")])


def test_the_events_route_lets_no_command_through(service):
    signed = sign(Command(op="pause", agent="target", id="forged", ts=time.time()), "embedded")
    padded = signed + b" " * 1_000_000 + b"x"
    for body in signed, b"[%b]" % signed, b"[[%b]]" % signed, padded, b'{"type":"tick"}':
        assert service.post("/v1/events", body)["accepted"] == 0
    service.post("/v1/commands", {"op": "pause", "agent": "target"})
    trail = [each["id"] for each in service.get("/v1/commands") if each["agent"] == "target"]
    assert len(trail) == 1
    assert trail != ["forged"]


def test_a_command_answers_with_its_audit_record_and_counts_once(service):
    command = {"op": "pause", "agent": "nobody", "id": "c-1", "by": "ada"}
    audit = service.post("/v1/commands", command)
    assert (audit["applied"], audit["result"]) == (False, "no such agent")
    assert audit["command"]["by"] == "ada"
    assert service.post("/v1/commands", command) == audit


@pytest.mark.parametrize("size", [MAX_RECORD_BYTES - 1, MAX_RECORD_BYTES, MAX_RECORD_BYTES + 1])
def test_a_refused_item_of_any_size_is_never_read_as_a_forward(size):
    event = b'{"type":"turn","agent":"a"}'
    start = b'{"type":"forwarded","agent":"a","source":[1,999,0],"arrival":1,"event":%b' % event
    partition = Partition(Config(), of=2)

    async def append(records):
        for offset, (_, record) in enumerate(records):
            partition.apply(record, time.time(), offset)

    item = start.ljust(size - 1) + b"}"
    receipt = asyncio.run(publish(SimpleNamespace(append=append), Config(), [item]))
    assert receipt.rejected == 1
    assert not partition.state.forwarded


@pytest.mark.parametrize(
    ("path", "body", "status", "reason"),
    [
        ("/v1/commands", {"op": "explode", "agent": "a"}, 400, "op"),
        ("/v1/commands", {"op": "set", "agent": "a", "efort": 1}, 400, "efort"),
        ("/v1/commands", b"\xff", 400, "JSON"),
        ("/v1/control/a?after=soon", None, 400, "after"),
        ("/v1/commands", b" " * 20_000, 413, "at most 16384 bytes"),
        ("/v1/agents/unheard", None, 404, "unheard"),
        ("/v1/event", None, 404, "no route GET '/v1/event'"),
        ("/v1/events", None, 405, "no route GET"),
        ("/v1/events", b" " * (MAX_BODY_BYTES + 1), 413, "at most"),
        ("/v1/events", b"1\n" * (MAX_ITEMS + 1), 413, "at most"),
        ("/v1/events", b"[]\n" * (MAX_ITEMS + 1), 413, "at most"),
        ("/v1/events", b"[NaN%b]" % (b",1" * MAX_ITEMS), 413, "at most"),
        ("/v1/events", b"[%b1]" % (b"1," * (MAX_VALUES + 1)), 413, "values"),
    ],
    ids=range(13),
)
def test_a_bad_request_is_told_why(service, path, body, status, reason):
    reply = service.request(path, body)
    assert reply.status == status
    assert reason in reply.json()["error"]


def zstd(body):
    return bytes(cramjam.zstd.compress(body))


@pytest.mark.parametrize(
    ("name", "pack"), [("gzip", gzip.compress), ("deflate", zlib.compress), ("zstd", zstd)]
)
def test_a_compressed_body_counts_whole_or_not_at_all(service, name, pack):
    def post(body):
        return service.request("/v1/events", body, {"Content-Encoding": name})

    whole = pack(lines(*(score(name, trace=str(n)) for n in range(500))))
    for broken in whole[: len(whole) // 2], whole[:-1], whole + b"more", b"plain":
        reply = post(broken)
        assert reply.status == 400
        assert f"cut short, or is not {name}" in reply.json()["error"]
    for excess in 1, MAX_BODY_BYTES:
        assert post(pack(b" " * (MAX_BODY_BYTES + excess))).status == 413
    assert post(pack(b" " * MAX_BODY_BYTES)).status == 200
    assert post(whole).json()["accepted"] == 500
    assert service.report(name, 500)["counts"]["events"] == 500


def test_an_unknown_encoding_is_refused(service):
    reply = service.request("/v1/events", score("br"), {"Content-Encoding": "br"})
    assert reply.status == 415
    assert "gzip, deflate or zstd, not 'br'" in reply.json()["error"]


def test_any_name_is_routed(service):
    names = ["a/b 客服", "<script>", "100%25", "two\nlines", "{x}?y#z", "trimtab"]
    service.send(score(name) for name in names)
    assert [service.report(name)["agent"] for name in names] == names
    assert set(names) <= {report["agent"] for report in service.get("/v1/agents")}
    assert len(service.firing("Watchdog")) == 1


def test_an_agent_with_no_action_gets_no_content(service):
    assert service.request("/v1/control/idle").status == 204
    assert service.request("/v1/control/idle?after=0&wait=0.01").status == 204


def test_concurrent_senders_all_count(service):
    with ThreadPoolExecutor(16) as pool:
        list(pool.map(lambda _: service.send([score("busy")] * 5), range(100)))
    assert service.report("busy", 500)["counts"]["events"] == 500
