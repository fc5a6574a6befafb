"""Iterators that pass on another's items, and say once how it ended."""

import contextvars
import inspect
import types
from collections.abc import AsyncIterable, Awaitable, Callable, Generator, Iterable
from typing import Any, Generic, Self, TypeAlias, TypeVar

T = TypeVar("T")
# Gets None if the items ran out, and GeneratorExit if the reader left before that.
OnEnd: TypeAlias = Callable[[BaseException | None], None]


class _Watched:
    """Not a generator, since one that never starts cannot tell that it was dropped."""

    def __init__(self, context: contextvars.Context, on_end: OnEnd) -> None:
        self._context = context
        self._on_end: OnEnd | None = on_end

    def _end(self, error: BaseException | None) -> None:
        on_end, self._on_end = self._on_end, None
        if on_end is not None:
            on_end(None if isinstance(error, StopIteration | StopAsyncIteration) else error)

    def __del__(self) -> None:
        self._end(GeneratorExit())


class WatchedStream(_Watched, Generic[T]):
    """Each item is made in `context`, whichever thread asks for it."""

    def __init__(self, source: Iterable[T], context: contextvars.Context, on_end: OnEnd) -> None:
        super().__init__(context, on_end)
        self._source, self._items = source, iter(source)

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> T:
        try:
            return self._context.run(next, self._items)
        except BaseException as error:
            self._end(error)
            raise

    def close(self) -> None:
        try:
            self._context.run(getattr(self._source, "close", lambda: None))
        finally:
            self._end(GeneratorExit())


class AsyncWatchedStream(_Watched, Generic[T]):
    def __init__(
        self, source: AsyncIterable[T], context: contextvars.Context, on_end: OnEnd
    ) -> None:
        super().__init__(context, on_end)
        self._source, self._items = source, aiter(source)

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> T:
        try:
            return await _within(self._context, anext(self._items))
        except BaseException as error:
            self._end(error)
            raise

    async def aclose(self) -> None:
        close = getattr(self._source, "aclose", None) or getattr(self._source, "close", None)
        try:
            if close is not None and inspect.isawaitable(closing := close()):
                await _within(self._context, closing)
        finally:
            self._end(GeneratorExit())


@types.coroutine
def _within(context: contextvars.Context, work: Awaitable[T]) -> Generator[Any, Any, T]:
    """Await in another context but in the same task, which timeouts and cancel scopes need."""
    steps = work.__await__()
    resume: Callable[[Any], Any] = steps.send
    value: Any = None
    try:
        while True:
            awaited = context.run(resume, value)
            try:
                resume, value = steps.send, (yield awaited)
            except BaseException as error:
                resume, value = steps.throw, error
    except StopIteration as done:
        result: T = done.value
        return result
