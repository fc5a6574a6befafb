"""The live console's routes. The service mounts them, and decides who may call `data`."""

import gzip
from collections.abc import Awaitable, Callable, Iterable, Mapping
from functools import cache

import msgspec
from aiohttp import web
from xxhash import xxh3_64_hexdigest

from trimtab.console import page, views
from trimtab.console.history import History
from trimtab.processors.engine.past import Past
from trimtab.wire.outputs import Alert, Reject
from trimtab.wire.reports import Report

TraceLookup = Callable[[str, str | None], Awaitable[object]]  # by trace id and agent

# Addresses are relative, so that the console also works under a proxy's path prefix.
_HEAD = f"""<link rel="stylesheet" href="console/static/{page.STYLES}">
<script defer src="console/static/{page.CHART_LIBRARY}"></script>
<script type="module" src="console/static/main.js"></script>"""
_HEADERS = {
    "Content-Security-Policy": f"{page.POLICY}; script-src 'self'; style-src 'self'; "
    "connect-src 'self'; frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cache-Control": "no-cache",
}


class Console:
    """`reports` is the latest of each agent, once `refresh` has been awaited for one or all.

    Give `history` everything that is published.
    """

    def __init__(
        self,
        reports: Mapping[str, Report],
        firing: Callable[[], Iterable[Alert]],
        past: Callable[[str], Awaitable[Past]],
        trace: TraceLookup,
        env: str | None = None,
        refresh: Callable[[str | None], Awaitable[None]] | None = None,
    ) -> None:
        self.history = History()
        self.last_reject: Reject | None = None  # it may name no agent, and so be in no report
        self._reports, self._firing = reports, firing
        self._past, self._trace = past, trace
        self._env, self._refresh = env, refresh

    def pages(self) -> list[web.RouteDef]:
        """These hold nothing about any agent, and need no token."""
        return [
            web.get("/", self._page),
            web.get("/runbook", self._page),
            web.get("/console/static/{name}", _static),
        ]

    def data(self) -> list[web.RouteDef]:
        # Names go in the query: in a path, a browser would resolve an agent called "..".
        return [
            web.get("/console/data/fleet", self._fleet),
            web.get("/console/data/agent", self._agent),
            web.get("/console/data/past", self._agent_past),
            web.get("/console/data/trace", self._timeline),
        ]

    async def _page(self, request: web.Request) -> web.Response:
        html = page.render(_HEAD, views.constants())
        return web.Response(text=html, content_type="text/html", headers=_HEADERS)

    async def _fleet(self, request: web.Request) -> web.Response:
        if self._refresh:
            await self._refresh(None)
        own = [a for a in self._firing() if a.is_about_trimtab() and a.severity != "none"]
        agents = views.fleet(self._reports, self.history)
        return _json({"env": self._env, "agents": agents, "own": own, "reject": self.last_reject})

    async def _agent(self, request: web.Request) -> web.Response:
        name = request.query.get("name", "")
        if self._refresh:
            await self._refresh(name)
        if name not in self._reports:
            return _json({"error": f"No agent is called “{name}”."}, status=404)
        return _json({"env": self._env, **views.agent(self._reports[name], self.history)})

    async def _agent_past(self, request: web.Request) -> web.Response:
        past = await self._past(request.query.get("name", ""))
        return _json(views.past(past.trail, past.curves()))

    async def _timeline(self, request: web.Request) -> web.Response:
        query = request.query
        timeline = await self._trace(query.get("id", ""), query.get("agent") or None)
        return _json({"env": self._env, "timeline": timeline})


async def _static(request: web.Request) -> web.Response:
    name = request.match_info["name"]
    if name not in page.static_files():
        raise web.HTTPNotFound()
    body, tag = _compressed(name)
    headers = _HEADERS | {"ETag": tag}
    if request.headers.get("If-None-Match") == tag:
        return web.Response(status=304, headers=headers)
    kind = "text/css" if name == page.STYLES else "text/javascript"
    headers["Content-Encoding"] = "gzip"  # which every browser takes
    return web.Response(body=body, content_type=kind, charset="utf-8", headers=headers)


@cache
def _compressed(name: str) -> tuple[bytes, str]:
    content = page.static_files()[name]
    return gzip.compress(content, compresslevel=6), f'"{xxh3_64_hexdigest(content)}"'


def _json(body: object, status: int = 200) -> web.Response:
    response = web.Response(
        body=msgspec.json.encode(body),
        status=status,
        content_type="application/json",
        headers=_HEADERS | {"Cache-Control": "no-store"},
    )
    response.enable_compression()
    return response
