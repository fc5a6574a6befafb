import pydantic_ai as pai
import pytest
from opentelemetry.sdk.trace import TracerProvider
from pydantic_ai.capabilities import Instrumentation
from pydantic_ai.models.instrumented import InstrumentationSettings
from pydantic_ai.models.test import TestModel as AnyToolModel

import trimtab
from trimtab.client.adapters.opentelemetry import SpanProcessor

CHAT = {"gen_ai.operation.name": "chat", "gen_ai.usage.input_tokens": 10}


@pytest.fixture
def provider(wire):
    provider = TracerProvider()
    provider.add_span_processor(SpanProcessor(wire.tab))
    return provider


def instrumented(provider):
    def weather(city: str):
        return "secret sunshine"

    settings = InstrumentationSettings(tracer_provider=provider)
    return pai.Agent(AnyToolModel(), tools=[weather], capabilities=[Instrumentation(settings)])


def counts(wire):
    engine = trimtab.Engine()
    for event in wire.events():
        engine.feed(event)
    (report,) = engine.reports()
    assert report.agent == "support"
    return report.counts


def test_an_instrumented_agent_is_counted_and_its_text_stays_behind(wire, provider):
    usage = instrumented(provider).run_sync("a secret question").usage
    seen = counts(wire)
    assert (seen.turns, seen.calls, seen.tools) == (1, 2, 1)
    assert (seen.tokens_in, seen.tokens_out) == (usage.input_tokens, usage.output_tokens)
    assert "secret" not in repr(wire.events())


def test_inside_a_turn_spans_join_it_and_make_no_second_one(wire, provider):
    with wire.tab.turn() as turn:
        instrumented(provider).run_sync("hello")
        turn.score(1.0)
    seen = counts(wire)
    assert (seen.turns, seen.calls, seen.unjoined) == (1, 2, 0)
    assert {event["trace"] for event in wire.events()} == {turn.trace}


def test_nested_spans_of_one_call_count_once_and_nothing_waits_for_the_root(wire, provider):
    tracer = provider.get_tracer("test")
    with tracer.start_as_current_span("request"):
        with (
            tracer.start_as_current_span("framework", attributes=CHAT),
            tracer.start_as_current_span("provider", attributes=CHAT),
        ):
            pass
        assert [event["tokens_in"] for event in wire.events()] == [10]
    assert provider.force_flush()
    assert [event["type"] for event in wire.events()] == ["call", "passed"]


def test_evaluations_become_scores_and_types_can_be_left_out(wire):
    provider = TracerProvider()
    provider.add_span_processor(SpanProcessor(wire.tab, only=["score"]))
    with provider.get_tracer("test").start_as_current_span("chat", attributes=CHAT) as span:
        for verdict in {"gen_ai.evaluation.score.value": 0.5}, {"error.type": "timeout"}:
            span.add_event("gen_ai.evaluation.result", {"gen_ai.evaluation.name": "tone"} | verdict)
    assert [(event["metric"], event["value"]) for event in wire.events()] == [("tone", 0.5)]


def test_spans_that_give_no_event_are_counted_by_name(wire):
    provider = TracerProvider(shutdown_on_exit=False)
    provider.add_span_processor(SpanProcessor(wire.tab))
    tracer = provider.get_tracer("app")
    for _ in range(3):
        with tracer.start_as_current_span("GET /chat"), tracer.start_as_current_span("ask"):
            pass
    assert wire.events("passed")[0]["spans"] == {"ask": 1, "GET /chat": 1}
    provider.force_flush()
    assert sum(event["spans"]["ask"] for event in wire.events("passed")) == 3
