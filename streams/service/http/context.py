"""What every handler has at hand."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass

import msgspec
from aiohttp import web

from trimtab.offline.trace import TraceSteps, read_timeline
from trimtab.streams.service.reloading import Reloader
from trimtab.streams.service.runtime import Runtime
from trimtab.streams.service.view import View
from trimtab.wire.config.loader import Config


@dataclass(frozen=True)
class HandlerContext:
    runtime: Runtime
    view: View
    reloader: Reloader
    env: str | None
    secret: str | None  # signs commands; with none, they are refused
    metrics: Callable[[], Awaitable[bytes]]

    @property
    def config(self) -> Config:
        return self.reloader.config

    async def timeline(self, trace: str, agent: str | None) -> TraceSteps:
        actions = self.view.known_actions()
        return await read_timeline(self.runtime.read_log(agent), trace, agent, actions)


CONTEXT = web.AppKey("context", HandlerContext)


def reply(body: object, status: int = 200) -> web.Response:
    encoded = msgspec.json.encode(body)
    return web.Response(body=encoded, status=status, content_type="application/json")


def refuse(status: int, reason: str) -> web.Response:
    return reply({"error": reason}, status)
