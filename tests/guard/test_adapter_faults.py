"""What the adapters record when a model fails, and when other hooks step in."""

import asyncio
import contextlib
import contextvars

import openai
import pydantic_ai as pai
import pytest
from langchain.agents import create_agent
from langchain.agents import middleware as lc
from langchain_core.language_models import GenericFakeChatModel
from langchain_core.messages import AIMessage
from langchain_ollama import ChatOllama
from pydantic_ai.capabilities import AbstractCapability, ModelFallback
from pydantic_ai.models.fallback import FallbackModel
from pydantic_ai.models.function import FunctionModel
from pydantic_ai.models.openai import OpenAIChatModel
from pydantic_ai.models.test import TestModel as AnyToolModel
from pydantic_ai.providers.openai import OpenAIProvider

import trimtab
from tests.support.client import Wire
from trimtab.client.adapters import langchain, pydantic_ai
from trimtab.client.adapters.openai import wrap
from trimtab.client.guard import Task

HELLO = {"messages": [("user", "hello")]}


@pytest.fixture
def wire():
    wire = Wire({"model": "knob"})
    with wire.tab:
        yield wire


def calls(wire):
    return [(call.get("model"), call.get("error")) for call in wire.events("call")]


hanging = contextvars.ContextVar("hanging", default=None)


async def hang():
    if (began := hanging.get()) is not None:
        began.set()
    await asyncio.Event().wait()


async def timed_out(work):
    """`wait_for` runs out once the model hangs, however slow the machine is."""
    hanging.set(began := asyncio.Event())
    running = asyncio.ensure_future(work)
    await began.wait()
    await asyncio.wait_for(running, 0.001)


def pai_model(name):
    async def fail():
        if name == "hangs":
            await hang()
        if name in ("down", "breaks"):
            raise pai.ModelHTTPError(503, name)

    async def answer(messages, info):
        await fail()
        return pai.ModelResponse([pai.TextPart(name)])

    async def stream(messages, info):
        if name != "breaks":
            await fail()
        yield name
        await fail()

    return FunctionModel(answer, stream_function=stream, model_name=name)


def pai_agent(model, *others, first=True, **options):
    ours = pydantic_ai.Trimtab(guarded=False, **options)
    return pai.Agent(model, capabilities=[ours, *others] if first else [*others, ours])


async def whole(agent):
    return (await agent.run("go")).output


async def streamed(agent):
    async with agent.run_stream("go") as run:
        return await run.get_output()


async def handled(agent):
    async def read(ctx, events):
        async for _ in events:
            pass

    return (await agent.run("go", event_stream_handler=read)).output


WAYS = pytest.mark.parametrize("run", [whole, streamed, handled])


@WAYS
@pytest.mark.parametrize("model", ["down", "breaks"])
def test_a_failing_model_is_a_failed_call_however_the_run_is_driven(wire, run, model):
    with wire.tab.turn(), pytest.raises(pai.ModelHTTPError):  # the turn itself recovers
        asyncio.run(run(pai_agent(pai_model(model))))
    assert calls(wire) == [(model, "retryable")]


@WAYS
def test_a_model_that_hangs_until_a_timeout_is_a_failed_call(wire, run):
    with pytest.raises(TimeoutError), wire.tab.turn():
        asyncio.run(timed_out(run(pai_agent(pai_model("hangs")))))
    assert calls(wire) == [("hangs", "retryable")]


@WAYS
def test_pydantic_ais_own_timeout_is_a_failed_call_though_the_turn_recovers(wire, run):
    agent = pai_agent(pai_model("hangs"))
    hurried = agent.override(model_settings={"request_timeout": 0.05})
    with wire.tab.turn(), hurried, pytest.raises(pai.ModelAPIError):
        asyncio.run(run(agent))
    assert calls(wire) == [("hangs", "retryable")]


def test_a_reader_that_leaves_a_stream_cancels_the_call(wire):
    async def main():
        async with pai_agent(pai_model("up")).run_stream("go"):
            raise asyncio.CancelledError

    with contextlib.suppress(asyncio.CancelledError), wire.tab.turn():
        asyncio.run(main())
    assert [event.get("cancelled") for event in wire.events()] == [True, True]


def test_a_total_outage_of_streams_pages(wire):
    async def main():
        for model in ["up"] * 5 + ["down"] * 45:
            with contextlib.suppress(pai.ModelHTTPError), wire.tab.turn():
                await streamed(agents[model])

    agents = {name: pai_agent(pai_model(name)) for name in ("up", "down")}
    asyncio.run(main())
    engine = trimtab.Engine()
    for event in wire.events():
        engine.feed(event)
    assert [alert.name for alert in engine.reports()[0].alerts] == ["ErrorRateHigh"]


class Cache(AbstractCapability):
    async def before_model_request(self, ctx, request_context):
        raise pai.SkipModelRequest(pai.ModelResponse([pai.TextPart("cached")]))


class Fussy(AbstractCapability):
    async def after_model_request(self, ctx, *, request_context, response):
        if ctx.run_step == 1:
            raise pai.ModelRetry("again")
        return response


class ToolCache(AbstractCapability):
    async def before_tool_execute(self, ctx, **_):
        raise pai.SkipToolExecution("cached")


