"""The same spans give the same counts, however they are split into requests."""

from itertools import permutations

import pytest

from tests.support.otlp import as_json, pairs, report_of, span, spans
from trimtab.offline.compare.samples import join
from trimtab.offline.files import read_files
from trimtab.wire.config.loader import Config

MODEL = {"gen_ai.request.model": "small"}
TOKENS = {"gen_ai.usage.input_tokens": 500, "gen_ai.usage.output_tokens": 20}
CALL = MODEL | TOKENS
FAILED = {"status": {"code": 2, "message": "429"}}
WORKFLOW = {"gen_ai.operation.name": "invoke_workflow"}
T = 1_700_000_000


def agent(name):
    return {"gen_ai.operation.name": "invoke_agent", "gen_ai.agent.name": name}


def adk_call(first, end=T, inner=CALL):
    return [
        span(first + 2, inner, name="openai.chat", parent=first + 1, end=end - 7, length=1.8),
        span(first + 1, CALL, name="generate_content small", parent=first, end=end, length=8.9),
        span(first, CALL, name="call_llm", parent=99, end=end, length=9),
    ]


# The spans, children first; and the turns, calls, failed calls and input tokens that they are.
RUNS = {
    "three layers of Google ADK": (
        adk_call(1, inner=CALL | {"gen_ai.response.id": "r"}),
        (0, 1, 0, 500),
    ),
    "another span between two layers": (
        [
            span(3, CALL, name="gateway", parent=2, length=1),
            span(2, {}, name="POST", parent=1, length=1.5),
            span(1, CALL, name="chat small"),
        ],
        (0, 1, 0, 500),
    ),
    "only the outer has the tokens": (
        [span(2, MODEL, parent=1), span(1, CALL)],
        (0, 1, 0, 500),
    ),
    "a retry inside one span": (
        [span(2, MODEL, parent=1, **FAILED), span(3, CALL, parent=1), span(1, CALL, name="run")],
        (0, 2, 1, 500),
    ),
    "an answer from an attempt that has no span": (
        [span(2, MODEL, parent=1, **FAILED), span(1, CALL)],
        (0, 2, 1, 500),
    ),
    "equal calls at once, through two SDKs": (
        [span(1, CALL, name="openai.chat", parent=9), span(2, CALL, name="claude", parent=9)],
        (0, 2, 0, 1000),
    ),
    "equal calls at once, by two agents": (
        [span(1, CALL, name="chat small", parent=8), span(2, CALL, name="chat big", parent=9)],
        (0, 2, 0, 1000),
    ),
    "a nameless agent as another's tool": (
        [
            span(3, {"ai.operationId": "ai.generateText"}, name="ai.generateText", parent=2),
            span(2, {"ai.toolCall.name": "research"}, name="ai.toolCall", parent=1),
            span(1, {"ai.operationId": "ai.streamText"}, name="ai.streamText"),
        ],
        (2, 0, 0, 0),
    ),
    "a workflow alone": ([span(2, CALL, parent=1), span(1, WORKFLOW)], (1, 1, 0, 500)),
    "a workflow of two agents": (
        [
            span(2, agent("a"), name="invoke_agent a", parent=1),
            span(3, agent("b"), name="invoke_agent b", parent=1),
            span(1, WORKFLOW, name="invoke_workflow"),
        ],
        (2, 0, 0, 0),
    ),
    "a workflow that fails after its agent": (
        [span(2, agent("a"), parent=1), span(1, WORKFLOW, name="invoke_workflow", **FAILED)],
        (2, 0, 0, 0),
    ),
}


def counted(*batches):
    counts = report_of(*(spans(*batch) for batch in batches)).counts
    return counts.turns, counts.calls, counts.call_errors, counts.tokens_in


@pytest.mark.parametrize("run", RUNS)
def test_any_split_in_any_order_counts_as_one_request_does(run):
    whole, truth = RUNS[run]
    assert counted(whole) == counted(whole, whole) == truth
    for order in permutations(whole):
        assert counted(*([each] for each in order)) == truth
        assert counted(order[:1], order[1:]) == counted(order[:-1], order[-1:]) == truth


@pytest.mark.parametrize("apart", [0, 20], ids=["at once", "one after another"])
def test_calls_with_the_same_tokens_each_count_once(apart):
    calls = [adk_call(10 * n + 1, end=T + apart * n) for n in range(3)]
    by_layer = [[each] for layer in zip(*calls, strict=True) for each in layer]
    assert counted(*by_layer) == counted(*reversed(by_layer)) == (0, 3, 0, 1500)


def test_compare_counts_a_file_of_split_requests_as_one_request(tmp_path):
    def measures(*batches):
        (path := tmp_path / "spans.jsonl").write_bytes(
            b"\n".join(as_json(spans(*b)) for b in batches)
        )
        return join(read_files([path]), Config())

    layers = [each | {"attributes": pairs(CALL | {"operation.cost": 0.5})} for each in adk_call(1)]
    assert measures(*([each] for each in layers)) == measures(layers) != []
