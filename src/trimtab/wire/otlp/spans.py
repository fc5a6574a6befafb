"""Spans as turns, calls and tools: GenAI conventions old and new, OpenInference, OpenLLMetry.

A span is read by itself, because its parent and children may come in other requests.
"""

from collections.abc import Iterator, Sequence
from typing import Any

from xxhash import xxh3_128_hexdigest

from trimtab.wire.config.otlp import Otlp
from trimtab.wire.otlp.content import parsed_object, tool_content
from trimtab.wire.otlp.failures import error_of, paused
from trimtab.wire.otlp.telemetry import NANOSECONDS, Fields, Span

_TYPES = {
    "gen_ai.operation.name": {
        "chat": "call",
        "text_completion": "call",
        "generate_content": "call",
        "execute_tool": "tool",
        "invoke_agent": "turn",
    },
    "openinference.span.kind": {"llm": "call", "tool": "tool", "agent": "turn"},
    "traceloop.span.kind": {"tool": "tool", "agent": "turn"},
    "llm.request.type": {"chat": "call", "completion": "call"},
}
_TOKENS_IN = ("gen_ai.usage.input_tokens", "gen_ai.usage.prompt_tokens", "llm.token_count.prompt")
_TOKENS_OUT = (
    "gen_ai.usage.output_tokens",
    "gen_ai.usage.completion_tokens",
    "llm.token_count.completion",
)
_MODEL = ("gen_ai.response.model", "gen_ai.request.model", "llm.model_name")
_COST = ("gen_ai.usage.cost", "operation.cost", "llm.cost.total")
_PLACEHOLDER_MEMBER = "OpenAI Agent"  # from OpenTelemetry's instrumentation of the Agents SDK
_DEEPEST_WRAPPING = 8  # spans between two that describe one call; also ends a cycle of parents


def span_event(span: Span, settings: Otlp) -> Fields | None:
    """The fields of the span's event, not yet validated; None if it is not an agent's work."""
    langchain = parsed_object(span.attributes.get("metadata"))
    kind = _type_of(span, langchain)
    if kind is None:
        return None
    fields = span.identity(settings) | {
        "type": kind,
        "id": span.event_id,
        "ts": span.end / NANOSECONDS or None,
        "latency": (span.end - span.start) / NANOSECONDS if 0 < span.start <= span.end else None,
        "error": error_of(span),
    }
    if fields["member"] in (None, _PLACEHOLDER_MEMBER):
        association = span.text("traceloop.association.properties.lc_agent_name")
        fields["member"] = langchain.get("lc_agent_name") or association
    if kind == "turn" and span.scope.endswith("openai_agents") and not fields["member"]:
        return None  # the SDK's "Agent workflow", a wrapper around the agent's own span
    if kind == "call":
        fields |= _call(span)
    elif kind == "tool":
        fields |= _tool(span, failed=fields["error"] is not None)
    return {name: value for name, value in fields.items() if value is not None}


def span_events(spans: Sequence[Span], settings: Otlp) -> Iterator[tuple[Span, Fields]]:
    """Work that two instrumentations each describe, one span inside the other, counts once.

    The inner span stands, since a framework's one span may hold several attempts.
    """
    parents = {(span.trace, span.span): (span.trace, span.parent) for span in spans}
    events = {
        (span.trace, span.span): (span, fields)
        for span in spans
        if (fields := span_event(span, settings))
    }
    wrapped: dict[tuple[str, str], list[Fields]] = {}
    for key, (_, fields) in events.items():
        outer = key
        for _ in range(_DEEPEST_WRAPPING):
            outer = parents.get(outer, key)
            if outer in events:
                break
        if outer != key and outer in events and _same_work(fields, events[outer][1]):
            wrapped.setdefault(outer, []).append(fields)
    for key, inner in wrapped.items():
        _hand_down(events[key][1], inner)
    return (event for key, event in events.items() if key not in wrapped)


def _type_of(span: Span, langchain: dict[str, Any]) -> str | None:
    openinference = (span.text("openinference.span.kind") or "").lower()
    if openinference in ("agent", "chain") and "gen_ai.operation.name" not in span.attributes:
        return "turn" if _is_whole_run(span, openinference, langchain) else None
    kinds = [(types, span.text(key)) for key, types in _TYPES.items() if key in span.attributes]
    if kinds:
        return next(filter(None, (types.get(str(kind).lower()) for types, kind in kinds)), None)
    # Before the conventions named operations, only a model call had a model and an answer's size.
    answered = span.first(*_TOKENS_OUT) is not None or span.failed
    return "call" if answered and span.text("gen_ai.request.model") else None


def _is_whole_run(span: Span, kind: str, langchain: dict[str, Any]) -> bool:
    """OpenInference gives the same kinds to runs, to their steps and to wrappers around them."""
    if not span.parent or span.name == langchain.get("lc_agent_name"):
        return True
    return kind == "agent" and "langgraph_node" not in langchain


def _call(span: Span) -> Fields:
    fields = {
        "model": span.text(*_MODEL),
        "tokens_in": _number(span.first(*_TOKENS_IN)),
        "tokens_out": _number(span.first(*_TOKENS_OUT)),
        "cost": _number(span.first(*_COST)),
    }
    if response := span.text("gen_ai.response.id"):
        # Two spans of one call then share an id, even when they come in different requests.
        # The tokens are in it because some proxies give every response the same id.
        facts = span.trace, response, fields["tokens_in"], fields["tokens_out"]
        fields["id"] = xxh3_128_hexdigest(repr(facts).encode())
    return fields


def _tool(span: Span, *, failed: bool) -> Fields:
    name = span.text("gen_ai.tool.name", "tool.name", "traceloop.entity.name")
    fields = {"tool": name or span.name.removeprefix("execute_tool "), **tool_content(span)}
    if paused(span):
        return fields | {"status": "paused", "error": None}
    return {"status": "error" if failed else "ok"} | fields


def _number(value: Any) -> Any:
    """Some exporters write every attribute as text."""
    if isinstance(value, str) and value.isdecimal() and len(value) < 20:
        return int(value)
    return value


def _same_work(inner: Fields, outer: Fields) -> bool:
    if inner["type"] != outer["type"] or inner.get("agent") != outer.get("agent"):
        return False
    name = "member" if inner["type"] == "turn" else "tool"
    return inner.get(name) == outer.get(name)


def _hand_down(outer: Fields, inner: list[Fields]) -> None:
    """What only the outer span knows. Amounts go to the last attempt, so that they count once."""
    for fields in inner:
        for name in ("member", "conversation", "model"):
            if name in outer:
                fields.setdefault(name, outer[name])
    last = max(inner, key=lambda fields: fields.get("ts", 0))
    for name in ("tokens_in", "tokens_out", "cost"):
        if name in outer and not any(name in fields for fields in inner):
            last[name] = outer[name]
