"""`POST /v1/reload`."""

import asyncio
from contextlib import suppress

import msgspec
from aiohttp import web
from msgspec import Struct, structs

from trimtab.streams.service.http.body import read_body
from trimtab.streams.service.http.context import CONTEXT, refuse, reply
from trimtab.streams.service.http.follow import FOLLOWERS
from trimtab.streams.service.http.routes import AUDIT_WAIT, MAX_COMMAND_BYTES
from trimtab.streams.service.reloading import NEEDS_TOKEN, reload_command
from trimtab.wire.commands import Reason
from trimtab.wire.config.loader import ConfigError
from trimtab.wire.events import Name
from trimtab.wire.outputs import Audit

routes = web.RouteTableDef()


class _Asked(Struct, forbid_unknown_fields=True):
    by: Name | None = None
    reason: Reason | None = None


@routes.post("/v1/reload")
async def reload(request: web.Request) -> web.Response:
    """Answers with one audit record that sums up those of every partition."""
    context, body = request.app[CONTEXT], await read_body(request, MAX_COMMAND_BYTES)
    if context.secret is None:
        return refuse(403, NEEDS_TOKEN)
    asked = msgspec.json.decode(body or b"{}", type=_Asked)
    command = reload_command(asked.by, asked.reason)
    audits: dict[str, Audit] = {}
    with request.app[FOLLOWERS].follow(command.agent, ["command"]) as feed:
        try:
            count = await context.reloader.reload(command)
        except ConfigError as error:
            return refuse(422, str(error))
        with suppress(TimeoutError):
            async with asyncio.timeout(AUDIT_WAIT):
                while len(audits) < count and (item := await feed.get()):
                    if isinstance(item, Audit) and item.command.id == command.id:
                        audits[item.id] = item
    if len(audits) < count:
        return reply({"id": command.id}, 202)
    every = list(audits.values())
    result = "; elsewhere, ".join(dict.fromkeys(each.result for each in every))
    applied = all(each.applied for each in every)
    return reply(structs.replace(every[-1], id=command.id, applied=applied, result=result))
