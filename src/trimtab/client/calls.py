"""One model call from its start to its end, as every adapter records it."""

import contextlib
import time
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from typing import Any, Protocol, Self

from trimtab.wire.events import ErrorClass

# How providers say that a reply stopped at a limit on its length.
_LENGTH_LIMITS = {"length", "max_tokens", "max_output_tokens", "model_context_window_exceeded"}


class Spender(Protocol):
    def spend(self, *, tokens: int) -> None: ...


# That of the guard's running task. It is kept here because the guard may not be installed.
current_budget: ContextVar[Spender | None] = ContextVar("trimtab.budget", default=None)
is_recording: ContextVar[bool] = ContextVar("trimtab.recording", default=False)


@contextlib.contextmanager
def recording() -> Iterator[None]:
    """A framework's adapter has this call in hand, so a wrapped SDK client below leaves it be."""
    token = is_recording.set(True)
    try:
        yield
    finally:
        is_recording.reset(token)


class ModelCall:
    """`record` takes what `Turn.call` does, and is called once, however the call ends."""

    def __init__(self, record: Callable[..., None], model: str | None) -> None:
        self.stop_reason: str | None = None
        self._record = record
        self._fields: dict[str, Any] = {"model": model}
        self._began = time.perf_counter()
        self._finished = False

    def note(
        self,
        model: str | None = None,
        tokens_in: int | None = None,
        tokens_out: int | None = None,
        stop_reason: str | None = None,
    ) -> None:
        """What a reply says of itself. A stream says it piece by piece."""
        said = {"model": model or None, "tokens_in": tokens_in, "tokens_out": tokens_out}
        self._fields.update((name, value) for name, value in said.items() if value is not None)
        self.stop_reason = stop_reason or self.stop_reason

    def finish(
        self, error: ErrorClass | BaseException | None = None, ended: float | None = None
    ) -> None:
        if self._finished:
            return
        self._finished = True
        if str(self.stop_reason).lower() in _LENGTH_LIMITS:
            self._fields["truncated"] = "marked"
        latency = (ended or time.perf_counter()) - self._began
        self._record(**self._fields, latency=latency, error=error)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        self.finish(error)
