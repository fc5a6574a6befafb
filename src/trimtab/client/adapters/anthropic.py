"""Knobs and call events for Anthropic's client, also on Bedrock and Vertex."""

from collections.abc import Collection
from typing import Any, TypeVar

from anthropic.resources import Messages

from trimtab.client.adapters.sdk import Route, wrap_client
from trimtab.client.adapters.sdk_replies import field
from trimtab.client.calls import ModelCall
from trimtab.client.client import Client

T = TypeVar("T")  # its clients for each cloud have no public base class

_CACHED = ("cache_creation_input_tokens", "cache_read_input_tokens")


def wrap(client: T, tab: Client, *, settings: Collection[str] | None = None) -> T:
    """A copy of `client` that records its messages, and applies the knobs.

    `settings` names the knobs to apply. By default, each one that names a parameter is.
    """
    return wrap_client(client, tab, {"/v1/messages": Route(Messages.create, _read)}, settings)


def _read(reply: Any, call: ModelCall) -> None:
    """A stream's first event holds a message, and its `message_delta` has the rest."""
    message = field(reply, "message") or reply
    usage = field(message, "usage")
    if (tokens_in := field(usage, "input_tokens")) is not None:
        tokens_in += sum(field(usage, name) or 0 for name in _CACHED)  # as other providers count
    reason = field(message, "stop_reason") or field(reply, "delta", "stop_reason")
    call.note(field(message, "model"), tokens_in, field(usage, "output_tokens"), reason)
