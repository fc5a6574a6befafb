"""Knobs and call events for OpenAI's client, and for any server that speaks its API."""

from collections.abc import Collection
from typing import Any, TypeVar

from openai import AsyncOpenAI, OpenAI
from openai.resources.chat import Completions as Chat
from openai.resources.completions import Completions
from openai.resources.responses import Responses

from trimtab.client.adapters.sdk import Route, wrap_client
from trimtab.client.adapters.sdk_replies import field
from trimtab.client.calls import ModelCall
from trimtab.client.client import Client
from trimtab.client.errors import classify_code
from trimtab.wire.events import ErrorClass

T = TypeVar("T", bound=OpenAI | AsyncOpenAI)


def wrap(client: T, tab: Client, *, settings: Collection[str] | None = None) -> T:
    """A copy of `client` that records its completions and responses, and applies the knobs.

    `settings` names the knobs to apply. By default, each one that names a parameter is.
    """
    return wrap_client(client, tab, _ROUTES, settings)


def _read_completion(reply: Any, call: ModelCall) -> None:
    reasons = [field(choice, "finish_reason") for choice in field(reply, "choices") or ()]
    call.note(
        field(reply, "model"),
        field(reply, "usage", "prompt_tokens"),
        field(reply, "usage", "completion_tokens"),
        "length" if "length" in reasons else next(filter(None, reasons), None),
    )


def _read_response(reply: Any, call: ModelCall) -> ErrorClass | None:
    if field(reply, "type") == "error":
        return classify_code(field(reply, "code")) or "fatal"
    response = field(reply, "response") or reply  # a stream's first and last events hold one
    if field(response, "object") != "response":
        return None
    status = field(response, "status")
    completed = "stop" if status == "completed" else None
    call.note(
        field(response, "model"),
        field(response, "usage", "input_tokens"),
        field(response, "usage", "output_tokens"),
        field(response, "incomplete_details", "reason") or completed,
    )
    if status == "failed":
        return classify_code(field(response, "error", "code")) or "fatal"
    return None


_ROUTES = {
    "/chat/completions": Route(Chat.create, _read_completion, hides_usage=True),
    "/completions": Route(Completions.create, _read_completion, hides_usage=True),
    "/responses": Route(Responses.create, _read_response),
}
