"""Reaching the service through its HTTP routes."""

import contextlib
import encodings.idna  # noqa: F401 (or the first look-up of a host imports it in the background)
import socket
import ssl
from collections.abc import Generator
from dataclasses import dataclass, field
from http import HTTPStatus
from http.client import HTTPConnection, HTTPSConnection
from typing import Self
from urllib.parse import quote, urlsplit

import msgspec

from trimtab.client.proxy import Proxy
from trimtab.client.service_time import time_at
from trimtab.client.transport import Queued, Refusal, json_array
from trimtab.core.clock import uptime
from trimtab.wire.outputs import Action

SEND_TIMEOUT = 15.0  # seconds
POLL_TIMEOUT = 40.0  # seconds; longer than the service holds a request for a newer action

# These blame the body, so sending it again cannot help. Any other failure may be mended.
_BAD_BODY = {400, 413, 415, 422}


@dataclass(frozen=True)
class Endpoint:
    host: str
    port: int
    prefix: str
    tls: ssl.SSLContext | None
    headers: dict[str, str] = field(repr=False)
    proxy: Proxy | None

    @classmethod
    def parse(cls, url: str, token: str | None, proxy: Proxy | None = None) -> Self:
        parts = urlsplit(url.strip())
        if not parts.hostname or parts.username is not None:
            raise ValueError("an HTTP address reads http[s]://HOST[:PORT][/PATH]")
        headers = {"Content-Type": "application/json"}
        if token := (token or "").strip():
            if not (token.isascii() and token.isprintable()):
                raise ValueError("the token must be printable ASCII")
            headers["Authorization"] = f"Bearer {token}"
        tls = ssl.create_default_context() if parts.scheme == "https" else None
        prefix = parts.path.rstrip("/")
        if proxy and not tls:  # it relays each request, where for TLS it only opens a tunnel
            prefix, headers = f"http://{parts.netloc}{prefix}", headers | proxy.headers
        return cls(parts.hostname, parts.port or (443 if tls else 80), prefix, tls, headers, proxy)

    def connection(self, timeout: float) -> HTTPConnection:
        """It opens on first use, and again after `close`."""
        peer = self.proxy or self
        if not self.tls:
            return HTTPConnection(peer.host, peer.port, timeout=timeout)
        connection = HTTPSConnection(peer.host, peer.port, timeout=timeout, context=self.tls)
        if self.proxy:
            connection.set_tunnel(self.host, self.port, self.proxy.headers)
        return connection


class _Reason(msgspec.Struct):
    reason: str


class _Receipt(msgspec.Struct):
    accepted: int
    errors: list[_Reason] = []


class HttpTransport:
    def __init__(self, endpoint: Endpoint) -> None:
        self._endpoint = endpoint
        self._sender = endpoint.connection(SEND_TIMEOUT)
        self._follower = endpoint.connection(POLL_TIMEOUT)

    def __str__(self) -> str:
        service, proxy = self._endpoint, self._endpoint.proxy
        through = f" through {proxy.host}:{proxy.port}" if proxy else ""
        return f"{service.host}:{service.port}{through}"

    def send(self, batch: list[Queued]) -> Refusal | None:
        body = json_array([event for _, event in batch])
        status, reply = self._request(self._sender, "/v1/events", body)
        if status in _BAD_BODY:
            return Refusal(len(batch), _describe(status, reply))
        if status != HTTPStatus.OK:
            raise ConnectionError(_describe(status, reply))
        receipt = msgspec.json.decode(reply, type=_Receipt)
        refused, reasons = len(batch) - receipt.accepted, receipt.errors
        return Refusal(refused, reasons[0].reason if reasons else "") if refused > 0 else None

    def stop_sending(self) -> None:
        self._sender.close()

    def follow(self, agent: str) -> Generator[Action | None, None, None]:
        route, query, seq = f"/v1/control/{quote(agent, safe='')}", "", 0
        with contextlib.closing(self._follower):
            while True:
                status, reply = self._request(self._follower, route + query)
                if status == HTTPStatus.OK:
                    action = msgspec.json.decode(reply, type=Action)
                    seq = max(seq, action.seq)
                    yield action
                elif status == HTTPStatus.NO_CONTENT:
                    yield None
                else:
                    raise ConnectionError(_describe(status, reply))
                query = f"?after={seq}"

    def interrupt(self) -> None:
        if waiting := self._follower.sock:
            with contextlib.suppress(OSError):
                waiting.shutdown(socket.SHUT_RDWR)

    def _request(
        self, connection: HTTPConnection, route: str, body: bytes | None = None
    ) -> tuple[int, bytes]:
        method, asked = "GET" if body is None else "POST", uptime()
        connection.request(method, self._endpoint.prefix + route, body, self._endpoint.headers)
        with connection.getresponse() as response:
            if told := response.getheader("Trimtab-Time"):
                time_at(str(self)).learn(float(told), asked)
            return response.status, response.read()


def _describe(status: int, reply: bytes) -> str:
    return f"HTTP {status}: {reply[:200].decode(errors='replace')}"
