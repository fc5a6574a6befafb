import json
import subprocess
import sys

import pytest

from tests.support.otlp import (
    TRACE,
    as_json,
    as_protobuf,
    capture,
    exported,
    pairs,
    report_of,
    span,
    spans,
)
from trimtab.wire.attributes import read_attributes
from trimtab.wire.config.loader import load_config
from trimtab.wire.otlp.requests import decode, to_events
from trimtab.wire.otlp.telemetry import BadRequest

CHAT = {"gen_ai.operation.name": "chat"}
TOOL = {"gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": "look_up"}
AGENT = {"gen_ai.operation.name": "invoke_agent", "gen_ai.agent.name": "support"}
TOKENS = {"gen_ai.usage.input_tokens": 100, "gen_ai.usage.output_tokens": 7}


@pytest.fixture(params=[as_protobuf, as_json])
def convert(request):
    def convert(message, signal="traces", **otlp):
        return exported(message, request.param, signal, **otlp)

    return convert


def from_json(body):
    return to_events(decode(json.dumps(body).encode(), "traces", is_json=True), load_config().otlp)


@pytest.mark.parametrize(
    "attributes",
    [
        CHAT | TOKENS,
        CHAT | {name: str(count) for name, count in TOKENS.items()},
        {"llm.request.type": "chat", "gen_ai.usage.prompt_tokens": 100}
        | {"gen_ai.usage.completion_tokens": 7},
        {"gen_ai.request.model": "m", "gen_ai.usage.prompt_tokens": 100}
        | {"gen_ai.usage.completion_tokens": 7},
        {"openinference.span.kind": "LLM", "llm.token_count.prompt": 100}
        | {"llm.token_count.completion": 7},
    ],
)
def test_every_convention_gives_the_same_call(convert, attributes):
    [call] = convert(spans(span(1, attributes))).events
    assert (call.tokens_in, call.tokens_out, call.latency, call.trace) == (100, 7, 2, TRACE)


def test_other_spans_are_neither_events_nor_rejects(convert):
    embedding = {"gen_ai.operation.name": "embeddings", "gen_ai.request.model": "m"} | TOKENS
    export = convert(spans(span(1, {"http.route": "/"}), span(2, embedding)))
    assert (export.events, export.rejected) == ([], [])


def test_repeated_tokens_and_a_nested_model_span_count_once(convert):
    turn, call = convert(
        spans(
            span(1, AGENT | TOKENS),
            span(2, CHAT | TOKENS | {"gen_ai.agent.name": "support"}, parent=1),
            span(3, {"http.route": "/"}, parent=2),
            span(4, CHAT, parent=3),
        )
    ).events
    assert (turn.member, call.member, call.tokens_in) == ("support", "support", 100)


def test_attempts_inside_one_model_span_each_count(convert):
    failed = span(2, CHAT | {"error.type": "429"}, parent=1)
    calls = convert(spans(span(1, CHAT | TOKENS), failed, span(3, CHAT | TOKENS, parent=1))).events
    assert [(call.error, call.tokens_in) for call in calls] == [("rate_limit", None), (None, 100)]


def test_a_model_call_inside_a_tool_is_its_own(convert):
    nested = spans(span(1, CHAT), span(2, TOOL, parent=1), span(3, CHAT, parent=2))
    assert len(convert(nested).events) == 3


def test_a_call_under_a_cycle_of_parents_counts(convert):
    cycle = span(1, {}, parent=2), span(2, {}, parent=1)
    assert len(convert(spans(*cycle, span(3, CHAT, parent=1))).events) == 1


def test_ids_around_the_arguments_do_not_hide_a_loop(convert):
    def called(number):
        wrapped = {"type": "tool_call", "id": f"call-{number}", "args": {"b": 2, "a": 1}}
        return span(number, TOOL | {"input.value": json.dumps(wrapped)})

    plain = span(3, TOOL | {"gen_ai.tool.call.arguments": '{"a":1,"b":2}'})
    hidden = span(4, TOOL | {"input.value": "__REDACTED__"})
    *alike, unknown = convert(spans(called(1), called(2), plain, hidden)).events
    assert len({tool.args for tool in alike}) == 1
    assert unknown.args is None


def test_config_names_the_attribute_that_holds_the_agent(convert):
    request = spans(span(1, AGENT), span(2, CHAT))
    export = convert(request, agent="gen_ai.agent.name")
    assert [event.agent for event in export.events] == ["support"]
    assert "there is no attribute 'gen_ai.agent.name'" in export.rejected[0][1]


def test_a_bad_span_is_rejected_by_itself(convert):
    negative = CHAT | {"gen_ai.usage.input_tokens": -1}
    export = convert(spans(span(1, CHAT), span(2, negative), span(3, CHAT, trace="ab")))
    assert len(export.events) == 1
    assert [reason.split(": ")[:2] for _, reason in export.rejected] == [
        ["span 0000000000000002", "tokens_in"],
        ["span 0000000000000003", "ids"],
    ]


