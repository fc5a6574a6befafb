"""OTLP over HTTP. Every reply is in the request's own encoding, as the specification asks."""

import asyncio

import msgspec
from aiohttp import web

from trimtab.streams.service import tracing
from trimtab.streams.service.http import intake
from trimtab.streams.service.http.body import BadBody, read_body
from trimtab.streams.service.http.context import CONTEXT, HandlerContext
from trimtab.streams.service.runtime import Unavailable
from trimtab.wire.events import AnyEvent, Score
from trimtab.wire.otlp import json, protobuf
from trimtab.wire.otlp.requests import Export, decode, to_events
from trimtab.wire.otlp.telemetry import BadRequest, Signal, TooMany

# Spans hold prompts: a Collector's batch of 8,192 takes up to 27 MiB even when those are short.
MAX_BODY_BYTES = 64 << 20
JSON = "application/json"
PROTOBUF = "application/x-protobuf"
_GRPC_CODES = {400: 3, 413: 8, 415: 3, 503: 14}  # invalid argument, exhausted, unavailable
_REASONS_GIVEN = 5

routes = web.RouteTableDef()


@routes.post("/v1/traces")
async def traces(request: web.Request) -> web.Response:
    return await _receive(request, "traces")


@routes.post("/v1/logs")
async def logs(request: web.Request) -> web.Response:
    return await _receive(request, "logs")


@routes.post("/v1/metrics")
async def metrics(request: web.Request) -> web.Response:
    """An SDK sends every signal to its one endpoint, and logs an error for each refusal."""
    is_json = request.content_type == JSON
    return web.Response(body=b"{}" if is_json else b"", content_type=JSON if is_json else PROTOBUF)


async def _receive(request: web.Request, signal: Signal) -> web.Response:
    context, is_json = request.app[CONTEXT], request.content_type == JSON
    if not is_json and request.content_type not in (PROTOBUF, "application/protobuf"):
        return _refuse(415, f"Content-Type must be {PROTOBUF} or {JSON}", is_json=True)
    try:
        body = await read_body(request, MAX_BODY_BYTES)
        export = await asyncio.to_thread(  # prompts make bodies large, and control must not wait
            lambda: to_events(decode(body, signal, is_json=is_json), context.config.otlp)
        )
        rejected, reasons = await _publish(context, export, signal)
    except BadBody as error:
        return _refuse(error.status, str(error), is_json=is_json)
    except TooMany as error:
        return _refuse(413, str(error), is_json=is_json)
    except BadRequest as error:
        return _refuse(400, str(error), is_json=is_json)
    except Unavailable as error:
        return _refuse(503, str(error), is_json=is_json)
    message = "; ".join([*dict.fromkeys([*reasons, *export.warnings])][:_REASONS_GIVEN])
    reply = json.reply(rejected, message, signal) if is_json else protobuf.reply(rejected, message)
    return web.Response(body=reply, content_type=JSON if is_json else PROTOBUF)


async def _publish(
    context: HandlerContext, export: Export, signal: Signal
) -> tuple[int, list[str]]:
    """How many were rejected, and why."""
    rejected, reasons = len(export.rejected), [reason for _, reason in export.rejected]
    # No span for a request without events, or a service that exports to itself would never stop.
    if events := [*export.events, *export.passed]:
        with tracing.span(f"receive {signal}", events=len(export.events)):
            items = [msgspec.json.encode(event) for event in events]
            receipt = await intake.publish(context.runtime, context.config, items)
        rejected += receipt.rejected
        reasons += [f"{_name(events[each.index])}: {each.reason}" for each in receipt.errors]
    return rejected, reasons


def _name(event: AnyEvent) -> str:
    if isinstance(event, Score):
        return f"score {event.metric!r}"
    return f"{type(event).__name__.lower()} of trace {event.trace}"


def _refuse(status: int, reason: str, *, is_json: bool) -> web.Response:
    return web.Response(
        status=status,
        body=(json if is_json else protobuf).status(_GRPC_CODES[status], reason),
        content_type=JSON if is_json else PROTOBUF,
        headers={"Retry-After": "1"} if status == 503 else None,
    )
