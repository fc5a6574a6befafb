"""Who may use which route. A route that is not listed here is for operators only."""

import hmac
from dataclasses import dataclass, field
from ipaddress import ip_address
from urllib.parse import urlsplit

from aiohttp import web

from trimtab.streams.service.http.context import refuse

PROBES = {"/healthz", "/readyz"}
PAGES = {"/", "/runbook", "/console/static/{name}"}  # hold no data; the console asks for a token
AGENT_ROUTES = {"/v1/events", "/v1/control/{agent}", "/metrics"}
AGENT_ROUTES |= {"/v1/traces", "/v1/logs", "/v1/metrics"}


@dataclass(frozen=True)
class Access:
    """`hosts` are the names, besides `localhost` and addresses, by which the service is known."""

    agent_token: str | None = field(default=None, repr=False)
    operator_token: str | None = field(default=None, repr=False)
    hosts: frozenset[str] = frozenset()

    def __post_init__(self) -> None:
        if self.agent_token and not self.operator_token:
            raise ValueError("an agent token needs an operator token too, or commands stay open")
        if self.agent_token and self.agent_token == self.operator_token:
            raise ValueError("the agent token and the operator token must differ")
        for token in filter(None, (self.agent_token, self.operator_token)):
            if not (token.isascii() and token.isprintable()) or " " in token:
                raise ValueError("a token may hold only printable ASCII, with no spaces")

    def check_safe_on(self, host: str) -> None:
        """Raises ValueError if listening there would leave a route open to other machines."""
        if not (self.agent_token or _is_loopback(host)):
            raise ValueError(
                f"{host} is open to other machines, so set TRIMTAB_AGENT_TOKEN and "
                "TRIMTAB_OPERATOR_TOKEN, or opt out with --no-auth"
            )

    def refusal(self, request: web.Request) -> web.Response | None:
        resource = request.match_info.route.resource
        route = resource.canonical if resource else None
        if route in PROBES:
            return None
        token = _bearer_token(request)
        is_operator, is_agent = _same(token, self.operator_token), _same(token, self.agent_token)
        # A browser never adds a bearer token by itself, so no other site can borrow one.
        if not (is_operator or is_agent) and (danger := self._browser_danger(request)):
            return refuse(403, danger)
        if is_operator or route in PAGES or not self.operator_token:
            return None
        if route in AGENT_ROUTES:
            return None if is_agent or not self.agent_token else _challenge("the agent token")
        if is_agent:
            return refuse(403, "this needs the operator token; that is the agent token")
        return _challenge("the operator token")

    def _browser_danger(self, request: web.Request) -> str | None:
        if not self._is_our_name(request.host):
            return "the Host header is not a name of this service; add it with --allow-host"
        if request.method not in ("GET", "HEAD") and _is_cross_site(request):
            return "a request from another site is refused"
        return None

    def _is_our_name(self, authority: str) -> bool:
        """Another site can point a name of its own at us, but not an address."""
        try:
            host = urlsplit(f"//{authority}").hostname or ""
            return host == "localhost" or host in self.hosts or bool(ip_address(host))
        except ValueError:
            return False


def _is_loopback(host: str) -> bool:
    try:
        return host == "localhost" or ip_address(host).is_loopback
    except ValueError:
        return False


def _is_cross_site(request: web.Request) -> bool:
    site, origin = request.headers.get("Sec-Fetch-Site"), request.headers.get("Origin")
    if site is not None:
        return site not in ("same-origin", "none")
    return origin is not None and origin.partition("://")[2] != request.host


def _bearer_token(request: web.Request) -> bytes:
    scheme, _, token = request.headers.get("Authorization", "").partition(" ")
    return token.strip().encode(errors="replace") if scheme.lower() == "bearer" else b""


def _same(given: bytes, token: str | None) -> bool:
    return bool(token and hmac.compare_digest(given, token.encode()))


def _challenge(needed: str) -> web.Response:
    response = refuse(401, f"this needs {needed}, as `Authorization: Bearer TOKEN`")
    response.headers["WWW-Authenticate"] = "Bearer"
    return response
