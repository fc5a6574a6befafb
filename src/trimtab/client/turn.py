"""One reply, made under one setting of the knobs."""

import sys
import time
from collections.abc import AsyncIterable, Iterable, Mapping
from contextvars import ContextVar, copy_context
from types import TracebackType
from typing import Any, Self, TypeVar, overload

from trimtab.client.control import apply_action
from trimtab.client.errors import classify, is_cancellation
from trimtab.client.generators import GeneratorScope, scope_of_block
from trimtab.client.recorder import Recorder
from trimtab.client.rollouts import apply_rollout
from trimtab.client.session import Session
from trimtab.client.streams import AsyncWatchedStream, WatchedStream
from trimtab.core.knob_types import DECLARE_EVERY, knob_types
from trimtab.wire.commands import Mode

T = TypeVar("T")
_SPANS = "opentelemetry.trace"  # a program that has not imported this has no span
_current: ContextVar["Turn | None"] = ContextVar("trimtab.turn", default=None)


def current_turn() -> "Turn | None":
    """The turn whose `with` block is running in this thread or task."""
    turn = _current.get()
    while turn is not None and turn.ended is not None:
        turn = turn._outer
    return turn


def enclosing_turn() -> "Turn | None":
    """The turn that new work is part of. That of a generator which is not running is not."""
    turn = _current.get()
    while turn is not None:
        if turn.ended is None and ((scope := turn._scope) is None or scope.is_running()):
            break
        turn = turn._outer
    return turn


