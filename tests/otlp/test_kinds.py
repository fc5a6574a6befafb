"""Which spans are an agent's work, and how each ended."""

import pytest

import trimtab
from tests.support.otlp import exported, pairs, report_of, span, spans
from trimtab.wire.events import MAX_PASSED_NAMES, Call, Tool, Turn

MODEL = {"gen_ai.request.model": "small"}
TOKENS = {"gen_ai.usage.input_tokens": 100, "gen_ai.usage.output_tokens": 7}
CHAT = {"gen_ai.operation.name": "chat"}


def failed(message=""):
    return {"status": {"code": 2, "message": message}}


# What a span has from its start, and what only a success adds.
SOURCES = {
    "Claude Code": (
        MODEL | {"span.type": "llm_request", "gen_ai.system": "anthropic"},
        {"input_tokens": 40, "cache_read_tokens": 60, "output_tokens": 7, "success": True},
    ),
    "a gateway's own operation": (MODEL | {"gen_ai.operation.name": "acompletion"}, TOKENS),
    "a gateway's own request type": (MODEL | {"llm.request.type": "responses"}, TOKENS),
    "plain names": (
        {"model": "small", "gen_ai.system": "openai"},
        {"prompt_tokens": 100, "completion_tokens": 7},
    ),
    "Vercel": (
        {"ai.operationId": "ai.generateText.doGenerate", "ai.model.id": "small"},
        {"ai.usage.promptTokens": 100, "ai.usage.completionTokens": 7},
    ),
    "Langfuse": (
        {"langfuse.observation.type": "generation"},
        {"langfuse.observation.usage_details": '{"input": 100, "output": 7}'},
    ),
    "MLflow": (
        {"mlflow.spanType": '"CHAT_MODEL"'},
        {"mlflow.chat.tokenUsage": '{"input_tokens": 100, "output_tokens": 7}'},
    ),
}


@pytest.mark.parametrize("source", SOURCES)
def test_a_sources_successes_count_with_its_failures_even_with_no_usage(source):
    always, usage = SOURCES[source]
    request = spans(span(1, always | usage), span(2, always), span(3, always, **failed("529")))
    counts = report_of(request).counts
    assert (counts.calls, counts.call_errors, counts.tokens_in, counts.tokens_out) == (3, 1, 100, 7)


def test_two_percent_of_claude_codes_calls_failing_does_not_page():
    always, usage = SOURCES["Claude Code"]
    bad = always | {"success": False}
    calls = (span(n, always | usage if n % 50 else bad, end=1.7e9 + 2 * n) for n in range(1, 1501))
    report = report_of(spans(*calls))
    assert (report.counts.calls, report.counts.call_errors, report.alerts) == (1500, 30, [])


@pytest.mark.parametrize(
    ("name", "attributes"),
    [
        ("embeddings", MODEL | {"gen_ai.operation.name": "embeddings"}),
        ("litellm_request", {"gen_ai.request.model": "text-embedding-3-small"}),
        ("ai.embed.doEmbed", {"ai.operationId": "ai.embed.doEmbed", "ai.model.id": "e5"}),
        ("create_agent", MODEL | {"gen_ai.operation.name": "create_agent"}),
        ("GET /cars", {"model": "Corolla"}),
        ("merged", {"gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": "(merged tools)"}),
    ],
)
def test_other_work_is_passed_over_however_it_ends(name, attributes):
    report = report_of(
        spans(*(span(n, attributes, name=name, **how) for n, how in [(1, {}), (2, failed())]))
    )
    assert (report.counts.events, report.passed_over) == (0, {name: 2})


def test_a_run_of_vercels_sdk_has_a_turn_calls_and_tools():
    def step(number, operation, attributes, **fields):
        attributes = attributes | {"ai.operationId": operation, "ai.model.id": "small"}
        return span(number, attributes, name=operation, **fields)

    tool = {"ai.toolCall.name": "stock", "ai.toolCall.args": '{"sku":7}'}
    *steps, turn = exported(
        spans(
            step(2, "ai.streamText.doStream", TOKENS, parent=1),
            step(3, "ai.toolCall", tool, parent=1, **failed("timed out")),
            step(1, "ai.streamText", {"ai.usage.inputTokens": 100}),
        )
    ).events
    assert [type(event) for event in (*steps, turn)] == [Call, Tool, Turn]
    assert (steps[1].tool, steps[1].error, steps[1].args is None) == ("stock", "retryable", False)


def test_a_tool_of_claude_code_has_its_name_and_its_outcome():
    tool, turn = exported(
        spans(
            span(3, {"success": False}, name="claude_code.tool.execution", parent=2),
            span(2, {"tool_name": "Bash"}, name="claude_code.tool", parent=1),
            span(1, {}, name="claude_code.interaction"),
        )
    ).events
    assert (tool.tool, tool.status, type(turn)) == ("Bash", "error", Turn)


