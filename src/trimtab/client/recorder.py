"""Recording the scores, calls and tools of one turn, in the order that the engine needs."""

import time
from collections.abc import Mapping, Sequence
from typing import Any, Literal

from xxhash import xxh3_64_hexdigest

from trimtab.client.errors import classify, is_being_cancelled, is_cancellation, is_interrupted_wait
from trimtab.client.hashing import canonical, fingerprint
from trimtab.client.link import Link
from trimtab.client.session import Session
from trimtab.client.transport import log
from trimtab.wire.events import ErrorClass

MAX_HELD = 1_000  # scores, or cancelled calls, that wait for their turn to end; more go ahead

_EMPTY_RESULTS = (b'""', b"[]", b"{}")


class Recorder:
    """The half of a `Turn` that publishes its work. The other half begins and ends it."""

    attributes: dict[str, Any]
    arm: str
    effort: float | None
    index: int | None
    error: ErrorClass | None
    cancelled: bool
    ended: float | None
    _client: Session
    _link: Link
    _labels: dict[str, Any]
    _held: list[bytes] | None  # scores; None unless the turn is open
    _cancelled_calls: tuple[tuple[dict[str, Any], bool], ...]  # and whether each was awaited
    _answered: float  # when a call last succeeded, here or in a turn inside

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
        if error is None:
            self._answered = event["ts"]
        elif isinstance(error, BaseException) and is_cancellation(error):
            event |= {name: value for name, value in fields.items() if value is not None}
            self._hold_cancelled(event, is_interrupted_wait(error))
            return
        else:
            event["error"] = _error_class(error)
        if self.ended is not None:
            self._warn_of_late_work()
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
            if status is None and isinstance(error, BaseException) and is_cancellation(error):
                del event["status"]
                event["cancelled"], fields["latency"] = True, None
            else:
                event["error"] = _error_class(error)
        if self.ended is not None:
            self._warn_of_late_work()
        self._publish(event, fields)

    def emit(self, event: Mapping[str, Any]) -> None:
        """Publish any event as part of this turn."""
        if event.get("type") == "score":
            self._publish(self._new_score(), event)
            return
        if self.ended is not None and event.get("type") in ("call", "tool"):
            self._warn_of_late_work()
        self._publish({**self._labels, "ts": time.time()}, event)

    def _hold_cancelled(self, call: dict[str, Any], awaited: bool) -> None:
        """A timeout cancels a call just as a user does. Only the turn's end tells them apart."""
        took = call.get("latency")
        if isinstance(took, int | float) and self._answered > time.time() - took:
            awaited = False  # another call answered meanwhile, so this one may have lost a race
        self._cancelled_calls += ((call, awaited),)
        if self._held is None or len(self._cancelled_calls) >= MAX_HELD:
            self._settle_cancelled(None, is_ending=False)

    def _settle_cancelled(self, outer: "Recorder | None", *, is_ending: bool) -> None:
        """A turn that went on without a reply that it was waiting for has caught a timeout."""
        calls, self._cancelled_calls = self._cancelled_calls, ()
        went_on = is_ending and not self.cancelled and not is_being_cancelled()
        for call, awaited in calls:
            if self.error == "retryable" or (awaited and went_on):
                self._publish(call | {"error": "retryable"})
            elif self.cancelled and outer is not None and outer._client is self._client:
                outer._hold_cancelled(call, awaited)  # the timeout may be in that turn
            else:
                call.pop("latency", None)
                self._publish(call | {"cancelled": True})

    def _warn_of_late_work(self) -> None:
        if not (self.cancelled or self._client._warned_of_late_work):
            self._client._warned_of_late_work = True
            log.warning(
                "work was recorded on a turn that had ended, so that turn's latency and outcome "
                "leave it out. If the reply is streamed, return turn.stream(chunks)."
            )

    def _new_score(self) -> dict[str, Any]:
        """The join would supply the echo, but only while the engine remembers the turn."""
        event = self._labels.copy()
        event["type"], event["ts"] = "score", self.ended or time.time()
        event["arm"] = self.arm
        if self.effort is not None:
            event["effort"] = self.effort
        if self.index is not None:
            event["index"] = self.index
        if self.ended is not None and self.attributes:
            event["attributes"] = self.attributes
        return event

    def _publish(self, event: dict[str, Any], given: Mapping[str, Any] | None = None) -> None:
        if given:
            for name, value in given.items():
                if value is not None:
                    event[name] = value
        link = self._link if self._link.is_running else self._client._link()  # as after a fork
        link.publish(event)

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
        link = self._link if self._link.is_running else self._client._link()
        try:
            while held:
                link.outbox.put(self._labels["agent"], held.pop(0))
        except IndexError:  # another thread took the last one
            pass


def _error_class(error: ErrorClass | BaseException) -> ErrorClass:
    return classify(error) if isinstance(error, BaseException) else error
