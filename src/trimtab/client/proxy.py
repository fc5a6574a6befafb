"""The HTTP proxy that `connect` may be given."""

from base64 import b64encode
from dataclasses import dataclass, field
from typing import Self
from urllib.parse import unquote_to_bytes, urlsplit


@dataclass(frozen=True)
class Proxy:
    host: str
    port: int
    headers: dict[str, str] = field(repr=False)  # for the proxy itself

    @classmethod
    def parse(cls, url: str) -> Self:
        """Raises ValueError, which never quotes the address: it may hold a password."""
        try:
            parts = urlsplit(url.strip() if "://" in url else f"http://{url.strip()}")
            host, port = parts.hostname, parts.port or 80
        except ValueError:
            host = None
        if not host or parts.scheme != "http":
            raise ValueError("a proxy's address reads http://[USER:PASSWORD@]HOST[:PORT]")
        headers = {}
        if parts.username is not None:
            login = unquote_to_bytes(f"{parts.username}:{parts.password or ''}")
            headers["Proxy-Authorization"] = f"Basic {b64encode(login).decode()}"
        return cls(host, port, headers)
