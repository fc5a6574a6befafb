"""Whether a span failed, paused or worked, and the class of its error."""

import re

from trimtab.wire.events import ErrorClass
from trimtab.wire.otlp.telemetry import Span

# Frameworks raise these to wait for a person, and their instrumentation then marks an error.
_PAUSES = {"ApprovalRequired", "CallDeferred", "GraphInterrupt", "NodeInterrupt"}
_HAND_OVERS = {"ParentCommand"}  # LangGraph's way to pass control to another agent

_CLASSES: dict[ErrorClass, re.Pattern[str]] = {
    "rate_limit": re.compile(
        r"\b429\b|rate.?limit|too.?many.?requests|throttl|resource.?exhausted"
    ),
    "permission": re.compile(
        r"\b40[13]\b|permission|forbidden|unauthori|authenticat|access.?denied"
    ),
    "retryable": re.compile(
        r"\b(408|50[0234]|529)\b|time[d ]*out|connect|unavailable|overloaded|internal.?server|retry"
    ),
    "parameter": re.compile(r"\b4(00|04|13|22)\b|bad.?request|invalid|validation|unprocessable"),
}
_MESSAGE_READ = 500  # characters; the cause comes first, and a stack trace may follow


def _raised(span: Span) -> str:
    exceptions = [attributes for name, attributes in span.events if name == "exception"]
    last = exceptions[-1].get("exception.type", "") if exceptions else ""
    return span.text("error.type") or str(last)


def paused(span: Span) -> bool:
    deferred = "pydantic_ai.tool.deferral.name" in span.attributes
    return deferred or _raised(span).rpartition(".")[2] in _PAUSES


def error_of(span: Span) -> ErrorClass | None:
    """An exception event alone is no failure: the span's own code may have handled it."""
    if not (span.failed or span.text("error.type")) or paused(span):
        return None
    raised = _raised(span)
    if raised.rpartition(".")[2] in _HAND_OVERS:
        return None
    return classify(raised, span.text("http.response.status_code") or "", span.message)


def classify(*clues: str) -> ErrorClass:
    """By the first clue that tells."""
    for clue in clues:
        text = clue[:_MESSAGE_READ].lower()
        for name, pattern in _CLASSES.items():
            if pattern.search(text):
                return name
    return "fatal"
