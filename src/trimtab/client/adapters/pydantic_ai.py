"""Knobs and the guard as a pydantic-ai capability. It adds no node and no model request."""

from collections.abc import Awaitable, Callable, Collection, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, cast

from pydantic_ai import ModelResponse, ModelSettings, RunContext, TextPart, ToolCallPart
from pydantic_ai import exceptions as signals
from pydantic_ai.capabilities import AbstractCapability
from pydantic_ai.models import Model, ModelRequestContext
from pydantic_ai.tools import ToolDefinition

from trimtab.client.adapters import shared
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
        with shared.model_call(task) as call:
            response = await handler(request_context)
            call["model"] = response.model_name
            call["tokens_in"] = response.usage.input_tokens
            call["tokens_out"] = response.usage.output_tokens
        return response

    async def before_model_request(
        self, ctx: RunContext[Any], request_context: ModelRequestContext
    ) -> ModelRequestContext:
        request = request_context
        request.model = shared.knob_model(self.models) or request.model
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
