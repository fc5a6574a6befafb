"""A tool's arguments and result. They go no further than this: only hashes and a size leave."""

from typing import Any

import msgspec
from xxhash import xxh3_64_hexdigest

from trimtab.wire.otlp.failures import classify
from trimtab.wire.otlp.telemetry import ARGUMENTS, RESULTS, UNREAD, Fields, Span

_HIDDEN = "__REDACTED__"  # OpenInference's stand-in, which would make all calls look alike


def tool_content(span: Span) -> Fields:
    arguments = _parsed(span.first(*ARGUMENTS))
    result = _parsed(span.first(*RESULTS))
    fields: Fields = {}
    if arguments is not None:
        fields["args"] = xxh3_64_hexdigest(_canonical(_without_ids(arguments)))
    if message := _tool_message(result):
        result = message.get("content")
        if message.get("status") == "error":  # the agent handled it, so the span says OK
            fields |= {"status": "error", "error": classify(str(result))}
    if result is not None:
        content = _canonical(result)
        size = 0 if result in ([], {}) else len(content)  # empty, as the client reports it
        fields |= {"result": xxh3_64_hexdigest(content), "size": size}
    return fields


def parsed_object(value: Any) -> dict[str, Any]:
    parsed = _parsed(value)
    return parsed if isinstance(parsed, dict) else {}


def _parsed(value: Any) -> Any:
    if not isinstance(value, str):
        return None if value == UNREAD else value
    try:
        return msgspec.json.decode(value)
    except (ValueError, RecursionError):
        return None if value == _HIDDEN else value


def _canonical(value: Any) -> bytes:
    if isinstance(value, str):
        return value.encode(errors="replace")
    return msgspec.json.encode(value, order="sorted", enc_hook=str)


def _without_ids(arguments: Any) -> Any:
    """Instrumentation wraps the arguments in ids of its own, which would hide a loop."""
    if not isinstance(arguments, dict):
        return arguments
    if arguments.get("type") == "tool_call":
        return arguments.get("args")
    if "input_str" in arguments:  # OpenLLMetry on LangChain
        return arguments.get("inputs") or arguments["input_str"]
    return {key: value for key, value in arguments.items() if key != "tool_call_id"}


def _tool_message(result: Any) -> dict[str, Any] | None:
    """LangChain's ToolMessage, in any of the envelopes that it is serialised in."""
    for _ in range(3):
        if not isinstance(result, dict):
            break
        if "tool_call_id" in result and "content" in result:
            return result
        result = result.get("data") or result.get("output") or result.get("kwargs")
    return None
