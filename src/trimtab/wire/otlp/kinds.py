"""Which spans are turns, model calls and tool calls.

The answer must not depend on how the work ended. A failed call has no tokens and no response, and
if only one of the two outcomes were recognised, every error rate would be 0 or 1.
"""

import re
from typing import Any, Literal

from trimtab.wire.otlp.telemetry import Span
from trimtab.wire.otlp.usage import MODEL, tokens_out

Kind = Literal["call", "tool", "turn", "workflow"]  # a workflow is a turn if it holds no other

TOOL_NAME = ("gen_ai.tool.name", "tool.name", "ai.toolCall.name", "tool_name")

_OPERATION = "gen_ai.operation.name"
_LANGSMITH = "langsmith.span.kind"
_COMMON: dict[str, Kind] = {"llm": "call", "tool": "tool", "agent": "turn"}
# The attributes in which a span may state its kind, and the values that are ours.
_STATED: dict[str, dict[str, Kind]] = {
    _OPERATION: {
        "chat": "call",
        "text_completion": "call",
        "generate_content": "call",
        "execute_tool": "tool",
        "invoke_agent": "turn",
        "invoke_workflow": "workflow",
    },
    "openinference.span.kind": _COMMON,
    "traceloop.span.kind": _COMMON,
    "llm.request.type": {"chat": "call", "completion": "call"},
    "langfuse.observation.type": _COMMON | {"generation": "call"},
    _LANGSMITH: _COMMON,
    "mlflow.spanType": _COMMON | {"chat_model": "call"},
    "ai.operationId": {  # Vercel's; the model calls inside these carry their model
        f"ai.{verb}{output}": "turn"
        for verb in ("generate", "stream")
        for output in ("text", "object")
    },
}
_BY_NAME: dict[str, Kind] = {
    "claude_code.interaction": "turn",
    "claude_code.tool.execution": "tool",  # has the outcome, and its parent the tool's name
}
# Work that may name a model or a tool without being a call to one.
_OTHER_WORK = re.compile(
    r"embed|rerank|retriev|moderat|guardrail|evaluat|agent|workflow|chain|task|step|prompt|parser"
)
_OTHER_MODELS = re.compile(r"embed|rerank|moderation")
_PROVIDER = ("gen_ai.provider.name", "gen_ai.system", _OPERATION)
_MERGED_TOOLS = "(merged tools)"  # Google ADK's summary of tools that have spans of their own


def kind_of(span: Span, langchain: dict[str, Any]) -> Kind | None:
    """What the span says that it is, or else what it carries. None if it is neither."""
    stated = {
        key: (span.text(key) or "").strip('"').lower() for key in _STATED if key in span.attributes
    }
    openinference = stated.get("openinference.span.kind")
    if openinference in ("agent", "chain") and _OPERATION not in stated:
        return "turn" if _is_whole_run(span, openinference, langchain) else None
    if (run := stated.get(_LANGSMITH)) and run not in _COMMON:  # it calls a prompt template `chat`
        return "workflow" if run == "chain" and not span.parent else None
    if stated.get("mlflow.spanType") in ("chain", "workflow") and not span.parent:
        return "workflow"
    if span.text(*TOOL_NAME) == _MERGED_TOOLS:
        return None
    for key, value in stated.items():
        if kind := _STATED[key].get(value):
            return kind
    if span.name in _BY_NAME:
        return _BY_NAME[span.name]
    return None if any(map(_OTHER_WORK.search, stated.values())) else _by_contents(span)


def _by_contents(span: Span) -> Kind | None:
    answered = tokens_out(span) is not None
    if span.text(*TOOL_NAME) and not answered:
        return "tool"
    # A plain `model` may be a car's, so it needs a second sign.
    plain = span.text("model") if answered or span.text(*_PROVIDER) else None
    if model := span.text(*MODEL) or plain:
        return None if _OTHER_MODELS.search(f"{span.name} {model}".lower()) else "call"
    return "call" if answered and _OPERATION in span.attributes else None


def _is_whole_run(span: Span, kind: str, langchain: dict[str, Any]) -> bool:
    """OpenInference gives the same kinds to runs, to their steps and to wrappers around them."""
    if not span.parent or span.name == langchain.get("lc_agent_name"):
        return True
    return kind == "agent" and "langgraph_node" not in langchain
