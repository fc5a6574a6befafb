import asyncio
import gzip
import json
import os
import subprocess
import sys
import threading
import time
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from types import SimpleNamespace

import pytest
from aiohttp import web
from aiohttp.test_utils import TestClient, TestServer
from click.testing import CliRunner
from google.rpc.status_pb2 import Status
from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceResponse
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import (
    ExportTraceServiceRequest,
    ExportTraceServiceResponse,
)

from tests.support.otlp import as_json, as_protobuf, capture, span, spans
from tests.support.service import Served
from trimtab.cli import main
from trimtab.streams.service.http import otlp
from trimtab.streams.service.http.context import CONTEXT
from trimtab.streams.service.http.uploads import UPLOADS, Uploads
from trimtab.streams.service.runtime import Unavailable
from trimtab.wire.config.loader import Config

PROTOBUF = {"Content-Type": "application/x-protobuf"}
JSON = {"Content-Type": "application/json; charset=utf-8"}
GZIP = {"Content-Encoding": "gzip"}
CHAT = {"gen_ai.operation.name": "chat"}


@pytest.fixture(scope="module")
def service(tmp_path_factory):
    with Served(tmp_path_factory.mktemp("otlp")) as served:
        yield served.start()


def of_agent(name, request, trace=None):
    """A capture as if it had just run, under another name."""
    for group in [*getattr(request, "resource_spans", ()), *getattr(request, "resource_logs", ())]:
        for pair in group.resource.attributes:
            if pair.key == "service.name":
                pair.value.string_value = name
        for each in (s for scoped in getattr(group, "scope_spans", ()) for s in scoped.spans):
            each.start_time_unix_nano = each.end_time_unix_nano = time.time_ns()
            each.trace_id = trace or each.trace_id
    return request


def test_a_retried_request_counts_once_in_either_encoding(service):
    request = of_agent("retried", capture("pydantic-ai-legacy-v2", "06_nested"))
    first = service.request("/v1/traces", gzip.compress(as_protobuf(request)), PROTOBUF | GZIP)
    again = service.request("/v1/traces", as_json(request), JSON)
    assert (first.status, first.headers["Content-Type"], first.body) == (200, otlp.PROTOBUF, b"")
    assert (again.status, again.headers["Content-Type"], again.body) == (200, otlp.JSON, b"{}")
    service.send([{"type": "outcome", "agent": "retried"}])
    counts = service.report("retried", events=7)["counts"]
    assert (counts["calls"], counts["tokens_in"], counts["duplicates"]) == (3, 1110, 6)


def test_a_batch_with_long_prompts_is_taken(service):
    chat = CHAT | {"gen_ai.input.messages": "word " * 12_000}
    request = of_agent("wordy", spans(*(span(n + 1, chat) for n in range(512))))  # 29 MiB
    assert service.request("/v1/traces", as_protobuf(request), PROTOBUF).status == 200
    assert service.report("wordy", events=512)["counts"]["calls"] == 512


def test_a_batch_with_one_bad_span_says_which_and_why(service):
    bad = span(2, CHAT | {"gen_ai.usage.output_tokens": "many"})
    request = of_agent("partial", spans(span(1, CHAT), bad, span(3, CHAT)))
    reply = service.request("/v1/traces", as_protobuf(request), PROTOBUF)
    partial = ExportTraceServiceResponse.FromString(reply.body).partial_success
    assert (reply.status, partial.rejected_spans) == (200, 1)
    assert partial.error_message.startswith("span 0000000000000002: tokens_out:")
    assert service.request("/v1/traces", as_json(request), JSON).json() == {
        "partialSuccess": {"rejectedSpans": "1", "errorMessage": partial.error_message}
    }
    assert service.report("partial", events=2)["counts"]["calls"] == 2


def test_scores_in_any_form_join_a_protobuf_span(service):
    traces = of_agent("judged", capture("pydantic-evals", "01_happy"))
    logs = of_agent("judged", capture("pydantic-evals", "01_happy", "logs"))
    service.request("/v1/traces", as_protobuf(traces), PROTOBUF)
    partial = service.request("/v1/logs", as_json(logs), JSON).json()["partialSuccess"]
    assert partial["rejectedLogRecords"] == "1"
    assert "score 'stars': value: 4 is outside the scale" in partial["errorMessage"]
    reply = service.request("/v1/logs", as_protobuf(logs), PROTOBUF)
    assert (
        ExportLogsServiceResponse.FromString(reply.body).partial_success.rejected_log_records == 1
    )
    trace = traces.resource_spans[0].scope_spans[0].spans[0].trace_id.hex()
    service.send([{"type": "score", "agent": "judged", "trace": trace, "value": 1}])
    counts = service.report("judged", events=7)["counts"]
    assert (counts["scores"], counts["unjoined"]) == (3, 0)


def test_a_hundred_runs_paused_for_approval_are_no_trouble(service):
    paused = capture("langgraph-otel-genai", "08_approval")
    runs = [as_protobuf(of_agent("paused", paused, run.to_bytes(16))) for run in range(1, 101)]
    assert service.request("/v1/traces", b"".join(runs), PROTOBUF).status == 200
    report = service.report("paused", events=300)
    assert (report["counts"]["tools"], report["counts"]["tool_errors"]) == (100, 0)
    assert (report["alerts"], service.action("paused")) == ([], None)


