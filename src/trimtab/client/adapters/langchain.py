"""Knobs and the guard as LangChain middleware. It only wraps calls, so it adds no graph node."""

import contextlib
from collections.abc import Awaitable, Callable, Collection, Iterator, Mapping
from typing import Any, TypeAlias
from weakref import WeakValueDictionary

from langchain.agents.middleware import (
    AgentMiddleware,
    ModelRequest,
    ModelResponse,
    ToolCallRequest,
)
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, ToolMessage
from langchain_core.tools import BaseTool
from langchain_core.utils.function_calling import convert_to_openai_tool
from langgraph.errors import GraphBubbleUp, GraphInterrupt
from langgraph.types import Command, interrupt

from trimtab.client.adapters import shared
from trimtab.client.adapters.langchain_calls import recorded
from trimtab.client.errors import ToolError
from trimtab.client.guard.results import Halt, Result
from trimtab.client.guard.task import Call

Reply: TypeAlias = ToolMessage | Command[Any]

_SPELLINGS = {"max_tokens": ["max_tokens", "max_output_tokens", "num_predict"]}
# Requests that the knob's model failed, by their step's runtime, while the step holds on to them.
_failed: WeakValueDictionary[int, ModelRequest[Any]] = WeakValueDictionary()


class Trimtab(AgentMiddleware[Any, Any]):
    """Applies the current turn's knobs and the current task's gates.

    Knobs named in `settings` become model settings, and the knob `model` picks from `models`.
    In a graph of your own, give `wrap_tool_call` and `awrap_tool_call` to its `ToolNode`.
    """

    def __init__(
        self,
        settings: Collection[str] = shared.USUAL_SETTINGS,
        models: Mapping[str, BaseChatModel] | None = None,
        guarded: bool = True,
    ) -> None:
        self._settings, self._models, self._guarded = settings, models or {}, guarded

    def wrap_model_call(
        self, request: ModelRequest[Any], handler: Callable[[ModelRequest[Any]], ModelResponse[Any]]
    ) -> ModelResponse[Any] | AIMessage:
        task = shared.running_task(self._guarded)
        if not task.proceed():
            return AIMessage(task.refusal or task.stopped)
        with self._steered(request) as steered, recorded(task):
            return handler(steered)

    async def awrap_model_call(
        self,
        request: ModelRequest[Any],
        handler: Callable[[ModelRequest[Any]], Awaitable[ModelResponse[Any]]],
    ) -> ModelResponse[Any] | AIMessage:
        task = shared.running_task(self._guarded)
        if not task.proceed():
            return AIMessage(task.refusal or task.stopped)
        with self._steered(request) as steered, recorded(task):
            return await handler(steered)

    def wrap_tool_call(
        self, request: ToolCallRequest, handler: Callable[[ToolCallRequest], Reply]
    ) -> Reply:
        def run(**_: Any) -> Any:
            with _past_the_guard():
                return use.take(handler(use.corrected()))

        use = _ToolUse(request, self._guarded)
        with use.outcome():
            use.result = use.task._run(use.screen(), run, use.confirmation())
        return use.reply()

    async def awrap_tool_call(
        self, request: ToolCallRequest, handler: Callable[[ToolCallRequest], Awaitable[Reply]]
    ) -> Reply:
        async def run(**_: Any) -> Any:
            with _past_the_guard():
                return use.take(await handler(use.corrected()))

        use = _ToolUse(request, self._guarded)
        with use.outcome():
            use.result = await use.task._arun(use.screen(), run, use.confirmation())
        return use.reply()

    @contextlib.contextmanager
    def _steered(self, request: ModelRequest[Any]) -> Iterator[ModelRequest[Any]]:
        chosen = None if _is_fallback(request) else shared.knob_model(self._models)
        model, settings = chosen or request.model, dict(request.model_settings)
        for name, value in shared.knob_settings(self._settings).items():
            if field := _field_for(name, model):
                model = model.model_copy(update={field: value})
                settings.pop(name, None)
            else:
                settings[name] = value
        tools = [each for each in request.tools if shared.is_offered(_name(each))]
        try:
            yield request.override(model=model, model_settings=settings, tools=tools)
        except Exception:
            if chosen is not None:
                _failed[id(request.runtime)] = request
            raise


def _is_fallback(request: ModelRequest[Any]) -> bool:
    """The knob's model failed in this step, and outer middleware has changed the request since."""
    return _failed.get(id(request.runtime), request) is not request


def _field_for(setting: str, model: BaseChatModel) -> str | None:
    """Every model reads its own fields, but some, such as Ollama's, refuse them as arguments."""
    fields = getattr(type(model), "model_fields", ())
    return next((name for name in _SPELLINGS.get(setting, [setting]) if name in fields), None)


class _ToolUse:
    """The parts of one tool call that sync and async code share."""

    result: Result

    def __init__(self, request: ToolCallRequest, guarded: bool) -> None:
        self.task = shared.running_task(guarded, request.tool_call["name"])
        self._request, self._asked = request, request.tool_call
        self._reply: Reply | None = None  # stays None if a fallback answered

    def screen(self) -> Call:
        tool = self._request.tool
        schema = convert_to_openai_tool(tool)["function"].get("parameters") if tool else None
        self._call = self.task._screen(self._asked["name"], self._asked["args"], schema)
        return self._call

    def confirmation(self) -> object:
        """Interrupts the graph. Only the token resumes it, so a yes cannot reach another call."""
        call = self._call
        if call.tool.effect != "dangerous":
            return None
        token = self.task._token(call)
        return interrupt({"tool": call.tool.name, "args": call.args, "confirmation": token})

    def corrected(self) -> ToolCallRequest:
        return self._request.override(tool_call={**self._asked, "args": self._call.args})

    def take(self, reply: Reply) -> Any:
        """The tool's value. Its message also holds a call id, which would hide a loop."""
        if isinstance(reply, ToolMessage) and reply.status == "error":
            raise ToolError(reply.text, "parameter")
        self._reply = reply
        return reply.content if isinstance(reply, ToolMessage) else reply

    @contextlib.contextmanager
    def outcome(self) -> Iterator[None]:
        try:
            yield
        except Halt as halt:
            self.result = halt.result
        except GraphInterrupt:
            self.task._report("confirmation", "blocked")
            self.task._pause(self._call)
            raise
        except shared.Interruption as interruption:
            if isinstance(interruption.signal, GraphInterrupt):
                self.task._pause(self._call)
            raise interruption.signal from None

    def reply(self) -> Reply:
        result, asked = self.result, self._asked
        if not isinstance(result.error, ToolError):
            shared.raise_if_unguarded(result)
        if result.status == "ok" and isinstance(self._reply, ToolMessage):
            return self._reply.model_copy(update={"content": result.value})
        if result.status == "ok" and self._reply is not None:
            return self._reply
        status = "success" if result.status == "ok" else "error"
        return ToolMessage(result.text, name=asked["name"], tool_call_id=asked["id"], status=status)


@contextlib.contextmanager
def _past_the_guard() -> Iterator[None]:
    try:
        yield
    except GraphBubbleUp as signal:
        raise shared.Interruption(signal) from None


def _name(tool: BaseTool | dict[str, Any]) -> object:
    """A provider's own tool is a mapping, and may have only a type."""
    if isinstance(tool, BaseTool):
        return tool.name
    return tool.get("function", tool).get("name") or tool.get("type")
