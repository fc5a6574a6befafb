"""Running a tool: its timeout, its retries, and its fallback."""

import asyncio
import contextvars
import inspect
import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any

import tenacity

from trimtab.client.errors import classify, retry_after
from trimtab.client.guard.results import Halt
from trimtab.client.guard.steps import Step, running
from trimtab.client.guard.tools import Function, Tool

LONGEST_PAUSE = 10.0  # seconds
LONGEST_RETRY_AFTER = 60.0  # seconds; a user waits, so a server that asks for more is not retried
RATE_LIMIT_PATIENCE = 5  # times the usual back-off; a quota refills slower than a blip passes


class Attempts:
    """`next_step` runs before each attempt, and raises Halt if the call may not go on."""

    def __init__(self, tool: Tool, args: dict[str, Any], next_step: Callable[[], Step]) -> None:
        self._tool, self._args, self._next_step = tool, args, next_step

    def run(self, function: Function) -> tuple[Any, Step]:
        try:
            return tenacity.Retrying(**self._policy())(self._once, function)
        except Exception as error:
            if (fallback := self._fallback_for(error)) is None:
                raise
            return self._once(fallback)

    async def arun(self, function: Function) -> tuple[Any, Step]:
        try:
            return await tenacity.AsyncRetrying(**self._policy())(self._aonce, function)
        except Exception as error:
            if (fallback := self._fallback_for(error)) is None:
                raise
            return await self._aonce(fallback)

    def _policy(self) -> dict[str, Any]:
        def pause(attempt: tenacity.RetryCallState) -> float:
            error = attempt.outcome.exception() if attempt.outcome else None
            limited = error is not None and classify(error) == "rate_limit"
            first = self._tool.backoff * (RATE_LIMIT_PATIENCE if limited else 1)
            own = tenacity.wait_random_exponential(2 * first, LONGEST_PAUSE, min=first)(attempt)
            return max(own, retry_after(error) if error is not None else 0.0)

        def is_worth_retrying(error: BaseException) -> bool:
            may_repeat = isinstance(error, Exception) and self._may_repeat(error)
            return may_repeat and retry_after(error) <= LONGEST_RETRY_AFTER

        return {
            "retry": tenacity.retry_if_exception(is_worth_retrying),
            "stop": tenacity.stop_after_attempt(self._tool.attempts),
            "wait": pause,
            "reraise": True,
        }

    def _may_repeat(self, error: BaseException) -> bool:
        """A write that timed out may have happened. One that was rate-limited has not."""
        kind = classify(error)
        return kind == "rate_limit" or (kind == "retryable" and self._is_repeatable)

    def _fallback_for(self, error: Exception) -> Function | None:
        """Bad arguments would fail again, and a refusal must not be worked around."""
        broken = classify(error) == "fatal" and self._is_repeatable and not isinstance(error, Halt)
        return self._tool.fallback if broken or self._may_repeat(error) else None

    @property
    def _is_repeatable(self) -> bool:
        return self._tool.effect == "read" or self._tool.idempotent

    def _once(self, function: Function) -> tuple[Any, Step]:
        step, timeout = self._next_step(), self._tool.timeout
        token = running.set(step)
        try:
            if timeout is None:
                value = function(**self._args)
            else:
                value = _in_thread(function, self._args).result(timeout)
        finally:
            running.reset(token)
        if inspect.iscoroutine(value):  # from a wrapper that hid an async function
            value.close()
            raise TypeError(f"{self._tool.name} is async: use acall")
        return value, step

    async def _aonce(self, function: Function) -> tuple[Any, Step]:
        step = self._next_step()
        token = running.set(step)
        try:
            async with asyncio.timeout(self._tool.timeout):
                if inspect.iscoroutinefunction(function):
                    return await function(**self._args), step
                value = await asyncio.wrap_future(_in_thread(function, self._args))
                return (await value if inspect.isawaitable(value) else value), step
        finally:
            running.reset(token)


def _in_thread(function: Function, args: dict[str, Any]) -> Future[Any]:
    """A thread cannot be killed, so each has its own: a hung one starves no pool and no exit."""
    outcome: Future[Any] = Future()
    outcome.set_running_or_notify_cancel()

    def work() -> None:
        try:
            outcome.set_result(function(**args))
        except BaseException as error:
            outcome.set_exception(error)

    context = contextvars.copy_context()
    threading.Thread(target=context.run, args=[work], name="trimtab-tool", daemon=True).start()
    return outcome