@pytest.mark.parametrize(
    ("body", "headers", "status"),
    [
        (b"\xff\xff", {}, 400),
        (b"plain", GZIP, 400),
        (gzip.compress(b"")[:-1], GZIP, 400),
        (gzip.compress(bytes(1 << 20)) * 65, GZIP, 413),
    ],
    ids=["garbage", "not gzip", "cut short", "too large once inflated"],
)
def test_a_refusal_is_in_the_encoding_of_its_request(service, body, headers, status):
    binary = service.request("/v1/traces", body, PROTOBUF | headers)
    text = service.request("/v1/logs", body, JSON | headers)
    assert (binary.status, binary.headers["Content-Type"]) == (status, otlp.PROTOBUF)
    assert (text.status, text.headers["Content-Type"]) == (status, otlp.JSON)
    assert Status.FromString(binary.body).code == text.json()["code"]
    assert Status.FromString(binary.body).message


def test_an_empty_request_succeeds_and_an_unknown_type_does_not(service):
    assert service.request("/v1/traces", b"", PROTOBUF).status == 200
    assert service.request("/v1/traces", b"{}", {"Content-Type": "text/plain"}).status == 415


def test_status_shows_the_spans_that_were_passed_over(service):
    request = of_agent("unwatched", spans(*(span(n, {}, name="acme.think") for n in (1, 2))))
    for _ in range(2):  # a retry
        assert service.request("/v1/traces", as_protobuf(request), PROTOBUF).status == 200
    assert service.report("unwatched", events=0)["passed_over"] == {"acme.think": 2}
    for arguments in [], ["unwatched"]:
        shown = CliRunner().invoke(main, ["status", "--url", service.url, *arguments]).output
        assert "not watched" in shown
        assert "Passed over for unwatched: acme.think (2)" in shown


def test_half_an_emoji_in_an_ignored_field_costs_no_event(service):
    good = {"type": "score", "agent": "emoji", "value": 1}
    odd = good | {"prompt": "thanks \ud83d", "loss": float("nan"), "attributes": {"a": "\ud83d"}}
    spoilt = good | {"judge": "\ud83d"}
    for body in (
        "\n".join(map(json.dumps, [good, odd, spoilt])),
        json.dumps([good, odd, spoilt], indent=1),
    ):
        receipt = service.request("/v1/events", body.encode()).json()
        assert (receipt["accepted"], receipt["rejected"]) == (2, 1)
    counts = service.report("emoji", events=4)["counts"]
    assert (counts["scores"], counts["dropped_attributes"]) == (4, 2)


def test_metrics_are_accepted_and_discarded(service):
    binary = service.request("/v1/metrics", gzip.compress(b"\n\0" * 10**6), PROTOBUF | GZIP)
    text = service.request("/v1/metrics", b'{"resourceMetrics": [{}]}', JSON)
    assert (binary.status, binary.headers["Content-Type"], binary.body) == (200, otlp.PROTOBUF, b"")
    assert (text.status, text.json()) == (200, {})


def test_an_outage_answers_with_a_status_that_exporters_retry():
    async def append(records):
        raise Unavailable("the disk is full")

    async def post():
        app = web.Application()
        app[CONTEXT] = SimpleNamespace(runtime=SimpleNamespace(append=append), config=Config())
        app[UPLOADS] = Uploads(door=None)
        app.add_routes(otlp.routes)
        async with TestClient(TestServer(app)) as client:
            body = as_protobuf(spans(span(1, CHAT)))
            reply = await client.post("/v1/traces", data=body, headers=PROTOBUF)
            return reply.status, Status.FromString(await reply.read()).message

    assert asyncio.run(post()) == (503, "the disk is full")


def test_an_unmodified_pydantic_ai_agent_shows_up_with_its_own_counts(service):
    variables = {"OTEL_EXPORTER_OTLP_ENDPOINT": service.url, "OTEL_SERVICE_NAME": "plain-agent"}
    agent = [sys.executable, Path(__file__).with_name("plain_agent.py")]
    ran = subprocess.run(agent, env=os.environ | variables, capture_output=True, check=True)
    usage = json.loads(ran.stdout)
    counts = service.report("plain-agent", usage["turns"] + usage["calls"] + usage["tools"])[
        "counts"
    ]
    assert usage["tools"] == 3
    assert {name: counts[name] for name in usage} == usage


def test_the_service_exports_its_own_spans_when_given_an_endpoint(serve):
    received = ExportTraceServiceRequest()

    class Collector(BaseHTTPRequestHandler):
        def do_POST(self):
            received.MergeFromString(self.rfile.read(int(self.headers["Content-Length"])))
            self.send_response(200)
            self.end_headers()

    with HTTPServer(("127.0.0.1", 0), Collector) as collector:
        threading.Thread(target=collector.serve_forever, daemon=True).start()
        endpoint = f"http://127.0.0.1:{collector.server_port}"
        served = serve(variables={"OTEL_EXPORTER_OTLP_ENDPOINT": endpoint})
        served.send([{"type": "outcome", "agent": "a"}])
        served.child.stop()
        collector.shutdown()
    groups = received.resource_spans
    assert "POST /v1/events" in {
        s.name for g in groups for scoped in g.scope_spans for s in scoped.spans
    }
    assert ("service.name", "trimtab") in {
        (pair.key, pair.value.string_value) for pair in groups[0].resource.attributes
    }


def test_without_an_endpoint_the_sdk_is_not_even_imported():
    code = (
        "import sys, trimtab.streams.service.service; sys.exit('opentelemetry.sdk' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
