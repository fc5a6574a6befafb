"""One set of behaviours, on each real framework with a scripted model."""

import asyncio
import json
from typing import Annotated, Literal

import pydantic_ai as pai
import pytest
from langchain.agents import create_agent
from langchain_core.language_models import GenericFakeChatModel
from langchain_core.messages import AIMessage, ToolMessage
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode
from langgraph.types import Command, interrupt
from pydantic import Field
from pydantic_ai.models.function import FunctionModel
from pydantic_ai.models.test import TestModel as AnyToolModel

from tests.support.client import Wire
from trimtab.client.adapters import langchain, pydantic_ai
from trimtab.client.guard import Budget, Guard, Task, Tool, current_step

RAN = []


def set_language(language: Literal["en_US", "zh_CN"], volume: Annotated[int, Field(le=100)] = 5):
    """Set the language."""
    RAN.append(language)
    return "set"


def lookup():
    """Fails once, then gives a long answer."""
    RAN.append("lookup")
    if len(RAN) == 1:
        raise ConnectionError
    return {"id": 1, "body": "x" * 500}


def restart(screen: str):
    """Restart a screen."""
    RAN.append((screen, bool(current_step().idempotency_key)))
    return "restarted"


def crash():
    """Always fails."""
    raise ZeroDivisionError("a secret")


TOOLS = [set_language, lookup, restart, crash]
GUARD = Guard(
    {
        "display": [
            Tool("set_language", aliases={"language": {"English": "en_US"}}),
            Tool("lookup", effect="read", backoff=0.001, max_size=60),
            "crash",
        ],
        "power": [Tool("restart", effect="dangerous")],
    },
    classify=str,
    budget=Budget(calls=8),
)


class PydanticAI:
    """`requests` holds each model request's model, tools and settings; `replies` tool replies."""

    def __init__(self, calls, **options):
        self.requests, self._calls = [], list(calls)
        adapter = pydantic_ai.Trimtab(models={"large": self._model("large")}, **options)
        outputs = [str, pai.DeferredToolRequests]
        self.agent = pai.Agent(
            self._model("own"), tools=TOOLS, capabilities=[adapter], output_type=outputs
        )

    def _model(self, name):
        def answer(messages, info):
            offered = [each.name for each in info.function_tools]
            self.requests.append((name, offered, dict(info.model_settings or {})))
            part = pai.ToolCallPart(*self._calls.pop(0)) if self._calls else pai.TextPart("done")
            return pai.ModelResponse(
                [part], usage=pai.RequestUsage(input_tokens=7, output_tokens=2)
            )

        return FunctionModel(answer, model_name=name)

    def run(self, prompt="hello", **options):
        self._last = asyncio.run(self.agent.run(prompt, **options))
        parts = [part for message in self._last.all_messages() for part in message.parts]
        self.replies = [p.model_response_str() for p in parts if isinstance(p, pai.ToolReturnPart)]
        return self._last.output

    def answer(self, agreed):
        approvals = {call.tool_call_id: agreed for call in self._last.output.approvals}
        results = pai.DeferredToolResults(approvals=approvals)
        return self.run(
            None, message_history=self._last.all_messages(), deferred_tool_results=results
        )


class LangChain:
    def __init__(self, calls, **options):
        self.requests, self._calls = [], list(calls)
        adapter = langchain.Trimtab(models={"large": self._model("large")}, **options)
        self.agent = create_agent(
            self._model("own"), TOOLS, middleware=[adapter], checkpointer=InMemorySaver()
        )

    def _model(self, name):
        requests, calls = self.requests, self._calls

        def answers():
            while True:
                asked = [{"name": n, "args": a, "id": f"c{len(calls)}"} for n, a in calls[:1]]
                del calls[:1]
                usage = {"input_tokens": 7, "output_tokens": 2, "total_tokens": 9}
                yield AIMessage("" if asked else "done", tool_calls=asked, usage_metadata=usage)

        class Model(GenericFakeChatModel):
            def bind_tools(self, tools, tool_choice=None, **settings):
                requests.append((name, [each.name for each in tools], settings))
                return self

        return Model(messages=answers())

    def _invoke(self, request, config):
        return self.agent.invoke(request, config)

    def run(self, request=None):
        request = request or {"messages": [("user", "hello")]}
        self._last = self._invoke(request, {"configurable": {"thread_id": "1"}})
        self.replies = [m.text for m in self._last["messages"] if isinstance(m, ToolMessage)]
        return self._last["messages"][-1].text

    def answer(self, agreed):
        (pause,) = self._last["__interrupt__"]
        return self.run(Command(resume=pause.value["confirmation"] if agreed else "yes"))


class AsyncLangChain(LangChain):
    def _invoke(self, request, config):
        return asyncio.run(self.agent.ainvoke(request, config))


@pytest.fixture(params=[PydanticAI, LangChain, AsyncLangChain])
def framework(request):
    RAN.clear()
    return request.param


def test_declared_knobs_reach_the_model_and_calls_are_recorded(framework):
    agent, wire = framework([], guarded=False), Wire({"temperature": 0.9, "model": "small", "n": 1})
    with wire.tab:
        for _ in range(2):
            with wire.tab.turn():
                assert agent.run() == "done"
            wire.act(effort=1.0, knobs={"temperature": 0.2, "model": "large", "top_p": 0.1})
        assert [(call["tokens_in"], call["tokens_out"]) for call in wire.events("call")] == [
            (7, 2)
        ] * 2
    everything = [each.__name__ for each in TOOLS]
    assert agent.requests == [
        ("own", everything, {"temperature": 0.9}),
        ("large", everything, {"temperature": 0.2}),
    ]


