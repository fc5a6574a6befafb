"""One reply, made under one setting of the knobs."""

import sys
import time
from collections.abc import Mapping, Sequence
from contextvars import ContextVar
from types import TracebackType
from typing import Any, Literal, Self

from xxhash import xxh3_64_hexdigest

from trimtab.client.control import apply_action
from trimtab.client.errors import classify
from trimtab.client.hashing import canonical, fingerprint
from trimtab.client.link import Link
from trimtab.client.session import Session
from trimtab.wire.commands import Mode
from trimtab.wire.events import ErrorClass

MAX_HELD = 1_000  # scores that wait for their turn to end; more go ahead of it

_EMPTY_RESULTS = (b'""', b"[]", b"{}")
_current: ContextVar["Turn | None"] = ContextVar("trimtab.turn", default=None)


def current_turn() -> "Turn | None":
    """The turn whose `with` block is running in this thread or task."""
    turn = _current.get()
    return turn if turn is not None and turn.ended is None else None


class Turn:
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
        outer = current_turn()
        self._outer: Turn | None = outer
        self.attributes: dict[str, Any] = {}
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
        self.trace: str = str(trace or _active_trace() or digits[16:])
        self.conversation: str | None = conversation
        self.member, self.index = member, index
        self.action = link.follower.action()
        self.knobs, self.effort, self.arm = apply_action(
            self.action, client._defaults, member, conversation or self.trace
        )
        self.slots: Mapping[str, Any] | None = None
        self.resamples: int | None = None
        self.error: ErrorClass | None = None
        self.ended: float | None = None
        self._began = time.perf_counter()
        self._held: list[bytes] | None = None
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

    def score(
        self,
        value: float,
        *,
        judge: str | None = None,
        metric: str | None = None,
        scale: Sequence[float] | None = None,
        **fields: Any,
    ) -> None:
        """Rate this turn, during it or after."""
        event = self._new_score()
        event["value"] = value
        if judge is not None:
            event["judge"] = judge
        if metric is not None:
            event["metric"] = metric
        if scale is not None:
            event["scale"] = scale
        self._publish(event, fields)

    def call(
        self,
        model: str | None = None,
        *,
        error: ErrorClass | BaseException | None = None,
        **fields: Any,
    ) -> None:
        """Record one model call: `tokens_in`, `tokens_out`, `latency`, `cost` and so on."""
        event = self._labels.copy()
        event["type"], event["ts"] = "call", time.time()
        if model is not None:
            event["model"] = model
        if error is not None:
            event["error"] = _error_class(error)
        self._publish(event, fields)

    def tool(
        self,
        tool: str,
        *,
        args: object = None,
        result: object = None,
        status: Literal["ok", "error", "paused"] | None = None,
        error: ErrorClass | BaseException | None = None,
        **fields: Any,
    ) -> None:
        """Record one tool call. Only hashes of `args` and `result` are sent."""
        event = self._labels.copy()
        event["type"], event["ts"], event["tool"] = "tool", time.time(), tool
        event["status"] = status or ("ok" if error is None else "error")
        if args is not None:
            event["args"] = fingerprint(args)
        if result is not None:
            encoded = canonical(result)
            event["result"] = xxh3_64_hexdigest(encoded)
            event["size"] = 0 if encoded in _EMPTY_RESULTS else len(encoded)
        if error is not None:
            event["error"] = _error_class(error)
        self._publish(event, fields)

    def emit(self, event: Mapping[str, Any]) -> None:
        """Publish any event as part of this turn."""
        if event.get("type") == "score":
            self._publish(self._new_score(), event)
        else:
            self._publish({**self._labels, "ts": time.time()}, event)

    def end(self) -> None:
        """Publish the turn, once. Leaving its `with` block does this."""
        if self.ended is not None:
            return
        self.ended = time.time()
        event = self._labels.copy()
        event["type"], event["id"], event["ts"] = "turn", event.pop("turn"), self.ended
        event["latency"] = time.perf_counter() - self._began
        self._echo(event)
        if self.attributes:
            event["attributes"] = self.attributes
        if self.error is not None:
            event["error"] = self.error
        if self.slots is not None:
            event["slots"] = self.slots
        if self.resamples is not None:
            event["resamples"] = self.resamples
        self._publish(event)
        held, self._held = self._held, None
        open_turns, outer = self._link.open_turns, self._outer
        open_turns.pop(self.id, None)
        if open_turns.get(self.trace) is self:
            open_turns.pop(self.trace, None)
            if outer is not None and outer.trace == self.trace and outer.id in open_turns:
                open_turns[self.trace] = outer
        if held:
            self._release(held)

    def _new_score(self) -> dict[str, Any]:
        """The join would supply the echo, but only while the engine remembers the turn."""
        event = self._labels.copy()
        event["type"], event["ts"] = "score", self.ended or time.time()
        self._echo(event)
        if self.ended is not None and self.attributes:
            event["attributes"] = self.attributes
        return event

    def _publish(self, event: dict[str, Any], given: Mapping[str, Any] | None = None) -> None:
        if given:
            for name, value in given.items():
                if value is not None:
                    event[name] = value
        self._current_link().publish(event)

    def _current_link(self) -> Link:
        """A child that was forked in the middle of the turn has one of its own."""
        return self._link if self._link.is_running else self._client._link()

    def _echo(self, fields: dict[str, Any]) -> None:
        fields["arm"] = self.arm
        if self.effort is not None:
            fields["effort"] = self.effort
        if self.index is not None:
            fields["index"] = self.index

    def _hold(self, score: bytes) -> bool:
        """A score must follow its turn in the log, or the engine cannot join the two."""
        held = self._held
        if held is None or len(held) >= MAX_HELD:
            return False
        held.append(score)
        if self._held is None:  # another thread ended the turn just now
            self._release(held)
        return True

    def _release(self, held: list[bytes]) -> None:
        link = self._current_link()
        try:
            while held:
                link.outbox.put(self._labels["agent"], held.pop(0))
        except IndexError:  # another thread took the last one
            pass

    def __enter__(self) -> Self:
        if self.ended is None and self._held is None:  # or else it was entered before
            self._held = []
            self._link.open_turns[self.id] = self._link.open_turns[self.trace] = self
        _current.set(self)
        return self

    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> None:
        if isinstance(error, Exception) and self.error is None:  # a cancellation is no failure
            self.error = classify(error)
        self.end()
        if _current.get() is self:  # a generator may be closed from another context
            _current.set(self._outer)
        self._outer = None

    async def __aenter__(self) -> Self:
        return self.__enter__()

    async def __aexit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> None:
        self.__exit__(kind, error, traceback)


def _error_class(error: ErrorClass | BaseException) -> ErrorClass:
    return classify(error) if isinstance(error, BaseException) else error


def _active_trace() -> str | None:
    """A program that has not imported OpenTelemetry has no span, and need not load it."""
    current_span = getattr(sys.modules.get("opentelemetry.trace"), "get_current_span", None)
    if current_span is None:
        return None
    context = current_span().get_span_context()
    return f"{context.trace_id:032x}" if context.is_valid else None
