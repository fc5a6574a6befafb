"""The real OpenAI and Anthropic SDKs, wrapped, against a local server."""

import asyncio
import contextlib
import functools
import gc
import inspect
import operator

import anthropic
import httpx2
import openai
import pydantic
import pytest

import trimtab
from tests.support.client import Wire
from trimtab.client.adapters import anthropic as anthropic_adapter
from trimtab.client.adapters import openai as openai_adapter
from trimtab.client.guard import Budget, Task

ASKED = [{"role": "user", "content": "hello"}]
APIS = {
    "chat": ("chat.completions", {"messages": ASKED}),
    "responses": ("responses", {"input": "hello"}),
    "messages": ("messages", {"messages": ASKED, "max_tokens": 50}),
}
FAILURES = (openai.APIError, anthropic.APIError, httpx2.TransportError)


async def done(value):
    return await value if inspect.isawaitable(value) else value


async def chunks(stream, most=None):
    taken = []
    with contextlib.suppress(StopIteration, StopAsyncIteration):
        while len(taken) != most:
            taken.append(await anext(stream) if hasattr(stream, "__anext__") else next(stream))
    return taken


@contextlib.asynccontextmanager
async def entered(manager):
    async with contextlib.AsyncExitStack() as stack:
        is_async = hasattr(manager, "__aenter__")
        yield await done((stack.enter_async_context if is_async else stack.enter_context)(manager))


class Sdk:
    """One API of a sync or async client, driven from async code."""

    def __init__(self, api, is_async, url, tab, **options):
        self.api, (self._path, self._arguments) = api, APIS[api]
        http = (httpx2.AsyncClient if is_async else httpx2.Client)(verify=False, trust_env=False)
        how = {"base_url": url, "api_key": "dummy", "http_client": http}
        if api == "messages":
            self.plain = (anthropic.AsyncAnthropic if is_async else anthropic.Anthropic)(**how)
            wrapped = anthropic_adapter.wrap(self.plain, tab, **options)
        else:
            self.plain = (openai.AsyncOpenAI if is_async else openai.OpenAI)(**how)
            wrapped = openai_adapter.wrap(self.plain, tab, **options)
        self.client = wrapped.with_options(max_retries=0)

    def method(self, name, client=None):
        found = operator.attrgetter(f"{self._path}.{name}")(client or self.client)
        return functools.partial(found, **self._arguments)

    async def ask(self, model, way="whole", **options):
        if way == "helper":
            async with entered(self.method("stream")(model=model, **options)) as stream:
                return await chunks(stream)
        options |= {"model": model} | ({"stream": True} if "stream" in way else {})
        if way == "streamed body":
            async with entered(self.method("with_streaming_response.create")(**options)) as raw:
                return await chunks(await done(raw.parse()))
        reply = await done(self.method("with_raw_response." * ("raw" in way) + "create")(**options))
        if way == "raw stream":
            reply = await done(reply.parse())
        return await chunks(reply) if "stream" in way else reply


@pytest.fixture
def wire():
    wire = Wire()
    with wire.tab:
        yield wire


@pytest.fixture(params=[(api, kind) for api in APIS for kind in ("sync", "async")], ids="-".join)
def make(request, provider):
    api, kind = request.param
    return functools.partial(Sdk, api, kind == "async", provider.url)


@pytest.fixture
def sdk(make, wire):
    return make(wire.tab)


def outcomes(events):
    return [each.get("error") or ("cancelled" if "cancelled" in each else "ok") for each in events]


def test_every_way_to_call_is_one_call_in_a_turn_of_its_own(sdk, wire):
    async def main():
        for way in "whole", "raw", "stream", "helper":
            await sdk.ask("small", way)
        usage = {"stream_options": {"include_usage": True}} if sdk.api == "chat" else {}
        for way in "raw stream", "streamed body":
            await sdk.ask("small", way, **usage)

    asyncio.run(main())
    calls, turns = wire.events("call"), wire.events("turn")
    assert [(c["model"], c["tokens_in"], c["tokens_out"]) for c in calls] == [("small-1", 7, 2)] * 6
    assert [call["turn"] for call in calls] == [turn["id"] for turn in turns]
    assert all(0 < c["latency"] <= t["latency"] for c, t in zip(calls, turns, strict=True))
    assert outcomes(wire.events()) == ["ok"] * 12
    assert not any("truncated" in call for call in calls)


def test_the_agent_gets_what_the_plain_client_gives_and_that_one_records_nothing(sdk, wire):
    async def main():
        plain = await done(sdk.method("create", sdk.plain)(model="small", stream=True))
        wrapped = await done(sdk.method("create")(model="small", stream=True))
        assert type(wrapped) is type(plain)
        assert await chunks(wrapped) == await chunks(plain)

    asyncio.run(main())
    assert isinstance(sdk.client, type(sdk.plain))
    assert len(wire.events("call")) == 1


def test_calls_join_the_running_turn_and_spend_its_tasks_budget(sdk, wire):
    async def main():
        for way in "whole", "stream":
            await sdk.ask("cut", way)

    with wire.tab.turn() as turn, Task([], budget=Budget(tokens=17)) as task:
        asyncio.run(main())
        assert not task.proceed()
    assert [(c["turn"], c["truncated"]) for c in wire.events("call")] == [(turn.id, "marked")] * 2
    assert len(wire.events("turn")) == 1


