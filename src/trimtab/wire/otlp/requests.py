"""An OTLP export request as events."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from xxhash import xxh3_128

from trimtab.wire.config.otlp import Otlp
from trimtab.wire.events import MAX_NAME, AnyEvent, Passed
from trimtab.wire.otlp import json
from trimtab.wire.otlp.evaluations import NoScore, evaluations_on, is_evaluation, score_event
from trimtab.wire.otlp.spans import merged, span_event, tally
from trimtab.wire.otlp.telemetry import (
    MAX_ITEMS,
    BadRequest,
    Fields,
    Log,
    Signal,
    Span,
    Telemetry,
    TooMany,
)
from trimtab.wire.records import BadEvent, encode_event, read_event

OWN_SCOPE = "trimtab"  # of the service's own spans; counting them would make more of them
_IDS = re.compile(r"(?!0{32})[0-9a-f]{32}-(?!0{16})[0-9a-f]{16}")
_OPTIONAL_IDS = re.compile(r"([0-9a-f]{32})?-([0-9a-f]{16})?")


@dataclass
class Export:
    events: list[AnyEvent] = field(default_factory=list)
    passed: list[Passed] = field(default_factory=list)
    """For each agent, its spans and evaluations that gave no event and are not at fault."""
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
    taken, events = [], 0
    for item in items:
        taken.append(item)
        if isinstance(item, Span) and (events := events + len(item.events)) > 2 * MAX_ITEMS:
            raise TooMany()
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
    read = [span_event(span, settings) for span in spans]
    for span, fields in merged(spans, read):
        admit(span, fields)
    passed: list[tuple[Telemetry, str, int]] = [
        (span, span.name, span.end)
        for span, fields in zip(spans, read, strict=True)
        if fields is None and span.scope != OWN_SCOPE
    ]
    for log in logs:
        try:
            admit(log, score_event(log, settings, live=live))
        except NoScore as warning:
            export.warnings.append(str(warning))
            passed.append((log, str(warning), log.time or log.observed))
    export.passed += _tallies(passed, settings)
    return export


def _validated(source: Telemetry, fields: Fields, settings: Otlp) -> AnyEvent:
    if not (_IDS if isinstance(source, Span) else _OPTIONAL_IDS).fullmatch(source.event_id):
        raise BadEvent("ids: a trace id is 32 hex digits and a span id 16, not all zero")
    if not fields.get("agent"):
        raise BadEvent(f"agent: there is no attribute {settings.agent!r}")
    return read_event(encode_event(fields))


def _tallies(passed: list[tuple[Telemetry, str, int]], settings: Otlp) -> Iterator[Passed]:
    """Items come with a name and a time. A request that is sent again gives the same ids."""
    by_agent = defaultdict(list)
    for item, name, time in passed:
        agent = item.own_or_resource(settings.agent)
        if agent and isinstance(agent, str) and len(agent) <= MAX_NAME:
            by_agent[agent].append((name, item.event_id, time))
    for agent, items in by_agent.items():
        names = tally([name for name, _, _ in items])
        yield Passed(agent=agent, id=xxh3_128(repr(items).encode()).hexdigest(), spans=names)
