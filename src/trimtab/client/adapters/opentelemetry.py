"""Events from the spans of the agent's own `TracerProvider`, published through the client."""

import threading
import time
from collections.abc import Collection
from typing import Any

from opentelemetry.context import Context
from opentelemetry.sdk import trace as sdk
from opentelemetry.trace import StatusCode

from trimtab.client.client import Client
from trimtab.client.transport import log
from trimtab.client.turn import Turn, current_turn
from trimtab.wire.config.otlp import Otlp
from trimtab.wire.otlp.evaluations import NoScore, evaluations_on, score_event
from trimtab.wire.otlp.spans import span_event, span_events, tally
from trimtab.wire.otlp.telemetry import Span

MAX_OPEN = 10_000  # spans that are followed at once; more are published alone as they end
MAX_WARNINGS = 20  # about evaluations that give no score, each given once
# Spans that give no event are reported as a trace ends, but not for each of a busy server's.
PASSED_EVERY, MAX_PASSED = 1.0, 512  # seconds, and spans that are reported without waiting

_SETTINGS = Otlp()


class SpanProcessor(sdk.SpanProcessor):
    """Publishes turns, model calls, tool calls and evaluations; `only` names fewer event types."""

    def __init__(self, client: Client, only: Collection[str] = ("turn", "call", "tool", "score")):
        self._client, self._only = client, only
        self._open: dict[int, tuple[sdk.Span, Turn | None]] = {}
        self._waiting: dict[int, list[Span]] = {}  # by the open span that may describe them again
        self._told: set[str] = set()
        self._passed: list[tuple[str, str]] = []  # each span's agent and name
        self._passed_due = 0.0
        self._lock = threading.Lock()

    def on_start(self, span: sdk.Span, parent_context: Context | None = None) -> None:
        with self._lock:
            if len(self._open) >= MAX_OPEN:  # spans that are never ended must not pile up
                del self._open[next(iter(self._open))]
            self._open[span.get_span_context().span_id] = span, current_turn()

    def on_end(self, span: sdk.ReadableSpan) -> None:
        try:
            self._finish(span)
        except Exception:  # this runs in the agent's own call to `span.end`
            log.exception("could not read the span %r", span.name)

    def force_flush(self, timeout_millis: int = 30_000) -> bool:
        self._report_passed()
        return self._client.flush(timeout_millis / 1000)

    def shutdown(self) -> None:
        """The client is its owner's to close."""
        with self._lock:
            waiting, self._waiting = self._waiting, {}
        for spans in waiting.values():
            self._publish(spans, None)
        if not self._client._closed:
            self._report_passed()

    def _finish(self, ended: sdk.ReadableSpan) -> None:
        own_id, span = ended.context.span_id, _convert(ended)
        event = span_event(span, _SETTINGS)
        with self._lock:
            _, turn = self._open.pop(own_id, (None, None))
            spans = [*self._waiting.pop(own_id, ()), span]
            parent = ended.parent and self._open.get(ended.parent.span_id)
            if event and parent and _may_repeat(event, parent[0]):
                self._waiting.setdefault(parent[0].get_span_context().span_id, []).extend(spans)
                return
            if event is None and any(kind != "score" for kind in self._only):
                agent = self._client.agent or str(span.own_or_resource(_SETTINGS.agent))
                self._passed.append((agent, span.name))
        self._publish(spans, turn)
        if len(self._passed) >= MAX_PASSED or (not parent and time.monotonic() >= self._passed_due):
            self._report_passed()

    def _report_passed(self) -> None:
        with self._lock:
            passed, self._passed = self._passed, []
        for agent in dict(passed):
            self._passed_due = time.monotonic() + PASSED_EVERY
            spans = tally([name for of, name in passed if of == agent])
            self._client.emit({"type": "passed", "agent": agent, "spans": spans})

    def _publish(self, spans: list[Span], turn: Turn | None) -> None:
        for _, event in span_events(spans, _SETTINGS):
            # Inside `Client.turn`, that is the turn: it knows the effort, and a span does not.
            if turn is None or event["type"] != "turn":
                self._emit(event, turn)
        for evaluation in (each for span in spans for each in evaluations_on(span)):
            try:
                self._emit(score_event(evaluation, _SETTINGS, live=True), turn)
            except NoScore as reason:
                if len(self._told) < MAX_WARNINGS and str(reason) not in self._told:
                    self._told.add(str(reason))
                    log.warning("no score was sent: %s", reason)

    def _emit(self, event: dict[str, Any], turn: Turn | None) -> None:
        if event["type"] not in self._only:
            return
        if turn is not None:
            # The turn's own labels win, so that its work is not split between two names.
            turn.emit({name: value for name, value in event.items() if name not in turn._labels})
        else:
            self._client.emit(event | {"agent": self._client.agent or event.get("agent")})


def _may_repeat(event: dict[str, Any], parent: sdk.ReadableSpan) -> bool:
    """Two instrumentations of one call nest. Nothing else waits, or a stop would come too late."""
    outer = span_event(_convert(parent), _SETTINGS)
    return outer is not None and outer["type"] == event["type"]


def _convert(span: sdk.ReadableSpan) -> Span:
    return Span(
        name=span.name,
        trace=f"{span.context.trace_id:032x}",
        span=f"{span.context.span_id:016x}",
        parent=f"{span.parent.span_id:016x}" if span.parent else "",
        scope=span.instrumentation_scope.name if span.instrumentation_scope else "",
        start=span.start_time or 0,
        end=span.end_time or 0,
        failed=span.status.status_code is StatusCode.ERROR,
        message=span.status.description or "",
        events=[(event.name, event.attributes or {}) for event in span.events],
        attributes=dict(span.attributes or {}),
        resource=span.resource.attributes,
    )