def test_failures_have_their_class_before_a_stream_and_inside_it(sdk, wire):
    cases = [("429", "whole"), ("403", "stream"), ("524", "raw"), ("drops", "whole")]
    cases += [("drops", "stream"), ("breaks", "stream"), ("breaks", "helper")]

    async def main():
        for model, way in cases:
            with contextlib.suppress(*FAILURES):
                await sdk.ask(model, way)

    asyncio.run(main())
    expected = ["rate_limit", "permission"] + ["retryable"] * 5
    assert outcomes(wire.events("call")) == outcomes(wire.events("turn")) == expected


def test_a_stream_that_is_left_early_is_cancelled(sdk, wire):
    async def main():
        async with entered(await done(sdk.method("create")(model="a", stream=True))) as stream:
            await chunks(stream, most=1)
        async with entered(sdk.method("stream")(model="a")):
            pass

    asyncio.run(main())
    assert outcomes(wire.events()) == ["cancelled"] * 4
    assert not any("latency" in event for event in wire.events())


@pytest.mark.parametrize("is_async", [False, True])
def test_a_stream_that_is_dropped_is_cancelled(provider, wire, is_async):
    async def main():
        sdk = Sdk("chat", is_async, provider.url, wire.tab)
        await chunks(await done(sdk.method("create")(model="a", stream=True)), most=1)

    asyncio.run(main())
    gc.collect()
    assert outcomes(wire.events()) == ["cancelled"] * 2


@pytest.mark.parametrize("api", ["chat", "messages"])
def test_a_timeout_around_a_call_that_hangs_is_its_failure(provider, wire, api):
    sdk = Sdk(api, True, provider.url, wire.tab)

    async def main():
        running = asyncio.create_task(sdk.ask("hangs"))
        while not provider.bodies:
            await asyncio.sleep(0.001)
        await asyncio.wait_for(running, 0.001)

    with pytest.raises(TimeoutError), wire.tab.turn():
        asyncio.run(main())
    assert outcomes(wire.events()) == ["retryable"] * 2


def test_knobs_that_name_parameters_are_applied_and_no_others(make, provider):
    knobs = {"model": "small", "max_tokens": 5, "service_tier": None, "examples": 3, "tools": 2}
    wire = Wire(knobs)
    sdk, narrow = make(wire.tab), make(wire.tab, settings=["service_tier"])

    async def main():
        await sdk.ask("own")
        wire.act(effort=1.0, knobs={"model": "large", "max_tokens": 9, "service_tier": "auto"})
        await sdk.ask("own", extra_body={"model": "own"})
        await narrow.ask("own")

    with wire.tab:
        asyncio.run(main())
        assert [turn.get("effort") for turn in wire.events("turn")] == [None, 1.0, 1.0]
    limit = "max_output_tokens" if sdk.api == "responses" else "max_tokens"
    sent = [(b["model"], b.get(limit), b.get("service_tier")) for b in provider.bodies]
    own_limit = 50 if sdk.api == "messages" else None
    assert sent == [("small", 5, None), ("large", 9, "auto"), ("own", own_limit, "auto")]
    assert not any({"examples", "tools"} & body.keys() for body in provider.bodies)


def test_the_length_knob_takes_the_name_that_the_request_uses(provider):
    with Wire({"max_tokens": 5, "temperature": 0.2}).tab as tab:
        asyncio.run(Sdk("chat", False, provider.url, tab).ask("a", max_completion_tokens=50))
    expected = {"max_completion_tokens": 5, "temperature": 0.2}
    assert provider.bodies == [{"model": "a", "messages": ASKED} | expected]


def test_the_model_knob_does_not_undo_the_agents_own_fallback(make, provider):
    async def main(sdk):
        for _retry in range(2):
            with pytest.raises(FAILURES):
                await sdk.ask("own")
        await sdk.ask("backup")

    with Wire({"model": "503"}).tab as tab:
        asyncio.run(main(make(tab)))
    assert [body["model"] for body in provider.bodies] == ["503", "503", "backup"]


def test_a_reply_that_parse_refuses_was_still_a_call_and_other_routes_are_not(provider, wire):
    class Answer(pydantic.BaseModel):
        text: str

    client = Sdk("chat", False, provider.url, wire.tab).client
    client = openai_adapter.wrap(client, wire.tab)  # twice counts once
    with pytest.raises(openai.LengthFinishReasonError):
        client.chat.completions.parse(model="cut", messages=ASKED, response_format=Answer)
    with pytest.raises(openai.NotFoundError):
        client.embeddings.create(model="404", input="hello")
    (call,) = wire.events("call")
    assert (call["truncated"], call["tokens_out"], "error" in call) == ("marked", 2, False)


def test_a_reply_may_stream_on_after_its_block(provider, wire):
    client = Sdk("chat", False, provider.url, wire.tab).client
    with wire.tab.turn() as turn:
        reply = turn.stream(client.chat.completions.create(model="a", messages=ASKED, stream=True))
    assert [chunk.choices[0].delta.content for chunk in reply] == ["hi", None]
    assert [event["type"] for event in wire.events()] == ["call", "turn"]


def test_a_client_with_no_agent_is_refused_at_once(provider):
    with trimtab.connect(provider.url) as tab, pytest.raises(ValueError, match="needs an agent"):
        Sdk("chat", False, provider.url, tab)
