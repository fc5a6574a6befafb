"""The API."""

import asyncio
import uuid
from collections.abc import Callable
from contextlib import suppress
from typing import Annotated, Literal, TypeVar

import msgspec
from aiohttp import web
from msgspec import Meta, Struct, structs

from trimtab.core.clock import CLOCK
from trimtab.streams.service.export import csv_chunks, export_chunks
from trimtab.streams.service.http import intake
from trimtab.streams.service.http.body import read_body
from trimtab.streams.service.http.context import CONTEXT, refuse, reply
from trimtab.streams.service.http.door import DOOR
from trimtab.streams.service.http.follow import FOLLOWERS, Feed
from trimtab.streams.service.reloading import NEEDS_TOKEN
from trimtab.streams.service.runtime import Unavailable
from trimtab.streams.service.sources import source_reports
from trimtab.wire.commands import Command, sign
from trimtab.wire.config.base import Duration
from trimtab.wire.outputs import Action, Audit
from trimtab.wire.records import MAX_EVENT_BYTES
from trimtab.wire.reports import Report

T = TypeVar("T", Action, Audit)

MAX_COMMAND_BYTES = MAX_EVENT_BYTES // 4  # signing quotes it again
AUDIT_WAIT = 20.0  # seconds
KEEP_ALIVE = 15.0  # seconds between blank lines on a quiet stream, so that proxies leave it open
JSON_LINES = {"Content-Type": "application/x-ndjson"}
CSV = {"Content-Type": "text/csv; charset=utf-8"}
AGENT = r"{agent:[\s\S]+}"  # a name may hold anything, slashes too

routes = web.RouteTableDef()


class _Poll(Struct):
    after: int | None = None
    wait: Annotated[float, Meta(ge=0, le=300)] = 25.0  # under the usual proxy's 30 s


class _Export(Struct):
    agent: str | None = None
    since: Duration | None = None
    format: Literal["log", "csv"] = "log"


@routes.post("/v1/events")
async def events(request: web.Request) -> web.Response:
    context = request.app[CONTEXT]
    items = intake.split(await read_body(request, intake.MAX_BODY_BYTES))
    return reply(await intake.publish(context.runtime, context.config, items))


@routes.get(f"/v1/control/{AGENT}")
async def control(request: web.Request) -> web.Response:
    poll = msgspec.convert(dict(request.query), _Poll, strict=False)
    agent, after = request.match_info["agent"], poll.after
    view = request.app[CONTEXT].view

    def latest() -> Action | None:
        return view.actions.get(agent) or (None if after is None else view.farewells.get(agent))

    if after is not None and ((known := latest()) is None or known.seq <= after):
        with request.app[DOOR].waiting(), request.app[FOLLOWERS].follow(agent, ["action"]) as feed:
            if not await _first(feed, Action, lambda action: action.seq > after, poll.wait):
                return web.Response(status=204)
    return reply(action) if (action := latest()) else web.Response(status=204)


@routes.get("/v1/agents")
async def agents(request: web.Request) -> web.Response:
    await request.app[CONTEXT].runtime.refresh()
    reports = request.app[CONTEXT].view.reports
    return reply([_report(request, name) for name in sorted(reports)])


@routes.get(f"/v1/agents/{AGENT}")
async def one_agent(request: web.Request) -> web.Response:
    name = request.match_info["agent"]
    await request.app[CONTEXT].runtime.refresh(name)
    if name not in request.app[CONTEXT].view.reports:
        return refuse(404, f"no agent is called {name!r}")
    return reply(_report(request, name))


@routes.get("/v1/sources")
async def sources(request: web.Request) -> web.Response:
    await request.app[CONTEXT].runtime.refresh()
    view = request.app[CONTEXT].view
    return reply(source_reports(view.reports.values(), view.firing()))


@routes.get("/v1/alerts")
async def alerts(request: web.Request) -> web.Response:
    await request.app[CONTEXT].runtime.refresh()
    return reply(request.app[CONTEXT].view.firing())


