"""Who may use which route. A route that is not listed here is for operators only."""

import hmac
from base64 import b64decode
from dataclasses import dataclass, field
from ipaddress import ip_address
from urllib.parse import urlsplit

from aiohttp import web

from trimtab.streams.http.context import refuse

PROBES = {"/healthz", "/readyz"}
AGENT_ROUTES = {"/v1/events", "/v1/traces", "/v1/logs", "/v1/control/{agent}", "/metrics"}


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

    def refusal(self, request: web.Request) -> web.Response | None:
        resource = request.match_info.route.resource
        route = resource.canonical if resource else None
        if route in PROBES:
            return None
        scheme, token = _credentials(request.headers.get("Authorization", ""))
        is_operator, is_agent = _same(token, self.operator_token), _same(token, self.agent_token)
        # A browser never adds a bearer token by itself, so no other site can borrow one.
        borrowable = not (scheme == "bearer" and (is_operator or is_agent))
        if borrowable and (danger := self._browser_danger(request)):
            return refuse(403, danger)
        if route in AGENT_ROUTES:
            if is_operator or is_agent or not self.agent_token:
                return None
            return _challenge("this needs the agent token or the operator token")
        if is_operator or not self.operator_token:
            return None
        if is_agent and scheme == "bearer":
            return refuse(403, "this needs the operator token; that is the agent token")
        return _challenge("this needs the operator token")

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


def is_loopback(host: str) -> bool:
    try:
        return host == "localhost" or ip_address(host).is_loopback
    except ValueError:
        return False


def _is_cross_site(request: web.Request) -> bool:
    site, origin = request.headers.get("Sec-Fetch-Site"), request.headers.get("Origin")
    if site is not None:
        return site not in ("same-origin", "none")
    return origin is not None and origin.partition("://")[2] != request.host


def _credentials(header: str) -> tuple[str, bytes]:
    """A browser logs in with the token as its password, under any user name."""
    scheme, _, value = header.partition(" ")
    token = value.strip().encode(errors="replace")
    if scheme.lower() == "basic":
        try:
            token = b64decode(token).partition(b":")[2]
        except ValueError:
            token = b""
    return scheme.lower(), token


def _same(given: bytes, token: str | None) -> bool:
    return bool(token and hmac.compare_digest(given, token.encode()))


def _challenge(reason: str) -> web.Response:
    response = refuse(401, f"{reason}, as a bearer token or as the password")
    response.headers["WWW-Authenticate"] = 'Basic realm="Trimtab: the password is the token"'
    return response