def test_the_gates_stand_between_the_model_and_the_frameworks_tools(framework, wire):
    agent = framework(
        [
            ("restart", {"screen": "main"}),
            ("set_language", {}),
            ("set_language", {"language": "en_US", "volume": 999}),
            ("set_language", {"language": "English", "extra": 1}),
            ("crash", {}),
        ]
    )
    with wire.tab.turn(), GUARD.begin("display") as task:
        assert agent.run() == "done"
    assert RAN == ["en_US"]
    assert [offered for _, offered, _ in agent.requests] == [
        ["set_language", "lookup", "crash"]
    ] * 6
    expected = ["is not available", "Ask the user", "at most 100", "set", "needs a person"]
    assert all(words in reply for words, reply in zip(expected, agent.replies, strict=True))
    assert isinstance(task.handoff.error, ZeroDivisionError)
    blocked = [gate["gate"] for gate in wire.events("gate") if gate["verdict"] == "blocked"]
    assert blocked == ["tools", "form", "values"]


def test_a_read_is_retried_and_shortened_with_no_extra_model_call(framework):
    agent = framework([("lookup", {})])
    with GUARD.begin("display"):
        agent.run()
    assert (RAN, len(agent.requests)) == (["lookup"] * 2, 2)
    assert json.loads(agent.replies[0]) == {"id": 1, "_omitted": ["body"]}


def test_a_refusal_or_a_loop_ends_the_run_without_the_model(framework):
    agent = framework([("set_language", {"language": "en_US"})] * 20)
    with GUARD.begin("pizza") as task:
        assert (agent.run(), agent.requests) == (task.refusal, [])
    with GUARD.begin("display"):
        assert "kept repeating" in agent.run()
    assert (len(RAN), len(agent.requests)) == (3, 3)


@pytest.mark.parametrize("agreed", [True, False])
def test_a_dangerous_tool_waits_in_the_frameworks_own_approval(framework, wire, agreed):
    agent = framework([("restart", {"screen": "main"})])
    with wire.tab.turn(), GUARD.begin("power"):
        agent.run()
    assert (RAN, [event["status"] for event in wire.events("tool")]) == ([], ["paused"])
    with wire.tab.turn(), GUARD.begin("power"):
        assert agent.answer(agreed) == "done"
    assert [("main", True)] * agreed == RAN
    assert not any("error" in event for event in wire.events())


def test_forgetting_the_guard_is_an_error(framework):
    with pytest.raises(RuntimeError, match="no task is running"):
        framework([]).run()


def test_with_no_guard_errors_stay_the_frameworks_and_modes_still_apply(framework, wire):
    with pytest.raises(ZeroDivisionError), wire.tab.turn():
        framework([("crash", {})], guarded=False).run()
    wire.act(mode="read_only")
    agent = framework([("set_language", {"language": "en_US"})], guarded=False)
    with wire.tab.turn():
        agent.run()
    assert (RAN, "read_only mode" in agent.replies[0]) == ([], True)


def test_the_middleware_adds_no_node_to_the_graph():
    model = GenericFakeChatModel(messages=iter([]))
    plain, adapted = (
        create_agent(model, TOOLS, middleware=middleware).get_graph()
        for middleware in ([], [langchain.Trimtab()])
    )
    assert list(adapted.nodes) == list(plain.nodes)


def test_a_hand_built_graph_is_guarded_and_its_own_interrupts_pass(wire):
    def ask_boss(amount: int):
        """Ask for approval."""
        return interrupt(amount)

    node = ToolNode([ask_boss], wrap_tool_call=langchain.Trimtab().wrap_tool_call)
    graph = StateGraph(MessagesState).add_node("tools", node).add_edge(START, "tools")
    asked = AIMessage("", tool_calls=[{"name": "ask_boss", "args": {"amount": "5"}, "id": "1"}])
    with wire.tab.turn(), Task(["ask_boss"]):
        state = graph.compile(InMemorySaver()).invoke({"messages": [asked]}, {"thread_id": "1"})
    assert state["__interrupt__"][0].value == 5
    assert [event["status"] for event in wire.events("tool")] == ["paused"]


def test_a_tools_own_model_retry_and_a_typed_output_work_in_pydantic_ai(wire):
    agent = pai.Agent(AnyToolModel(), output_type=int, capabilities=[pydantic_ai.Trimtab()])

    @agent.tool
    def fussy(ctx: pai.RunContext, n: int):
        if not ctx.retry:
            raise pai.ModelRetry("again")
        return n

    with wire.tab.turn(), Task(["fussy"]):
        assert agent.run_sync("go").output == 0
    assert [event.get("error") for event in wire.events("tool")] == ["parameter", None]
    with pytest.raises(pai.AgentRunError, match="only help with"), GUARD.begin("pizza"):
        agent.run_sync("go")


def test_a_streamed_run_is_guarded_too(wire):
    async def stream(request):
        with wire.tab.turn(), GUARD.begin(request):
            async with agent.run_stream("go") as run:
                return await run.get_output()

    RAN.clear()
    agent = pai.Agent(AnyToolModel(), tools=[set_language], capabilities=[pydantic_ai.Trimtab()])
    wire.act(mode="read_only")
    assert "read_only mode" in asyncio.run(stream("display"))
    assert "only help with" in asyncio.run(stream("pizza"))
    assert (RAN, [call["tokens_in"] > 0 for call in wire.events("call")]) == ([], [True, True])
