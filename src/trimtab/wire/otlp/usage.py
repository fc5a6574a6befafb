"""A model call's model, tokens and cost, under the names that each instrumentation uses."""

from typing import Any

from trimtab.wire.otlp.content import parsed_object
from trimtab.wire.otlp.telemetry import COST_DETAILS, USAGE_DETAILS, Fields, Span, number

MODEL = (
    "gen_ai.response.model",
    "gen_ai.request.model",
    "llm.model_name",
    "ai.model.id",
    "langfuse.observation.model.name",
    "mlflow.llm.model",
)
_TOKENS_IN = (
    "gen_ai.usage.input_tokens",
    "gen_ai.usage.prompt_tokens",
    "llm.token_count.prompt",
    "ai.usage.inputTokens",
    "ai.usage.promptTokens",
    "prompt_tokens",
)
_TOKENS_OUT = (
    "gen_ai.usage.output_tokens",
    "gen_ai.usage.completion_tokens",
    "llm.token_count.completion",
    "ai.usage.outputTokens",
    "ai.usage.completionTokens",
    "completion_tokens",
    "output_tokens",
)
# Claude Code gives the input in parts. Every other total includes its cached tokens.
_PARTS_OF_INPUT = ("input_tokens", "cache_read_tokens", "cache_creation_tokens")
_COST = ("gen_ai.usage.cost", "operation.cost", "llm.cost.total")


def usage(span: Span) -> Fields:
    if (cost := span.amount(*_COST)) is None:
        cost = _in_json(span, COST_DETAILS, "total", "total_cost")
    return {
        "model": (span.text(*MODEL, "model") or "").strip('"') or None,  # MLflow's is JSON
        "tokens_in": _tokens_in(span),
        "tokens_out": tokens_out(span),
        "cost": number(cost.removeprefix("$")) if isinstance(cost, str) else cost,
    }


def tokens_out(span: Span) -> Any:
    stated = span.amount(*_TOKENS_OUT)
    return _in_json(span, USAGE_DETAILS, "output", "output_tokens") if stated is None else stated


def _tokens_in(span: Span) -> Any:
    if (total := span.amount(*_TOKENS_IN)) is not None:
        return total
    parts = [part for part in map(span.amount, _PARTS_OF_INPUT) if isinstance(part, int)]
    return sum(parts) if parts else _in_json(span, USAGE_DETAILS, "input", "input_tokens")


def _in_json(span: Span, attributes: tuple[str, ...], *keys: str) -> Any:
    details = parsed_object(span.first(*attributes))
    return next((number(details[key]) for key in keys if key in details), None)
