"""Spans as turns, calls and tools.

A span is read by itself, because its parent and children may come in other requests. Where they
come in this one, work that is described twice is merged here. The engine does the rest.
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import TypeAlias

from xxhash import xxh3_128_hexdigest, xxh32_intdigest

from trimtab.wire.config.otlp import Otlp
from trimtab.wire.events import MAX_NAME, MAX_PASSED_NAMES, OTHER_NAMES
from trimtab.wire.nesting import Doing, Nesting
from trimtab.wire.otlp.content import parsed_object, tool_content
from trimtab.wire.otlp.failures import cancelled, error_of, paused
from trimtab.wire.otlp.kinds import TOOL_NAME, kind_of
from trimtab.wire.otlp.telemetry import NANOSECONDS, Fields, Span
from trimtab.wire.otlp.usage import usage

_Key: TypeAlias = tuple[str, str]  # a trace's id and a span's

_PLACEHOLDER_MEMBER = "OpenAI Agent"  # from OpenTelemetry's instrumentation of the Agents SDK
_DEEPEST_WRAPPING = 8  # spans between two that describe one call; also ends a cycle of parents
_LABELS = ("member", "conversation", "model", "attributes", "args", "result", "size")
_AMOUNTS = ("tokens_in", "tokens_out", "cost")


def span_event(span: Span, settings: Otlp) -> Fields | None:
    """The fields of the span's event, not yet validated; None if it is not an agent's work."""
    langchain = parsed_object(span.attributes.get("metadata"))
    kind = kind_of(span, langchain)
    if kind is None:
        return None
    fields = span.identity(settings) | {
        "type": "turn" if kind == "workflow" else kind,
        "id": span.event_id,
        "ts": span.end / NANOSECONDS or None,
        "latency": (span.end - span.start) / NANOSECONDS if 0 < span.start <= span.end else None,
        "error": error_of(span),
    }
    if cancelled(span):  # its length says only how long the user chose to wait
        fields |= {"cancelled": True, "latency": None}
    if fields["member"] in (None, _PLACEHOLDER_MEMBER):
        association = span.text("traceloop.association.properties.lc_agent_name")
        fields["member"] = langchain.get("lc_agent_name") or association
    if fields["type"] == "turn" and span.scope.endswith("openai_agents") and not fields["member"]:
        return None  # the SDK's "Agent workflow", a wrapper around the agent's own span
    unnamed = kind == "workflow"
    if kind == "call":
        fields |= _call(span)
    elif kind == "tool":
        name = span.text(*TOOL_NAME, "traceloop.entity.name")
        fields |= _tool(span, name, failed=fields["error"] is not None)
        unnamed = not name and not span.name.startswith("execute_tool ")
    # After its first word, a span's name gives the model, the tool or the agent.
    layer = xxh32_intdigest(f"{span.scope} {span.name.partition(' ')[0]}".encode(errors="replace"))
    fields["span_nesting"] = Nesting(span.span, layer, unnamed)
    return {name: value for name, value in fields.items() if value is not None}


def span_events(spans: Sequence[Span], settings: Otlp) -> Iterator[tuple[Span, Fields]]:
    return merged(spans, [span_event(span, settings) for span in spans])


def merged(spans: Sequence[Span], read: Sequence[Fields | None]) -> Iterator[tuple[Span, Fields]]:
    """Work that two instrumentations each describe, one span inside the other, counts once.

    The inner span stands, since a framework's one span may hold several attempts.
    """
    parents = {(span.trace, span.span): span.parent for span in spans}
    events = {
        (span.trace, span.span): (span, fields)
        for span, fields in zip(spans, read, strict=True)
        if fields
    }
    wrappers: dict[_Key, list[_Key]] = {}
    for key, (_, fields) in events.items():
        trace, outer = key
        for _ in range(_DEEPEST_WRAPPING):
            outer = parents[trace, outer]
            if (trace, outer) not in parents:
                fields["span_nesting"].under = outer or None
                break
            if (trace, outer) in events:
                if outer == key[1] or not _is_within(fields, events[trace, outer][1]):
                    break
                wrappers.setdefault((trace, outer), []).append(key)
    for key, inside in wrappers.items():
        if innermost := [events[each][1] for each in inside if each not in wrappers]:
            _hand_down(events.pop(key)[1], innermost)
    return iter(events.values())


def tally(names: Sequence[str]) -> dict[str, int]:
    """The names of spans that gave no event, as a `passed` event holds them."""
    counts = Counter(name[:MAX_NAME] or "(no name)" for name in names)
    commonest = Counter(dict(counts.most_common(MAX_PASSED_NAMES)))
    return dict(commonest + Counter({OTHER_NAMES: len(names) - commonest.total()}))


def _call(span: Span) -> Fields:
    fields = usage(span)
    if response := span.text("gen_ai.response.id"):
        # Two spans of one call then share an id, even where neither is inside the other.
        # The tokens are in it because some proxies give every response the same id.
        facts = span.trace, response, fields["tokens_in"], fields["tokens_out"]
        fields["id"] = xxh3_128_hexdigest(repr(facts).encode())
    return fields


def _tool(span: Span, name: str | None, *, failed: bool) -> Fields:
    fields = {"tool": name or span.name.removeprefix("execute_tool "), **tool_content(span)}
    if paused(span):
        return fields | {"status": "paused", "error": None}
    if cancelled(span):
        return fields
    return {"status": "error" if failed else "ok"} | fields


def _is_within(inner: Fields, outer: Fields) -> bool:
    if inner["type"] != outer["type"] or inner.get("agent") != outer.get("agent"):
        return False
    return _doing(inner).is_told_by(_doing(outer))


def _doing(fields: Fields) -> Doing:
    name = fields.get({"turn": "member", "tool": "tool"}.get(fields["type"], ""), "")
    is_turn, failed = fields["type"] == "turn", "error" in fields
    has_tokens = "tokens_in" in fields or "tokens_out" in fields
    return Doing(is_turn, None if fields["span_nesting"].unnamed else name, failed, has_tokens)


def _hand_down(outer: Fields, inner: list[Fields]) -> None:
    """What only the outer span knows. Amounts go to the last attempt, so that they count once."""
    for fields in inner:
        fields |= {name: outer[name] for name in _LABELS if name in outer and name not in fields}
        if fields["span_nesting"].unnamed:
            fields["span_nesting"].unnamed = outer["span_nesting"].unnamed
            fields |= {"tool": outer["tool"]} if "tool" in outer else {}
    for name in _AMOUNTS:
        if name in outer and not any(name in fields for fields in inner):
            max(inner, key=lambda fields: fields.get("ts", 0))[name] = outer[name]
