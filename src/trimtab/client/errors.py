"""Sorting exceptions into the five classes that events carry, with no library imported."""

import contextlib
import math
import sys
import time
from collections.abc import Iterator, Mapping
from email.utils import parsedate_to_datetime
from typing import Any

from trimtab.wire.events import ErrorClass

_BY_STATUS: dict[int, ErrorClass] = {
    **dict.fromkeys((400, 404, 413, 422), "parameter"),
    **dict.fromkeys((401, 403), "permission"),
    # From 520 on are Cloudflare's codes for an origin that is down, and Anthropic's 529.
    **dict.fromkeys((408, 500, 502, 503, 504, *range(520, 531)), "retryable"),
    429: "rate_limit",
}
# Parts of a provider's error code, in lower case and with no underscores.
_BY_CODE: dict[ErrorClass, tuple[str, ...]] = {
    "rate_limit": (
        *("ratelimit", "throttl", "toomanyrequests", "slowdown"),
        *("requestlimitexceeded", "throughputexceeded"),
    ),
    "permission": (
        *("permission", "authentication", "accessdenied", "unauthorized", "authfailure"),
        *("expiredtoken", "unrecognizedclient", "invalidsignature", "invalidapikey"),
    ),
    "retryable": (
        *("overloaded", "servererror", "apierror", "timeout"),
        *("unavailable", "internal", "modelstreamerror"),
    ),
    "parameter": ("invalidrequest", "invalidprompt", "validation", "contextlength"),
}
# Provider SDKs and HTTP clients each have their own base classes, but name them alike.
_BY_NAME: dict[ErrorClass, tuple[str, ...]] = {
    "rate_limit": ("RateLimit",),
    "permission": ("Permission", "Authentication", "Credential", "TokenRetrieval", "SSOToken"),
    "retryable": (
        *("Timeout", "Connect", "Overloaded", "ModelUnavailable", "ModelServerError"),
        # A connection that dropped in the middle of a reply.
        *("RemoteProtocolError", "NetworkError", "ChunkedEncoding", "ClientPayload"),
        *("IncompleteRead", "IncompleteStream", "ResponseStreaming"),
    ),
    "parameter": ("ValueError", "FileNotFoundError", "ParamValidation"),
}
# Of concurrent.futures, Starlette, pydantic-ai and LangChain, which make them an Exception.
_CANCELLATIONS = {"CancelledError", "ClientDisconnect", "RunCancelled", "ExpectedCancellation"}


class ToolError(Exception):
    """Raise this from a tool to choose the class of its failure yourself."""

    def __init__(self, message: str, kind: ErrorClass = "fatal") -> None:
        super().__init__(message)
        self.kind = kind


def classify(error: BaseException) -> ErrorClass:
    """By its HTTP status, its provider's code or its type. Anything unknown is `fatal`."""
    if isinstance(error, ToolError):
        return error.kind
    if _is_deadline(error):
        return "retryable"
    if isinstance(error, BaseExceptionGroup):
        return _classify_group({classify(each) for each in error.exceptions})
    # An error inside a stream comes with the stream's status, 200, so only its code can tell.
    # AWS's code comes first, because it throttles and refuses with status 400.
    return (
        classify_code(_dig(error, "response", "Error", "Code"))
        or next(filter(None, map(_BY_STATUS.get, _statuses(error))), None)
        or classify_code(_dig(error, "body", "code"))
        or classify_code(_dig(error, "body", "error", "type") or _dig(error, "body", "type"))
        or next(filter(None, (_find(_BY_NAME, t.__name__) for t in type(error).__mro__)), None)
        or ("retryable" if getattr(error, "is_retryable", None) is True else "fatal")
    )


def classify_code(code: object) -> ErrorClass | None:
    return _find(_BY_CODE, code.lower().replace("_", "")) if isinstance(code, str) else None


def is_cancellation(error: BaseException) -> bool:
    """The caller lost interest, which says nothing about the work."""
    if isinstance(error, Exception):
        return type(error).__name__ in _CANCELLATIONS
    return not _is_deadline(error)


def is_interrupted_wait(error: BaseException) -> bool:
    """Of the cancellations, the kind that asyncio's timeouts cause. Others give a reason."""
    return type(error).__name__ == "CancelledError" and not error.args


def is_being_cancelled() -> bool:
    """The running task was cancelled, even if it caught that. A timeout takes its own back."""
    with contextlib.suppress(KeyError, RuntimeError):  # there is no asyncio, or no loop
        task = sys.modules["asyncio"].current_task()
        return bool(task and task.cancelling())
    return False


def retry_after(error: BaseException) -> float:
    """The seconds for which the server asked to be left alone, or 0."""
    sent = (
        _dig(error, "response", "ResponseMetadata", "HTTPHeaders")
        or _dig(error, "response", "headers")
        or _dig(error, "headers")
    )
    headers = {str(k).lower(): v for k, v in sent.items()} if hasattr(sent, "items") else {}
    return (
        _seconds(headers.get("retry-after-ms")) / 1000
        or _seconds(headers.get("retry-after"))
        or _seconds(_dig(error, "retry_after"))
    )


def _is_deadline(error: BaseException) -> bool:
    """Timeouts work by cancelling. Unlike asyncio's, anyio's say so; pydantic-ai uses those."""
    return not isinstance(error, Exception) and "deadline exceeded" in str(error)


def _seconds(value: Any) -> float:
    """From a number or an HTTP date."""
    seconds = 0.0
    with contextlib.suppress(TypeError, ValueError, OverflowError, AttributeError):
        try:
            seconds = float(value)
        except ValueError:
            seconds = parsedate_to_datetime(value).timestamp() - time.time()
    return seconds if 0 < seconds < math.inf else 0.0


def _classify_group(kinds: set[ErrorClass]) -> ErrorClass:
    """A refusal among them must not be worked around."""
    if len(kinds) == 1:
        return kinds.pop()
    if "permission" in kinds:
        return "permission"
    return "retryable" if kinds == {"retryable", "rate_limit"} else "fatal"


def _statuses(error: BaseException) -> Iterator[int]:
    response = _dig(error, "response")
    found = [_dig(each, name) for each in (error, response) for name in ("status_code", "status")]
    found.append(_dig(response, "ResponseMetadata", "HTTPStatusCode"))
    return (status for status in found if isinstance(status, int))


def _find(table: dict[ErrorClass, tuple[str, ...]], text: str) -> ErrorClass | None:
    return next((kind for kind, parts in table.items() if any(p in text for p in parts)), None)


def _dig(holder: object, *path: str) -> Any:
    for name in path:
        found = getattr(holder, name, None)
        holder = holder.get(name) if found is None and isinstance(holder, Mapping) else found
    return holder