@pytest.mark.parametrize("first", [True, False])
@pytest.mark.parametrize("run", [whole, handled])
def test_other_hooks_may_skip_or_retry_a_request(wire, run, first):
    with wire.tab.turn():
        assert asyncio.run(run(pai_agent(pai_model("down"), Cache(), first=first))) == "cached"
        assert asyncio.run(run(pai_agent(pai_model("up"), Fussy(), first=first))) == "up"
    assert calls(wire) == [("up", None)] * 2


@pytest.mark.parametrize("first", [True, False])
def test_a_cache_may_answer_for_a_guarded_tool(wire, first):
    agent = pai_agent(AnyToolModel(), ToolCache(), first=first)
    agent.tool_plain(lambda: 1 / 0, name="lookup")
    with wire.tab.turn(), Task(["lookup"]) as task:
        assert "cached" in asyncio.run(whole(agent))
    assert (task.handoff, [tool["status"] for tool in wire.events("tool")]) == (None, ["ok"])


@WAYS
def test_the_model_knob_leaves_pydantic_ais_fallbacks_working(wire, run):
    own, backup, models = pai_model("own"), pai_model("backup"), {"knob": pai_model("down")}
    with wire.tab.turn():
        for first in True, False:
            agent = pai_agent(own, ModelFallback(backup), first=first, models=models)
            assert asyncio.run(run(agent)) == "backup"
        assert calls(wire) == [("down", "retryable"), ("backup", None)] * 2
        assert asyncio.run(run(pai_agent(FallbackModel(own, backup), models=models))) == "own"


@WAYS
def test_a_wrapped_client_below_a_framework_counts_once(provider, run):
    client = openai.AsyncOpenAI(base_url=provider.url, api_key="dummy", max_retries=0)
    wire = Wire()
    model = OpenAIChatModel("cut", provider=OpenAIProvider(openai_client=wrap(client, wire.tab)))
    with wire.tab, wire.tab.turn():
        asyncio.run(run(pai_agent(model)))
    assert [(c["tokens_in"], c["truncated"]) for c in wire.events("call")] == [(7, "marked")]


class ChatModel(GenericFakeChatModel):
    model: str

    def _generate(self, *arguments, **options):
        if self.model == "down":
            raise ConnectionError
        return super()._generate(*arguments, **options)

    async def _agenerate(self, *arguments, **options):
        if self.model == "hangs":
            await hang()
        return self._generate(*arguments)


def lc_model(name):
    return ChatModel(model=name, messages=iter(lambda: AIMessage(name), None))


def lc_agent(model, *others, first=True, **options):
    ours = langchain.Trimtab(guarded=False, **options)
    return create_agent(model, middleware=[ours, *others] if first else [*others, ours])


@pytest.fixture(params=["sync", "async"])
def invoke(request):
    def reply(agent):
        sync = request.param == "sync"
        state = agent.invoke(HELLO) if sync else asyncio.run(agent.ainvoke(HELLO))
        return state["messages"][-1].text

    return reply


@pytest.mark.parametrize("first", [True, False])
def test_each_attempt_of_langchains_retries_fails_under_the_knob(wire, invoke, first):
    retry = lc.ModelRetryMiddleware(initial_delay=0)
    with wire.tab.turn():
        invoke(lc_agent(lc_model("own"), retry, first=first, models={"knob": lc_model("down")}))
    assert calls(wire) == [("down", "retryable")] * 3


@pytest.mark.parametrize("first", [True, False])
@pytest.mark.parametrize("backup", ["backup", "own"])
def test_the_model_knob_leaves_langchains_fallback_working(wire, invoke, first, backup):
    models = {name: lc_model(name) for name in ("own", "backup")} | {"knob": lc_model("down")}
    fallback = lc.ModelFallbackMiddleware(models[backup])
    prompt = lc.dynamic_prompt(lambda request: "Be brief.")  # it makes a new request each time
    agent = lc_agent(models["own"], fallback, prompt, first=first, models=models)
    with wire.tab.turn():
        assert [invoke(agent), invoke(agent)] == [backup] * 2
    assert calls(wire) == [("down", "retryable"), (backup, None)] * 2


def test_a_langchain_model_that_hangs_until_a_timeout_is_a_failed_call(wire):
    with pytest.raises(TimeoutError), wire.tab.turn():
        asyncio.run(timed_out(lc_agent(lc_model("hangs")).ainvoke(HELLO)))
    assert calls(wire) == [("hangs", "retryable")]


def test_langchain_middleware_that_answers_by_itself_makes_no_call(wire, invoke):
    class Cached(lc.AgentMiddleware):
        def wrap_model_call(self, request, handler):
            return AIMessage("cached")

        async def awrap_model_call(self, request, handler):
            return AIMessage("cached")

    with wire.tab.turn():
        assert invoke(lc_agent(lc_model("down"), Cached())) == "cached"
    assert calls(wire) == []


def test_knobs_reach_ollama_beside_its_own_options(provider, invoke):
    model = ChatOllama(model="cut", base_url=provider.url, num_ctx=512, temperature=0.9)
    wire = Wire({"temperature": 0.2, "top_p": 0.5, "max_tokens": 64})
    with wire.tab, wire.tab.turn():
        assert invoke(lc_agent(model)) == "hi"
    options = {"num_ctx": 512, "temperature": 0.2, "top_p": 0.5, "num_predict": 64}
    assert (provider.bodies[0]["options"], model.temperature) == (options, 0.9)
    assert [(c["tokens_in"], c["truncated"]) for c in wire.events("call")] == [(7, "marked")]
