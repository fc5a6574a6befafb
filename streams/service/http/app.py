"""Puts the routes together, behind one check of access and one way of reporting errors."""

import msgspec
from aiohttp import web
from aiohttp.typedefs import Handler

from trimtab.core.clock import CLOCK
from trimtab.streams.service.http.access import Access
from trimtab.streams.service.http.body import BadBody
from trimtab.streams.service.http.context import CONTEXT, HandlerContext, refuse
from trimtab.streams.service.http.door import DOOR, Door, Full
from trimtab.streams.service.http.follow import FOLLOWERS, Followers
from trimtab.streams.service.http.routes import routes
from trimtab.streams.service.http.uploads import UPLOADS, Uploads
from trimtab.streams.service.runtime import Unavailable

SAFETY_HEADERS = {
    "X-Content-Type-Options": "nosniff",
    "X-Frame-Options": "DENY",
    "Referrer-Policy": "same-origin",
    "Cache-Control": "no-store",
}


def make_app(
    context: HandlerContext, access: Access, followers: Followers, door: Door
) -> web.Application:
    @web.middleware
    async def guard(request: web.Request, handler: Handler) -> web.StreamResponse:
        refusal = access.refusal(request)
        with door.serving(request.transport):
            return await handler(request) if refusal is None else refusal

    app = web.Application(middlewares=[guard, _explain], handler_args={"auto_decompress": False})
    app[CONTEXT], app[FOLLOWERS], app[DOOR] = context, followers, door
    app[UPLOADS] = Uploads(door)
    app.on_response_prepare.append(_add_headers)
    app.add_routes(routes)
    return app


@web.middleware
async def _explain(request: web.Request, handler: Handler) -> web.StreamResponse:
    try:
        return await handler(request)
    except Unavailable as error:
        response = refuse(503, str(error))
        response.headers["Retry-After"] = "1"
        if isinstance(error, Full):
            response.force_close()
        return response
    except BadBody as error:
        return refuse(error.status, str(error))
    except web.HTTPClientError as error:  # an unknown path or method
        response = refuse(error.status, f"there is no route {request.method} {request.path!r:.200}")
        if "Allow" in error.headers:
            response.headers["Allow"] = error.headers["Allow"]
        return response
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        return refuse(400, str(error))


async def _add_headers(request: web.Request, response: web.StreamResponse) -> None:
    for name, value in SAFETY_HEADERS.items():
        response.headers.setdefault(name, value)
    response.headers["Trimtab-Time"] = f"{CLOCK.now():.3f}"  # by which a client times its action
