"""Following the reply of a wrapped SDK client to its end: whole, streamed or raw.

The agent gets the SDK's own objects. That takes two of its private parts: a request's
`post_parser`, which sees a reply before the helpers that may raise on it, and a stream's
`_iterator`. `tests/client/test_sdks.py` fails when a new version drops one.
"""

import contextlib
import sys
import time
from collections.abc import AsyncIterator, Callable, Iterator
from typing import Any, TypeAlias

from trimtab.client.calls import ModelCall, current_budget
from trimtab.client.transport import log
from trimtab.client.turn import Turn
from trimtab.wire.events import ErrorClass

# Notes what a reply or a chunk says, and gives the class of a failure that the SDK does not raise.
Reader: TypeAlias = Callable[[Any, ModelCall], ErrorClass | None]


class Reply:
    """Records the call, and ends the turn if that was opened for it."""

    def __init__(
        self,
        turn: Turn,
        owns_turn: bool,
        model: str | None,
        read: Reader,
        on_end: Callable[[bool], None],
    ) -> None:
        self._turn, self._owns_turn, self._read, self._on_end = turn, owns_turn, read, on_end
        self._budget = current_budget.get()
        self._call = ModelCall(self._record, model)
        self._failure: ErrorClass | None = None
        self._last_read: float | None = None
        self._stream = self._is_raw = self._adds_usage = False
        self._is_tapped = self._is_pulling = False

    def watch(self, options: Any, *, stream: bool, is_raw: bool, adds_usage: bool) -> None:
        self._stream, self._is_raw, self._adds_usage = stream, is_raw, adds_usage
        parse = options.post_parser if callable(options.post_parser) else lambda reply: reply

        def post_parser(reply: Any) -> Any:
            if not stream:
                self._note(reply)
            elif is_raw:
                self._tap(reply)
            return parse(reply)

        options.post_parser = post_parser

    @contextlib.contextmanager
    def awaited(self) -> Iterator[None]:
        try:
            yield
        except BaseException as error:
            # Once the model has answered, a helper that cannot parse it is the turn's failure.
            self._call.finish(None if self._last_read else error)
            raise

    def take(self, result: Any) -> Any:
        """`result` is what the client's `request` gave."""
        if not self._is_raw and not self._stream:
            self._finish()
        elif not self._is_raw:
            self._tap(result)
            self._on_close(result.response)
        elif self._stream or not result.http_response.is_closed:
            self._on_close(result.http_response)
        else:
            with contextlib.suppress(ValueError):  # the agent meets the same in `parse`
                self._note(result.http_response.json())
            self._finish()
        return result

    def _tap(self, stream: Any) -> None:
        if hasattr(stream, "_iterator"):  # or else the agent asked to parse it as something else
            chunks, self._is_tapped = stream._iterator, True
            is_async = isinstance(chunks, AsyncIterator)
            stream._iterator = self._achunks(chunks) if is_async else self._chunks(chunks)

    def _chunks(self, chunks: Any) -> Iterator[Any]:
        with contextlib.closing(chunks):
            while True:
                with self._pulling():
                    chunk = next(chunks, None)
                if not self._goes_on(chunk):
                    return
                if self._is_shown(chunk):
                    yield chunk

    async def _achunks(self, chunks: Any) -> AsyncIterator[Any]:
        async with contextlib.aclosing(chunks):
            while True:
                with self._pulling():
                    chunk = await anext(chunks, None)
                if not self._goes_on(chunk):
                    return
                if self._is_shown(chunk):
                    yield chunk

    @contextlib.contextmanager
    def _pulling(self) -> Iterator[None]:
        self._is_pulling = True
        try:
            yield
        except BaseException as error:
            self._call.finish(self._failure or error)
            raise
        finally:
            self._is_pulling = False

    def _goes_on(self, chunk: Any) -> bool:
        if chunk is None:
            self._finish()
        else:
            self._note(chunk)
        return chunk is not None

    def _is_shown(self, chunk: Any) -> bool:
        """The chunk of usage that we asked for would break an agent's `chunk.choices[0]`."""
        return not (self._adds_usage and field(chunk, "usage") and not field(chunk, "choices"))

    def _on_close(self, response: Any) -> None:
        """Every way to leave a stream closes its HTTP response, or else drops it."""
        close, aclose = response.close, response.aclose
        guard = _Dropped(self._left)

        def closed() -> None:
            close()
            guard.closed()

        async def aclosed() -> None:
            guard.closed()  # first, since a task that is being cancelled may not get past `await`
            await aclose()

        response.close, response.aclose = closed, aclosed

    def _left(self) -> None:
        if self._is_pulling:  # the SDK closes it before it raises, or gives the last chunks
            return
        was_cut = self._is_tapped or sys.exception() is not None  # of raw bytes we see no more
        if was_cut and not (self._call.stop_reason or self._failure):
            self._call.finish(GeneratorExit())
        else:
            self._finish()

    def _note(self, reply: Any) -> None:
        self._last_read = time.perf_counter()
        try:
            self._failure = self._read(reply, self._call) or self._failure
        except Exception:  # a compatible server may answer in any shape
            log.exception("could not read a model's reply")

    def _finish(self) -> None:
        self._call.finish(self._failure, self._last_read)

    def _record(self, error: ErrorClass | BaseException | None, **fields: Any) -> None:
        turn = self._turn
        turn.call(error=error, **fields)
        if self._budget is not None:
            self._budget.spend(tokens=fields.get("tokens_in", 0) + fields.get("tokens_out", 0))
        self._on_end(error is not None)
        if self._owns_turn:
            turn.error = error if isinstance(error, str) else None
            turn._finish(error if isinstance(error, BaseException) else None)


class _Dropped:
    """Lives as long as the response does."""

    def __init__(self, closed: Callable[[], None]) -> None:
        self.closed = closed

    def __del__(self) -> None:
        self.closed()


def field(reply: Any, *path: str) -> Any:
    """From an SDK's model or from plain JSON. None if anything on the way is missing."""
    for name in path:
        reply = reply.get(name) if isinstance(reply, dict) else getattr(reply, name, None)
    return reply