def test_json_takes_every_spelling_that_senders_use():
    body = json.loads(as_json(spans(span(1, CHAT | TOKENS), span(2, CHAT), span(3, CHAT))))
    first, second, _ = body["resourceSpans"][0]["scopeSpans"][0]["spans"]
    first |= {"traceId": TRACE.upper(), "endTimeUnixNano": 1_700_000_000 * 10**9, "events": None}
    first |= {"status": {"code": "STATUS_CODE_ERROR"}, "unknown": [1]}
    first["attributes"][1]["value"]["intValue"] = 100
    second["attributes"] = 7
    export = from_json(body)
    assert (export.events[0].trace, export.events[0].error) == (TRACE, "fatal")
    assert (len(export.events), len(export.rejected)) == (2, 1)


def test_evaluations_become_scores_of_their_turn(convert):
    [turn] = convert(capture("pydantic-evals", "01_happy")).events[-1:]
    logs = capture("pydantic-evals", "01_happy", "logs")
    stars = {"judge": "reviewer", "scale": [1, 5], "metric": "quality"}
    export = convert(logs, "logs", evaluations={"stars": stars})
    assert [(s.metric, s.judge, s.value, s.scale) for s in export.events] == [
        ("helpfulness", None, 0.8, None),
        ("quality", "reviewer", 4, (1, 5)),
        ("grounded", None, 1, None),
    ]
    assert {(score.turn, score.ts, score.judge_version) for score in export.events} == {
        (turn.id, None, "v2")
    }
    assert (export.rejected, len(export.warnings)) == ([], 2)
    labelled = convert(logs, "logs", evaluations={"tone": {"labels": {"polite": 1}}})
    assert (labelled.events[-1].metric, labelled.events[-1].value) == ("tone", 1)


def test_an_evaluation_may_be_an_event_on_its_span(convert):
    verdict = {"gen_ai.evaluation.name": "safe", "gen_ai.evaluation.score.label": "fail"}
    event = {"name": "gen_ai.evaluation.result", "attributes": pairs(verdict)}
    turn, score = convert(spans(span(1, AGENT, events=[event]))).events
    assert (score.turn, score.metric, score.value) == (turn.id, "safe", 0)


@pytest.mark.parametrize(
    ("body", "is_json"),
    [(b"\xff\xff", False), (b"{", True), (b"[]", True), (b'{"x":' + b"[" * 100_000, True)],
    ids=range(4),
)
def test_bytes_that_are_not_otlp_are_refused(body, is_json):
    with pytest.raises(BadRequest):
        decode(body, "traces", is_json=is_json)


def test_the_mapping_does_not_load_protobuf():
    code = "import sys, trimtab.wire.otlp.requests; sys.exit('google.protobuf' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0


@pytest.mark.parametrize(("result", "size"), [("", 0), ("[]", 0), ("{ }", 0), ("0", 1)])
def test_an_empty_result_has_no_size(convert, result, size):
    [tool] = convert(spans(span(1, TOOL | {"gen_ai.tool.call.result": result}))).events
    assert tool.size == size


def evaluated(*verdicts):
    events = [
        {
            "name": "gen_ai.evaluation.result",
            "attributes": pairs({"gen_ai.evaluation.name": "q"} | v),
        }
        for v in verdicts
    ]
    return spans(span(1, AGENT, events=events))


def test_numbers_are_read_from_text(convert):
    written = {"gen_ai.usage.input_tokens": " 100.0", "gen_ai.usage.output_tokens": "None"}
    [call] = convert(spans(span(1, CHAT | written | {"gen_ai.usage.cost": "2.1e-3"}))).events
    assert (call.tokens_in, call.tokens_out, call.cost) == (100, None, 0.0021)
    _, score = convert(evaluated({"gen_ai.evaluation.score.value": "0.8"})).events
    assert score.value == 0.8


def test_evaluations_of_two_responses_both_count_and_a_repeat_does_not():
    request = evaluated(
        *({"gen_ai.evaluation.score.value": 1, "gen_ai.response.id": name} for name in "ab")
    )
    counts = report_of(request, request).counts
    assert (counts.scores, counts.unjoined) == (2, 0)


def test_a_label_with_no_value_is_no_score_and_is_reported():
    labels = "pass", "Incorrect", "rude", "rude"
    report = report_of(evaluated(*({"gen_ai.evaluation.score.label": each} for each in labels)))
    assert (report.counts.scores, report.scores["q"]["default"].n) == (1, 1)  # one for each turn
    [(reason, count)] = report.passed_over.items()
    assert count == 2
    assert "'rude'; `otlp.evaluations`" in reason


def test_config_takes_attributes_from_the_span_or_its_resource(convert):
    resource = {"service.name": "shop", "cloud.region": "eu", "app.tenant": "nobody"}
    request = spans(span(1, AGENT | {"app.tenant": 3, "user.id": "u"}), resource=resource)
    wanted = {"tenant": "app.tenant", "region": "cloud.region", "plan": "app.plan"}
    [turn] = convert(request, attributes=wanted).events
    assert read_attributes(turn.attributes) == ({"tenant": "3", "region": "eu"}, 0)
    assert convert(request).events[0].attributes is None
