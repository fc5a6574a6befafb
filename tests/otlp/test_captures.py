import random

import msgspec
import pytest

import trimtab
from tests.support.otlp import CAPTURES, as_json, as_protobuf, capture, one_span_each, truth
from trimtab.wire.config.otlp import Otlp
from trimtab.wire.events import Call, Tool, Turn
from trimtab.wire.otlp.requests import decode, to_events

FRAMEWORKS = sorted(path.parent.name for path in CAPTURES.glob("*/truth.json"))
RUNS = [(framework, run) for framework in FRAMEWORKS for run in truth(framework)]

# docs/otlp.md lists these.
NOT_IN_THE_SPANS = {("langgraph-otel-genai", "03_tool_retry"): {"tool_failures": 0}}


def events_of(request, encode=as_protobuf):
    export = to_events(decode(encode(request), "traces", is_json=encode is as_json), Otlp())
    assert export.rejected == []
    return export.events


def counted(events):
    engine = trimtab.Engine()
    for event in events:
        engine.feed(msgspec.to_builtins(event))
    [report] = engine.reports()
    assert (report.agent, report.counts.rejects) == ("shop-support", 0)
    return {
        "turns": report.counts.turns,
        "llm_calls": report.counts.calls,
        "llm_failures": report.counts.call_errors,
        "tool_calls": report.counts.tools,
        "tool_failures": report.counts.tool_errors,
        "tool_pauses": len({e.id for e in events if isinstance(e, Tool) and e.status == "paused"}),
        "input_tokens": report.counts.tokens_in,
        "output_tokens": report.counts.tokens_out,
    }


def expected(framework, run):
    counts = {name: count for name, count in truth(framework)[run].items() if name != "outcome"}
    counts["turns"] = 2 if run == "06_nested" else 1
    return counts | NOT_IN_THE_SPANS.get((framework, run), {})


@pytest.mark.parametrize(("framework", "run"), RUNS)
def test_a_run_gives_its_true_counts_in_both_encodings_and_when_retried(framework, run):
    events = events_of(capture(framework, run))
    assert events_of(capture(framework, run), as_json) == events
    assert counted(events) == counted(events * 2) == expected(framework, run)


@pytest.mark.parametrize("encode", [as_protobuf, as_json])
@pytest.mark.parametrize(("framework", "run"), RUNS)
def test_one_span_a_request_in_any_order_gives_the_same(framework, run, encode):
    requests = list(one_span_each(capture(framework, run)))
    random.Random(run).shuffle(requests)
    events = [event for request in requests for event in events_of(request, encode)]
    assert counted(events) == expected(framework, run)


@pytest.mark.parametrize(("framework", "run"), RUNS)
def test_each_agent_that_ran_has_one_turn_which_failed_if_the_run_did(framework, run):
    turns = [event for event in events_of(capture(framework, run)) if isinstance(event, Turn)]
    members = ["researcher", "support"] if run == "06_nested" else ["support"]
    assert sorted(turn.member for turn in turns) == members
    assert {turn.version for turn in turns} == {"1.2.3"}
    failed = truth(framework)[run]["outcome"].startswith("failed")
    assert any(turn.error for turn in turns) == failed


@pytest.mark.parametrize("framework", [each for each in FRAMEWORKS if each != "pydantic-evals"])
def test_a_rate_limit_is_named_and_a_loop_repeats_its_hashes(framework):
    def of(run, kind):
        return [event for event in events_of(capture(framework, run)) if isinstance(event, kind)]

    assert [call.error for call in of("05_llm_error", Call)] == ["rate_limit"]
    assert len({(tool.args, tool.result) for tool in of("07_loop", Tool)}) == 1
    hashes = {tool.args for tool in of("02_parallel", Tool)}
    assert hashes == {None} if framework == "langgraph-otel-genai" else len(hashes) == 2


@pytest.mark.parametrize("framework", FRAMEWORKS)
def test_no_prompt_argument_or_result_gets_through(framework):
    text = b"".join(msgspec.json.encode(events_of(capture(framework, r))) for r in truth(framework))
    for content in (b"shipped", b"order_id", b"flaky", b"ledger down", b"30 days"):
        assert content not in text
