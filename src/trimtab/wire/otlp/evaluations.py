"""`gen_ai.evaluation.result` records as scores."""

from collections.abc import Iterator

from xxhash import xxh3_64_hexdigest, xxh3_128_hexdigest

from trimtab.wire.config.otlp import Evaluation, Otlp
from trimtab.wire.otlp.telemetry import EVALUATION, NANOSECONDS, Fields, Log, Span, number

_PLAIN_LABELS = dict.fromkeys(["pass", "passed", "true", "correct"], 1.0)
_PLAIN_LABELS |= dict.fromkeys(["fail", "failed", "false", "incorrect"], 0.0)
_VALUE = "gen_ai.evaluation.score.value"
_UNCONFIGURED = Evaluation()


class NoScore(Exception):
    """A sound record that holds no score. The sender is told, and nothing is rejected."""


def is_evaluation(log: Log) -> bool:
    return EVALUATION in (log.name, log.text("event.name"))


def evaluations_on(span: Span) -> Iterator[Log]:
    """Older instrumentation adds them to the span as events."""
    for name, attributes in span.events:
        if name == EVALUATION:
            yield Log(
                name=name,
                trace=span.trace,
                span=span.span,
                attributes=attributes,
                resource=span.resource,
                time=span.end,
            )


def score_event(log: Log, settings: Otlp, *, live: bool) -> Fields:
    """The score's fields, not yet validated. Raises NoScore.

    A record is observed when it is judged, which may be long after the work. So a `live` one
    leaves its time to its turn; one from a file has no arrival to fall back on, and keeps it.
    """
    name = log.text("gen_ai.evaluation.name")
    configured = settings.evaluations.get(name or "", _UNCONFIGURED)
    value, scale = _value(log, name, configured)
    time = log.time or (0 if live and log.trace else log.observed)
    facts: tuple[object, ...] = log.trace, log.span, name, log.time, log.observed, value
    turn = log.event_id if log.trace and log.span else None
    if response := log.text("gen_ai.response.id"):
        # One span may hold several responses, and a turn is judged only once in each way.
        # So the response stands as the turn here, and the score finds its real one by the trace.
        facts, turn = (*facts, response), turn and f"{turn}-{xxh3_64_hexdigest(response.encode())}"
    fields = log.identity(settings) | {
        "type": "score",
        "id": xxh3_128_hexdigest(repr(facts).encode()) if log.time or log.observed else None,
        "ts": time / NANOSECONDS or None,
        "turn": turn,
        "value": value,
        "scale": scale,
        "metric": configured.metric or name,
        "judge": configured.judge,
        "judge_version": log.text("gen_ai.evaluation.evaluator.version"),
    }
    return {key: value for key, value in fields.items() if value is not None}


def _value(log: Log, name: str | None, configured: Evaluation) -> tuple[object, object]:
    if failure := log.text("error.type"):
        raise NoScore(f"evaluation {name!r:.80} failed with {failure!r:.80}")
    value = log.first(_VALUE)
    if isinstance(value, str) or value != value:  # NaN is how some judges fail
        value = number(value)
    if value is not None and not isinstance(value, str):
        return value, configured.scale
    label = value or log.text("gen_ai.evaluation.score.label") or ""
    if label in configured.labels:
        return configured.labels[label], configured.scale
    if label.lower() in _PLAIN_LABELS:
        return _PLAIN_LABELS[label.lower()], (0, 1)
    if not label:
        raise NoScore(f"evaluation {name!r:.80} has neither a value nor a label")
    raise NoScore(
        f"evaluation {name!r:.80} has the label {label!r:.40}; "
        "`otlp.evaluations` can give it a value"
    )
