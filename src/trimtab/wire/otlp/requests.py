"""An OTLP export request as events."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from itertools import islice

from trimtab.wire.config.otlp import Otlp
from trimtab.wire.events import MAX_NAME, AnyEvent
from trimtab.wire.otlp import json
from trimtab.wire.otlp.evaluations import NoScore, evaluations_on, is_evaluation, score_event
from trimtab.wire.otlp.spans import span_events
from trimtab.wire.otlp.telemetry import BadRequest, Fields, Log, Signal, Span, Telemetry, TooMany
from trimtab.wire.records import BadEvent, encode_event, read_event

MAX_ITEMS = 100_000  # the Collector sends 8,192 at a time, and an SDK 512
_IDS = re.compile(r"(?!0{32})[0-9a-f]{32}-(?!0{16})[0-9a-f]{16}")
_OPTIONAL_IDS = re.compile(r"([0-9a-f]{32})?-([0-9a-f]{16})?")


@dataclass
class Export:
    """Spans and records that are not an agent's work appear in none of these."""

    events: list[AnyEvent] = field(default_factory=list)
    rejected: list[tuple[str, str]] = field(default_factory=list)
    """The agent, if it is known, and the reason."""
    warnings: list[str] = field(default_factory=list)


def decode(body: bytes, signal: Signal, *, is_json: bool) -> list[Span | Log | BadRequest]:
    """Raises BadRequest if nothing in the body can be read."""
    items: Iterable[Span | Log | BadRequest]
    if is_json:
        items = json.decode(body)
    else:
        from trimtab.wire.otlp import protobuf

        items = protobuf.decode(body, signal)
    taken = list(islice(items, MAX_ITEMS + 1))
    if len(taken) > MAX_ITEMS:
        raise TooMany(f"a request may hold at most {MAX_ITEMS} spans or records")
    return taken


def to_events(
    items: Iterable[Span | Log | BadRequest], settings: Otlp, *, live: bool = True
) -> Export:
    """One bad item is rejected by itself. See `score_event` for `live`."""
    export = Export()
    spans: list[Span] = []
    logs: list[Log] = []

    def admit(source: Telemetry, fields: Fields) -> None:
        try:
            export.events.append(_validated(source, fields, settings))
        except BadEvent as error:
            agent = fields.get("agent")
            name = f"score {fields.get('metric')!r:.80}" if isinstance(source, Log) else "span"
            reason = f"{name} {source.span:.16}".rstrip() + f": {error}"
            export.rejected.append((agent[:MAX_NAME] if isinstance(agent, str) else "", reason))

    for item in items:
        if isinstance(item, Span):
            spans.append(item)
            logs += evaluations_on(item)
        elif isinstance(item, BadRequest):
            export.rejected.append(("", str(item)))
        elif is_evaluation(item):
            logs.append(item)
    for span, fields in span_events(spans, settings):
        admit(span, fields)
    for log in logs:
        try:
            admit(log, score_event(log, settings, live=live))
        except NoScore as warning:
            export.warnings.append(str(warning))
    return export


def _validated(source: Telemetry, fields: Fields, settings: Otlp) -> AnyEvent:
    if not (_IDS if isinstance(source, Span) else _OPTIONAL_IDS).fullmatch(source.event_id):
        raise BadEvent("ids: a trace id is 32 hex digits and a span id 16, not all zero")
    if not fields.get("agent"):
        raise BadEvent(f"agent: there is no attribute {settings.agent!r}")
    return read_event(encode_event(fields))