def ended_by(raised, message=""):
    exception = {"name": "exception", "attributes": pairs({"exception.type": raised})}
    return failed(message) | {"events": [exception] * bool(raised)}


@pytest.mark.parametrize(
    "how",
    [
        ended_by("asyncio.exceptions.CancelledError"),
        ended_by("GeneratorExit"),
        ended_by("AbortError", "This operation was aborted"),
        ended_by("APIUserAbortError"),
        ended_by("java.util.concurrent.CancellationException"),
        ended_by("*errors.errorString", "context canceled"),
        ended_by("", "CancelledError: "),
        ended_by("", "Request was aborted."),
    ],
)
@pytest.mark.parametrize("operation", ["chat", "execute_tool", "invoke_agent"])
def test_cancelled_work_is_neither_a_success_nor_a_failure(how, operation):
    [event] = exported(spans(span(1, {"gen_ai.operation.name": operation}, **how))).events
    assert (event.cancelled, event.error, event.latency) == (True, None, None)
    assert getattr(event, "status", None) is None


@pytest.mark.parametrize(
    "how",
    [
        ended_by("AbortError", "The operation was aborted due to timeout"),
        ended_by("ConnectionAbortedError"),
        ended_by("OrderAlreadyCancelled"),
        ended_by("ValueError", "the order was cancelled"),
        ended_by("", "Server disconnected"),
    ],
)
def test_a_failure_that_speaks_of_cancelling_is_a_failure(how):
    [call] = exported(spans(span(1, CHAT, **how))).events
    assert call.error
    assert not call.cancelled


def test_a_flood_of_span_names_is_bounded_and_keeps_the_common_one():
    def request(batch):
        names = ["think"] * 3 + [f"GET /orders/{batch}/{n}" for n in range(50)]
        return spans(*(span(n + 1, {}, name=name) for n, name in enumerate(names)))

    passed = report_of(*map(request, range(5))).passed_over
    assert (len(passed), sum(passed.values()), passed["think"]) == (MAX_PASSED_NAMES + 1, 265, 15)


def test_services_that_are_no_agents_leave_room_for_those_that_are():
    engine = trimtab.Engine({"max_agents": 4})
    for number in range(10):
        engine.feed({"type": "passed", "agent": f"service-{number}", "spans": {"GET": 1}})
    engine.feed({"type": "outcome", "agent": "shop"})
    assert [report.agent for report in engine.reports()] == ["service-0", "service-1", "shop"]


def langsmith(number, kind, operation, error=None, **fields):
    attributes = {"langsmith.span.kind": kind, "gen_ai.operation.name": operation}
    if error:
        raised = {"exception.type": "Exception", "exception.message": error}
        fields |= failed() | {"events": [{"name": "exception", "attributes": pairs(raised)}]}
    return span(number, attributes | {"gen_ai.system": "langchain"}, name=kind, **fields)


def test_a_chain_of_langsmiths_is_a_turn_and_its_prompt_template_is_no_call():
    report = report_of(
        spans(
            langsmith(2, "prompt", "chat", parent=1),
            langsmith(3, "llm", "chat", parent=4),
            langsmith(4, "chain", "chain", parent=1),
            langsmith(1, "chain", "chain"),
        )
    )
    assert (report.counts.turns, report.counts.calls) == (1, 1)
    assert report.passed_over == {"prompt": 1, "chain": 1}


@pytest.mark.parametrize(
    ("raised", "error", "cancelled"),
    [
        ("RateLimitError('slow down')", "rate_limit", None),
        ("APIStatusError('Error code: 524')", "retryable", None),
        ("KeyError('x')", "fatal", None),
        ("CancelledError()", None, True),
        ("GraphInterrupt(())", None, None),
    ],
)
def test_langsmith_tells_what_was_raised_only_in_the_message(raised, error, cancelled):
    text = f"{raised}Traceback (most recent call last):\n  line 429, in wait(timeout)"
    [call] = exported(spans(langsmith(1, "llm", "chat", text))).events
    assert (call.error, call.cancelled) == (error, cancelled)


def test_mlflows_values_are_json():
    model = {"mlflow.llm.model": '"small"', "mlflow.llm.cost": '{"total_cost": 0.02}'}
    content = {"mlflow.spanInputs": '{"sku": 7}', "mlflow.spanOutputs": "[]"}
    call, tool, turn = exported(
        spans(
            span(2, {"mlflow.spanType": '"LLM"'} | model, parent=1),
            span(3, {"mlflow.spanType": '"TOOL"'} | content, parent=1),
            span(1, {"mlflow.spanType": '"CHAIN"'}),
        )
    ).events
    assert (call.model, call.cost, tool.size, type(turn)) == ("small", 0.02, 0, Turn)
    assert tool.args


def test_langfuse_marks_a_failure_by_its_level():
    said = {"type": "generation", "level": "ERROR", "status_message": "429 from the provider"}
    attributes = {f"langfuse.observation.{name}": value for name, value in said.items()}
    assert exported(spans(span(1, attributes))).events[0].error == "rate_limit"