class Turn(Recorder):
    """Made by `Client.turn`. Its `attributes`, `slots`, `resamples` and `error` go with it."""

    def __init__(
        self,
        client: Session,
        trace: str | None,
        conversation: str | None,
        member: str | None,
        index: int | None,
        segment: str | None,
        version: str | None,
        case: str | None,
        attributes: Mapping[str, Any] | None,
    ) -> None:
        self._client = client
        self._link = link = client._link()
        outer = _current.get() and enclosing_turn()
        self._outer: Turn | None = outer
        self.attributes = {}
        if outer is not None and trace is None and conversation in (None, outer.conversation):
            trace, conversation = outer.trace, outer.conversation
            self.attributes.update(outer.attributes)
        if attributes is not None:
            try:
                self.attributes.update(attributes)
            except Exception:
                link.outbox.trim(f"attributes must be a mapping, not {type(attributes).__name__}")
        digits = link.random_bits(192).to_bytes(24).hex()
        self.id = digits[:16]
        self.trace: str = str(trace or (_SPANS in sys.modules and _active_trace()) or digits[16:])
        self.conversation: str | None = conversation
        self.member, self.index = member, index
        newest, key = link.follower.newest, conversation or self.trace
        self.action = newest if newest and link.clock.now() < newest.ts + newest.ttl else None
        if newest is None or newest.rollout is None:
            chosen = apply_action(self.action, client._defaults, member, key)
        else:
            is_live = self.action is not None
            chosen = apply_rollout(newest, is_live, client._defaults, member, key, self.attributes)
        self.knobs, self.effort, self.arm = chosen
        self.slots: Mapping[str, Any] | None = None
        self.resamples: int | None = None
        self.error, self.cancelled, self.ended = None, False, None
        self._began = time.perf_counter()
        self._held, self._cancelled_calls, self._answered = None, (), 0.0
        self._in_block, self._streams = False, 0  # either keeps it open
        self._scope: GeneratorScope | None = None
        # Here and below, fields are set one by one: a loop over them is measurably slower.
        labels: dict[str, Any] = {"agent": client.agent, "trace": self.trace, "turn": self.id}
        if conversation is not None:
            labels["conversation"] = conversation
        if member is not None:
            labels["member"] = member
        if segment is not None:
            labels["segment"] = segment
        if (version := version or client.version) is not None:
            labels["version"] = version
        if case is not None:
            labels["case"] = case
        self._labels = labels

    @property
    def mode(self) -> Mode:
        """Unlike the knobs, this is live: a restriction applies in the middle of a turn."""
        return self._client.mode

    @property
    def stopped(self) -> bool:
        """Whether the service has found this task to be a runaway."""
        action = self._client.action
        return action is not None and self.trace in action.stop

    @overload
    def stream(self, chunks: AsyncIterable[T]) -> AsyncWatchedStream[T]: ...

    @overload
    def stream(self, chunks: Iterable[T]) -> WatchedStream[T]: ...

    def stream(self, chunks: AsyncIterable[T] | Iterable[T]) -> object:
        """The same chunks, made inside this turn, which stays open past its block until they end.

        If they raise, the turn fails. If their reader leaves early, it is cancelled.
        """
        context = copy_context()
        context.run(_current.set, self)
        self._open()
        self._streams += 1
        if isinstance(chunks, AsyncIterable):
            return AsyncWatchedStream(chunks, context, self._stream_ended)
        return WatchedStream(chunks, context, self._stream_ended)

    def end(self) -> None:
        """Publish the turn, once. Leaving its `with` block does this."""
        if self.ended is not None:
            return
        self.ended = time.time()
        event = self._labels.copy()
        event["type"], event["id"], event["ts"] = "turn", event.pop("turn"), self.ended
        if self.cancelled and self.error is None:
            event["cancelled"] = True  # and no latency: that is how long the user chose to wait
        else:
            event["latency"] = time.perf_counter() - self._began
        event["arm"] = self.arm
        if self.effort is not None:
            event["effort"] = self.effort
        if self.index is not None:
            event["index"] = self.index
        if self.attributes:
            event["attributes"] = self.attributes
        if self.error is not None:
            event["error"] = self.error
        if self.slots is not None:
            event["slots"] = self.slots
        if self.resamples is not None:
            event["resamples"] = self.resamples
        if self.ended >= self._link.declare_at:
            self._link.declare_at = self.ended + DECLARE_EVERY
            event["knob_types"] = knob_types(self._client._defaults)
        if self._cancelled_calls:
            self._settle_cancelled(self._outer, is_ending=True)
        (self._link if self._link.is_running else self._client._link()).publish(event)
        held, self._held = self._held, None
        open_turns, outer = self._link.open_turns, self._outer
        if outer is not None and self._answered > outer._answered:
            outer._answered = self._answered
        # A block has yet to restore the outer turn, and a generator's reader finds it only here.
        if not self._in_block and self._scope is None:
            self._outer = None
        open_turns.pop(self.id, None)
        if open_turns.get(self.trace) is self:
            open_turns.pop(self.trace, None)
            if outer is not None and outer.trace == self.trace and outer.id in open_turns:
                open_turns[self.trace] = outer
        if held:
            self._release(held)

    def _open(self) -> None:
        if self.ended is None and self._held is None:  # or else it was opened before
            self._held = []
            self._link.open_turns[self.id] = self._link.open_turns[self.trace] = self

    def _finish(self, error: BaseException | None) -> None:
        if error is not None and self.error is None and self.ended is None:
            if is_cancellation(error):
                self.cancelled = True
            else:
                self.error = classify(error)
        self.end()

    def _stream_ended(self, error: BaseException | None) -> None:
        """A block that is still running may yet recover, so it has the last word."""
        self._streams -= 1
        if not self._in_block and (error is not None or not self._streams):
            self._finish(error)

    def _client_closed(self) -> None:
        self._finish(GeneratorExit() if self._streams else None)

    def __enter__(self) -> Self:
        if self.ended is None and self._held is None:  # `_open`, less the cost of a call
            self._held = []
            self._link.open_turns[self.id] = self._link.open_turns[self.trace] = self
        self._in_block, self._scope = True, scope_of_block()
        _current.set(self)
        return self

    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> None:
        self._in_block, outer = False, self._outer
        if error is not None:
            self._finish(error)
        elif not self._streams:
            self.end()
        self._scope = None
        if _current.get() is self:  # a generator may be closed from another context
            _current.set(outer)

    async def __aenter__(self) -> Self:
        self._open()  # not by way of `__enter__`, which would take this frame for the block's
        self._in_block, self._scope = True, scope_of_block()
        _current.set(self)
        return self

    async def __aexit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> None:
        self.__exit__(kind, error, traceback)


def _active_trace() -> str | None:
    current_span = getattr(sys.modules.get(_SPANS), "get_current_span", None)
    if current_span is None:  # another thread is still importing it
        return None
    context = current_span().get_span_context()
    return f"{context.trace_id:032x}" if context.is_valid else None
