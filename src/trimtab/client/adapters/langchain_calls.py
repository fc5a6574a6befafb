"""Recording each attempt where it meets a LangChain model, through the model's own callbacks.

Middleware sees only what the middleware inside it returns, and that may turn an outage into a
polite message, or answer from a cache.
"""

import contextlib
from collections.abc import Iterator, Mapping
from contextvars import ContextVar
from typing import Any
from uuid import UUID

from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.outputs import LLMResult
from langchain_core.tracers.context import register_configure_hook
from langgraph.errors import GraphBubbleUp

from trimtab.client.calls import ModelCall, recording
from trimtab.client.guard.task import Task

_STOP_REASONS = ("finish_reason", "stop_reason", "stopReason", "done_reason")  # by provider


class _Attempts(BaseCallbackHandler):
    run_inline = True  # or async code would hand each callback to a thread

    def __init__(self, task: Task) -> None:
        self.latest = ModelCall(task.spend, None)  # stands for a failure before any attempt
        self._task = task
        self.running: UUID | None = None

    def on_chat_model_start(
        self, *_: Any, run_id: UUID, metadata: dict[str, Any] | None = None, **__: Any
    ) -> None:
        if self.running is None:  # a model that wraps another makes one call, not two
            self.running = run_id
            self.latest = ModelCall(self._task.spend, (metadata or {}).get("ls_model_name"))

    def on_llm_end(self, response: LLMResult, *, run_id: UUID, **_: Any) -> None:
        if run_id != self.running:
            return
        self.running = None
        with self.latest as call:
            message = getattr(response.generations[0][0], "message", None)
            usage: Mapping[str, Any] = getattr(message, "usage_metadata", None) or {}
            about: Mapping[str, Any] = getattr(message, "response_metadata", {})
            reason = next(filter(None, map(about.get, _STOP_REASONS)), None)
            tokens = usage.get("input_tokens"), usage.get("output_tokens")
            call.note(about.get("model_name"), *tokens, reason)

    def on_llm_error(self, error: BaseException, *, run_id: UUID, **_: Any) -> None:
        if run_id == self.running:
            self.running = None
            self.latest.finish(error)


_attempts: ContextVar[_Attempts | None] = ContextVar("trimtab.attempts", default=None)
register_configure_hook(_attempts, inheritable=True)


@contextlib.contextmanager
def recorded(task: Task) -> Iterator[None]:
    token = _attempts.set(attempts := _Attempts(task))
    try:
        with recording():
            yield
    except GraphBubbleUp:
        raise
    except BaseException as error:
        attempts.latest.finish(error)  # if no callback has: a cancellation makes none
        raise
    finally:
        _attempts.reset(token)
        if attempts.running is not None:  # inner middleware gave up on it
            attempts.latest.finish(GeneratorExit())
