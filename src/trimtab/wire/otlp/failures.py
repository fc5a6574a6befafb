"""Whether a span failed, paused, was cancelled or worked, and the class of its error."""

import re

from trimtab.wire.events import ErrorClass
from trimtab.wire.otlp.telemetry import Span

# Frameworks raise these to wait for a person, and their instrumentation then marks an error.
_PAUSES = {"ApprovalRequired", "CallDeferred", "GraphInterrupt", "NodeInterrupt"}
_HAND_OVERS = {"ParentCommand"}  # LangGraph's way to pass control to another agent
# The caller gave up, as when a user presses stop: in Python, JavaScript, Go, Java, .NET and gRPC.
_CANCELLATION = re.compile(
    r"((api)?(user|client|request|response|stream|operation|task|run|job|context)[_ ]?)*"
    r"(cancel+(ed|ation)|abort(ed)?|generatorexit|keyboardinterrupt|499"
    r"|client[_ ]?(disconnect(ed)?|closed[_ ]?request))[_ ]?(error|exception)?"
)
# A message is read for this only at its start, since a real failure's may quote anything.
_CANCELLATION_MESSAGE = re.compile(
    r"((this|the) )?((operation|request|stream|task|context|user|client) )?(was )?"
    r"(cancel+ed|aborted( a request)?|disconnected)( by (the )?(user|client|caller))?\.?$"
)
_TIMEOUT = re.compile(r"time[d ]*out|deadline")  # which many libraries carry out by cancelling

_CLASSES: dict[ErrorClass, re.Pattern[str]] = {
    "rate_limit": re.compile(
        r"\b429\b|rate.?limit|too.?many.?requests|throttl|resource.?exhausted"
    ),
    "permission": re.compile(
        r"\b40[13]\b|permission|forbidden|unauthori|authenticat|access.?denied"
    ),
    "retryable": re.compile(
        r"\b(408|50[0234]|52\d)\b|time[d ]*out|connect|unavailable|overloaded|internal.?server"
        r"|server.?error|retry"
    ),
    "parameter": re.compile(r"\b4(00|04|13|22)\b|bad.?request|invalid|validation|unprocessable"),
}
_MESSAGE_READ = 500  # characters; the cause comes first, and a stack trace may follow


def _exception(span: Span, part: str) -> str:
    exceptions = [attributes for name, attributes in span.events if name == "exception"]
    return str(exceptions[-1].get(f"exception.{part}", "")) if exceptions else ""


def _raised(span: Span) -> str:
    raised = span.text("error.type") or _exception(span, "type")
    # LangSmith records a bare Exception, whose message starts with the real one's repr.
    inner = raised == "Exception" and re.match(r"(\w+)\(", _exception(span, "message"))
    return inner[1] if inner else raised


def _message(span: Span) -> str:
    said = span.message or span.text("langfuse.observation.status_message")
    return (said or _exception(span, "message").partition("Traceback (")[0])[:_MESSAGE_READ]


def paused(span: Span) -> bool:
    deferred = "pydantic_ai.tool.deferral.name" in span.attributes
    return deferred or _raised(span).rpartition(".")[2] in _PAUSES


def _marked_failed(span: Span) -> bool:
    """An exception event alone is no failure: the span's own code may have handled it."""
    denied = (span.text("success") or "").lower() == "false"  # Claude Code's mark
    denied |= span.text("langfuse.observation.level") == "ERROR"
    return span.failed or denied or span.text("error.type") is not None


def cancelled(span: Span) -> bool:
    if span.text("langsmith.metadata.ls_run_status") in ("cancelled", "interrupted"):
        return True
    if not _marked_failed(span):
        return False
    message = _message(span).lower()
    if _TIMEOUT.search(message):
        return False
    # Python's SDK starts the message with the exception's name.
    names = _raised(span).lower(), *re.findall(r"^([\w.]+)(?::|$)", message)
    if any(_CANCELLATION.fullmatch(name.rpartition(".")[2]) for name in names):
        return True
    return _http_status(span) == "499" or _CANCELLATION_MESSAGE.match(message) is not None


def error_of(span: Span) -> ErrorClass | None:
    if not _marked_failed(span) or paused(span) or cancelled(span):
        return None
    raised = _raised(span)
    if raised.rpartition(".")[2] in _HAND_OVERS:
        return None
    return classify(raised, _http_status(span), _message(span), span.text("error") or "")


def _http_status(span: Span) -> str:
    return span.text("http.response.status_code", "status_code") or ""


def classify(*clues: str) -> ErrorClass:
    """By the first clue that tells."""
    for clue in clues:
        text = clue[:_MESSAGE_READ].lower()
        for name, pattern in _CLASSES.items():
            if pattern.search(text):
                return name
    return "fatal"
