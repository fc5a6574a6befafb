"""Sorting exceptions into the five classes that events carry."""

from trimtab.wire.events import ErrorClass

_BY_STATUS: dict[int, ErrorClass] = {
    **dict.fromkeys((400, 404, 413, 422), "parameter"),
    **dict.fromkeys((401, 403), "permission"),
    **dict.fromkeys((408, 500, 502, 503, 504, 529), "retryable"),
    429: "rate_limit",
}
# Provider SDKs and HTTP clients each have their own base classes, but name them alike.
_BY_NAME: tuple[tuple[str, ErrorClass], ...] = (
    ("RateLimit", "rate_limit"),
    ("Permission", "permission"),
    ("Authentication", "permission"),
    ("Timeout", "retryable"),
    ("Connect", "retryable"),
    ("ValueError", "parameter"),
    ("FileNotFoundError", "parameter"),
)


class ToolError(Exception):
    """Raise this from a tool to choose the class of its failure yourself."""

    def __init__(self, message: str, kind: ErrorClass = "fatal") -> None:
        super().__init__(message)
        self.kind = kind


def classify(error: BaseException) -> ErrorClass:
    """By its HTTP status if it has one, or else by its type. Anything unknown is `fatal`."""
    if isinstance(error, ToolError):
        return error.kind
    for holder in (error, getattr(error, "response", None)):
        status = getattr(holder, "status_code", None) or getattr(holder, "status", None)
        if isinstance(status, int) and status in _BY_STATUS:
            return _BY_STATUS[status]
    for ancestor in type(error).__mro__:
        for fragment, kind in _BY_NAME:
            if fragment in ancestor.__name__:
                return kind
    return "fatal"
