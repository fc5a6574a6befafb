"""What every handler has at hand."""

from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass

import msgspec
from aiohttp import web

from trimtab.offline.trace import TracePicker, TraceSteps
from trimtab.streams.service.past import read_past
from trimtab.streams.service.reloading import Reloader
from trimtab.streams.service.runtime import Runtime, Unavailable
from trimtab.streams.service.view import View
from trimtab.wire.config.loader import Config
from trimtab.wire.outputs import Action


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
        picker = TracePicker(trace, agent)
        async for logged in self.runtime.read_log(agent):
            picker.add(logged)
        actions = self.view.known_actions()
        for name in picker.agents():
            with suppress(Unavailable):  # the recent actions may be enough
                trail = (await read_past(self.runtime, name)).trail
                if kept := trail.actions():
                    covered = kept[0].ts, trail.valid_until or 0.0
                    actions = [a for a in actions if a.agent != name or _is_outside(a, *covered)]
                    actions += kept
        return picker.timeline(actions)


def _is_outside(action: Action, start: float, end: float) -> bool:
    return action.ts < start or action.ts + action.ttl > end


CONTEXT = web.AppKey("context", HandlerContext)


def reply(body: object, status: int = 200) -> web.Response:
    encoded = msgspec.json.encode(body)
    return web.Response(body=encoded, status=status, content_type="application/json")


def refuse(status: int, reason: str) -> web.Response:
    return reply({"error": reason}, status)