@routes.get(r"/v1/traces/{trace:[\s\S]+}")
async def trace(request: web.Request) -> web.Response:
    trace, agent = request.match_info["trace"], request.query.get("agent")
    return reply(await request.app[CONTEXT].timeline(trace, agent))


@routes.post("/v1/commands")
async def commands(request: web.Request) -> web.Response:
    context, body = request.app[CONTEXT], await read_body(request, MAX_COMMAND_BYTES)
    if context.secret is None:
        return refuse(403, NEEDS_TOKEN)
    command = msgspec.json.decode(body, type=Command)
    if command.op == "reload":
        return refuse(400, "a reload has a route of its own: POST /v1/reload")
    command.id, command.ts = command.id or uuid.uuid4().hex, CLOCK.now()

    def is_its_audit(audit: Audit) -> bool:
        return audit.id == command.id and audit.agent == command.agent

    if done := next(filter(is_its_audit, context.view.audit), None):
        return reply(done)
    with request.app[FOLLOWERS].follow(command.agent, ["command"]) as feed:
        await context.runtime.append([(command.agent, sign(command, context.secret))])
        audit = await _first(feed, Audit, is_its_audit, AUDIT_WAIT)
    return reply(audit) if audit else reply({"id": command.id}, 202)


@routes.get("/v1/commands")
async def audit_trail(request: web.Request) -> web.Response:
    return reply(list(request.app[CONTEXT].view.audit))


@routes.get("/v1/tail", allow_head=False)
async def tail(request: web.Request) -> web.StreamResponse:
    response, types = web.StreamResponse(headers=JSON_LINES), request.query.getall("type", [])
    with (
        request.app[DOOR].waiting(),
        request.app[FOLLOWERS].follow(request.query.get("agent"), types) as feed,
    ):
        await response.prepare(request)
        while True:
            try:
                async with asyncio.timeout(KEEP_ALIVE):
                    item = await feed.get()
            except TimeoutError:
                await response.write(b"\n")
                continue
            if item is None:
                return response
            await response.write(msgspec.json.encode(item) + b"\n")


@routes.get("/v1/export", allow_head=False)
async def export(request: web.Request) -> web.StreamResponse:
    context = request.app[CONTEXT]
    asked = msgspec.convert(dict(request.query), _Export, dec_hook=lambda _, t: Duration.parse(t))
    since = 0.0 if asked.since is None else CLOCK.now() - asked.since
    if asked.format == "csv":
        headers, chunks = CSV, csv_chunks(context.runtime, asked.agent, since)
    else:
        headers = JSON_LINES
        chunks = export_chunks(context.runtime, context.env, asked.agent, since)
    response = web.StreamResponse(headers=headers)
    try:
        async for chunk in chunks:
            await response.prepare(request)
            await response.write(chunk)
    except Unavailable:
        if not (response.prepared and request.transport):
            raise
        request.transport.abort()  # a clean end would pass for the whole log
    return response


@routes.get("/metrics")
async def metrics(request: web.Request) -> web.Response:
    headers = {"Content-Type": "text/plain; version=0.0.4; charset=utf-8"}
    return web.Response(body=await request.app[CONTEXT].metrics(), headers=headers)


@routes.get("/healthz")
async def healthz(request: web.Request) -> web.Response:
    return web.Response(text="alive\n")


@routes.get("/readyz")
async def readyz(request: web.Request) -> web.Response:
    problem = request.app[CONTEXT].runtime.health().problem
    return refuse(503, problem) if problem else web.Response(text="ready\n")


def _report(request: web.Request, name: str) -> Report:
    """With the alerts as they are now, so that this route never disagrees with `/v1/alerts`."""
    view = request.app[CONTEXT].view
    return structs.replace(view.reports[name], alerts=view.firing(name))


async def _first(feed: Feed, kind: type[T], wanted: Callable[[T], bool], wait: float) -> T | None:
    with suppress(TimeoutError):
        async with asyncio.timeout(wait):
            while item := await feed.get():
                if isinstance(item, kind) and wanted(item):
                    return item
    return None
