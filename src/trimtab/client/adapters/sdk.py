"""What the wrappers for OpenAI's and Anthropic's clients share. One generator wrote both SDKs.

Every call of theirs, by `create`, `parse`, `stream` or a raw response, passes through the
client's `request`, so a subclass that overrides it sees them all.
"""

import inspect
import time
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from typing import Any, TypeVar

from trimtab.client.adapters.sdk_replies import Reader, Reply
from trimtab.client.calls import is_recording
from trimtab.client.client import Client
from trimtab.client.turn import enclosing_turn

T = TypeVar("T")

FALLBACK_MEMORY = 60.0  # seconds after a failure in which another model is taken for a fallback
# These carry the content or decide what `create` returns. A knob named `prompt` or `tools` is
# far likelier to be the agent's own label or count.
_NOT_SETTINGS = {
    *("self", "messages", "input", "prompt", "system", "instructions", "conversation"),
    *("tools", "functions", "text", "stream", "timeout"),
}
_LENGTH_LIMITS = ("max_tokens", "max_completion_tokens", "max_output_tokens")
_RAW_HEADER = "X-Stainless-Raw-Response"


@dataclass(frozen=True)
class Route:
    """One kind of model call."""

    create: Callable[..., Any]  # the SDK's method, whose signature names the parameters
    read: Reader
    hides_usage: bool = False  # its streams count tokens only when they are asked to


class _Wrapper:
    def __init__(
        self, tab: Client, routes: Mapping[str, Route], settings: Collection[str] | None
    ) -> None:
        self._tab, self._routes, self._settings = tab, routes, settings
        self._parameters = {
            path: set(inspect.signature(route.create).parameters) - _NOT_SETTINGS
            for path, route in routes.items()
        }
        self._failed: tuple[object, float] = (None, 0.0)  # the model that was asked for, and when

    def begin(self, options: Any, stream: bool) -> Reply | None:
        """Steer the request that `options` describes, if it is a model call."""
        path, body = options.url.partition("?")[0], options.json_data
        route = self._routes.get(path)
        if route is None or not isinstance(body, dict) or is_recording.get():
            return None
        turn = enclosing_turn()
        if owns_turn := (turn is None or turn._client is not self._tab):
            turn = self._tab.turn()
        assert turn is not None
        extra = dict(options.extra_json or {})  # the SDK lays `extra_body` over the rest
        asked = body | extra
        knobs = self._knobs_for(path, asked, turn.knobs)
        options.json_data = body | knobs
        if extra:
            options.extra_json = extra | knobs
        is_raw = bool(options.headers and options.headers.get(_RAW_HEADER))
        adds_usage = route.hides_usage and stream and not is_raw and "stream_options" not in asked
        if adds_usage:
            options.json_data["stream_options"] = {"include_usage": True}

        def ended(failed: bool) -> None:
            if "model" in knobs:
                self._failed = asked.get("model"), (time.monotonic() if failed else 0.0)

        model = (asked | knobs).get("model")
        reply = Reply(turn, owns_turn, model, route.read, ended)
        reply.watch(options, stream=stream, is_raw=is_raw, adds_usage=adds_usage)
        return reply

    def _knobs_for(
        self, path: str, asked: Mapping[str, Any], knobs: Mapping[str, Any]
    ) -> dict[str, Any]:
        parameters, names = self._parameters[path], self._settings
        if names is None:
            names = parameters | {"max_tokens"} | (asked.keys() - _NOT_SETTINGS)
        chosen = {name: knobs[name] for name in knobs if name in names and knobs[name] is not None}
        if "max_tokens" in chosen:  # under the name that this request, or else this route, uses
            spellings = [n for known in (asked, parameters) for n in _LENGTH_LIMITS if n in known]
            chosen[spellings[0]] = chosen.pop("max_tokens")
        model, when = self._failed
        if when and time.monotonic() - when < FALLBACK_MEMORY and asked.get("model") != model:
            chosen.pop("model", None)
        return chosen


def wrap_client(
    client: T, tab: Client, routes: Mapping[str, Route], settings: Collection[str] | None
) -> T:
    """A copy of a subclass, so that what `with_options` makes of it is wrapped too."""
    if tab.agent is None:
        raise ValueError("a wrapped client needs an agent: pass agent= to connect")
    wrapper = _Wrapper(tab, routes, settings)
    plain: Any = getattr(type(client), "_unwrapped", type(client))

    def request(self: Any, cast_to: Any, options: Any, **how: Any) -> Any:
        if (reply := wrapper.begin(options, bool(how.get("stream")))) is None:
            return plain.request(self, cast_to, options, **how)
        with reply.awaited():
            return reply.take(plain.request(self, cast_to, options, **how))

    async def arequest(self: Any, cast_to: Any, options: Any, **how: Any) -> Any:
        if (reply := wrapper.begin(options, bool(how.get("stream")))) is None:
            return await plain.request(self, cast_to, options, **how)
        with reply.awaited():
            return reply.take(await plain.request(self, cast_to, options, **how))

    is_async = inspect.iscoroutinefunction(plain.request)
    members = {"request": arequest if is_async else request, "_unwrapped": plain}
    wrapped: T = plain.copy(client)
    wrapped.__class__ = type(plain.__name__, (plain,), members)  # the name is in its User-Agent
    return wrapped
