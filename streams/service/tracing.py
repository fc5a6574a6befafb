"""The service's own spans. With no OTLP endpoint set, the SDK is never imported."""

import os
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import TYPE_CHECKING

from aiohttp import web
from aiohttp.typedefs import Handler

from trimtab.wire.otlp.requests import OWN_SCOPE

if TYPE_CHECKING:
    from opentelemetry.trace import Tracer

_ENDPOINTS = ("OTEL_EXPORTER_OTLP_ENDPOINT", "OTEL_EXPORTER_OTLP_TRACES_ENDPOINT")
_TRACED_ROUTES = ("/v1/events", "/v1/commands")  # the rest are probes, long polls and look-ups
_NO_SPAN = nullcontext()
_tracer: "Tracer | None" = None


def span(name: str, **attributes: str | int | float) -> AbstractContextManager[object]:
    """Around a request, a batch or a checkpoint; never around one event."""
    if _tracer is None:
        return _NO_SPAN
    named = {f"trimtab.{key}": value for key, value in attributes.items()}
    return _tracer.start_as_current_span(name, attributes=named)


@web.middleware
async def _trace_request(request: web.Request, handler: Handler) -> web.StreamResponse:
    if request.method != "POST" or request.path not in _TRACED_ROUTES:
        return await handler(request)
    with span(f"POST {request.path}", bytes=request.content_length or 0):
        return await handler(request)


@contextmanager
def exporting(app: web.Application, env: str | None) -> Iterator[None]:
    """Enter it before `app` starts. The standard `OTEL_*` variables configure it."""
    global _tracer
    if not any(map(os.environ.get, _ENDPOINTS)):
        yield
        return
    from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
    from opentelemetry.sdk.resources import OTELResourceDetector, Resource
    from opentelemetry.sdk.trace import TracerProvider
    from opentelemetry.sdk.trace.export import BatchSpanProcessor

    ours = {"service.name": "trimtab"}
    ours |= {"deployment.environment.name": env} if env else {}
    provider = TracerProvider(resource=Resource.create(ours).merge(OTELResourceDetector().detect()))
    provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter()))
    _tracer = provider.get_tracer(OWN_SCOPE)
    app.middlewares.append(_trace_request)
    try:
        yield
    finally:
        _tracer = None
        provider.shutdown()
