"""Knobs and the guard as a pydantic-ai capability. It adds no node and no model request."""

import contextlib
import copy
from collections.abc import AsyncGenerator, Awaitable, Callable, Collection, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, cast

from pydantic_ai import ModelResponse, ModelSettings, RunContext, TextPart, ToolCallPart
from pydantic_ai import exceptions as signals
from pydantic_ai.capabilities import AbstractCapability
from pydantic_ai.models import Model, ModelRequestContext, StreamedResponse
from pydantic_ai.models.fallback import FallbackModel
from pydantic_ai.models.wrapper import WrapperModel
from pydantic_ai.tools import ToolDefinition

from trimtab.client.adapters import shared
from trimtab.client.calls import ModelCall, recording
from trimtab.client.errors import ToolError
from trimtab.client.guard.results import Halt
from trimtab.client.guard.task import Call

_PAUSES = (signals.ApprovalRequired, signals.CallDeferred)
_FOR_THE_MODEL = (
    signals.ModelRetry,
    signals.ToolRetryError,
    signals.ToolFailed,
    signals.ToolFailedError,
    signals.ToolRetriesExceeded,
)


@dataclass
class Trimtab(AbstractCapability[Any]):
    """Applies the current turn's knobs and the current task's gates.

    Knobs named in `settings` become model settings, and the knob `model` picks from `models`.
    """

    settings: Collection[str] = shared.USUAL_SETTINGS
    models: Mapping[str, Model] = field(default_factory=dict)
    guarded: bool = True

    async def wrap_model_request(
        self,
        ctx: RunContext[Any],
        *,
        request_context: ModelRequestContext,
        handler: Callable[[ModelRequestContext], Awaitable[ModelResponse]],
    ) -> ModelResponse:
        task = shared.running_task(self.guarded)
        if not task.proceed():
            last_word = task.refusal or task.stopped or ""
            wanted = request_context.model_request_parameters
            if not (wanted.allow_text_output and wanted.output_mode in ("text", "tool")):
                raise signals.AgentRunError(last_word)
            return ModelResponse([TextPart(last_word)])
        return await handler(request_context)

    def get_wrapper_model(self, model: Model) -> Model:
        return _Recorded(model)

    async def before_model_request(
        self, ctx: RunContext[Any], request_context: ModelRequestContext
    ) -> ModelRequestContext:
        request = request_context
        if chosen := shared.knob_model(self.models):
            request.model = _in_place_of(request.model, chosen)
        if settings := shared.knob_settings(self.settings):
            request.model_settings = cast(
                ModelSettings, {**(request.model_settings or {}), **settings}
            )
        # Hidden here and not in `prepare_tools`, so that a stray call still meets the gate.
        parameters = request.model_request_parameters
        offered = [each for each in parameters.function_tools if shared.is_offered(each.name)]
        request.model_request_parameters = replace(parameters, function_tools=offered)
        return request

    async def before_tool_validate(
        self,
        ctx: RunContext[Any],
        *,
        call: ToolCallPart,
        tool_def: ToolDefinition,
        args: str | dict[str, Any],
    ) -> dict[str, Any]:
        task = shared.running_task(self.guarded, tool_def.name)
        try:
            return task._screen(tool_def.name, args, tool_def.parameters_json_schema).args
        except Halt as halt:
            raise signals.ToolFailed(halt.result.text) from None

    async def wrap_tool_execute(
        self,
        ctx: RunContext[Any],
        *,
        call: ToolCallPart,
        tool_def: ToolDefinition,
        args: dict[str, Any],
        handler: Callable[[dict[str, Any]], Awaitable[Any]],
    ) -> Any:
        async def run(**keywords: Any) -> Any:
            try:
                return await handler(keywords)
            except signals.SkipToolExecution as answered:  # by a cache, say
                return answered.result
            except (*_PAUSES, *_FOR_THE_MODEL) as signal:
                raise shared.Interruption(signal) from None

        task = shared.running_task(self.guarded, tool_def.name)
        screened = Call(task._offered[tool_def.name], args, args)
        # The framework ties an approval to one call's arguments, so it can stand for the token.
        confirmation = task._token(screened) if ctx.tool_call_approved else None
        try:
            result = await task._arun(screened, run, confirmation)
        except shared.Interruption as interruption:
            if isinstance(interruption.signal, _PAUSES):
                task._pause(screened)
            else:
                task._fail(screened, ToolError("", "parameter"))
            raise interruption.signal from None
        if result.status == "confirm":
            raise signals.ApprovalRequired({"args": result.args})
        shared.raise_if_unguarded(result)
        if result.status != "ok":
            raise signals.ToolFailed(result.text)
        return result.value


class _Recorded(WrapperModel):
    """Records each attempt where it meets the model.

    Hooks cannot: they also see what other hooks raise, skip or recover, and a stream that fails
    reaches them only as a cancellation.
    """

    async def request(self, *args: Any, **options: Any) -> ModelResponse:
        with self._begin() as call, recording():
            response = await super().request(*args, **options)
            _read(response, call)
        return response

    @contextlib.asynccontextmanager
    async def request_stream(self, *args: Any, **options: Any) -> AsyncGenerator[StreamedResponse]:
        with self._begin() as call:
            async with contextlib.AsyncExitStack() as stack:
                with recording():
                    opening = self.wrapped.request_stream(*args, **options)
                    stream = await stack.enter_async_context(opening)
                try:
                    yield stream
                finally:
                    _read(stream.get(), call)

    def _begin(self) -> ModelCall:
        return ModelCall(shared.running_task(guarded=False).spend, self.model_name)


def _read(response: ModelResponse, call: ModelCall) -> None:
    usage = response.usage
    call.note(response.model_name, stop_reason=response.finish_reason)
    if usage.input_tokens or usage.output_tokens:  # or else the provider has not said
        call.note(tokens_in=usage.input_tokens, tokens_out=usage.output_tokens)


def _in_place_of(own: Model, chosen: Model) -> Model:
    """The knob picks the first model to try, and the agent keeps its fallbacks."""
    if not isinstance(own, FallbackModel) or isinstance(chosen, FallbackModel):
        return chosen
    steered = copy.copy(own)
    steered.models = [chosen, *(each for each in own.models if each is not chosen)]
    return steered
