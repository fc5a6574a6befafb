"""How to reach a Kafka cluster. The client and the worker read the same address and variables."""

import functools
import os
import pkgutil
import re
import ssl
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self
from urllib.parse import unquote

MECHANISMS = ("PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512", "OAUTHBEARER")
_DEFAULT_PORT = 9092
_SERVER = re.compile(r"(?P<host>\[[0-9A-Fa-f:.]+\]|[\w.-]+)(?::(?P<port>\d{1,5}))?")
_FORM = "[kafka://|kafka+tls://][USER:PASSWORD@]HOST:PORT[,HOST:PORT...]"


class NoToken(ConnectionError):
    """The token source failed. Connecting is tried again."""


@dataclass(frozen=True)
class TokenSource:
    """Asked on each new connection, so that a token may be renewed at any time."""

    name: str
    fetch: Callable[[], object]
    extensions: tuple[tuple[str, str], ...] = ()

    def token(self) -> str:
        """May block. Raises NoToken."""
        try:
            token = self.fetch()
        except Exception as error:
            raise NoToken(f"no token from {self.name}: {error!r:.200}") from None
        if not (isinstance(token, str) and token.strip()):
            raise NoToken(f"no token from {self.name}: it must give the token alone, as text")
        return token.strip()


@dataclass(frozen=True)
class KafkaConnection:
    """Bootstrap servers, TLS and SASL. Neither `str` nor `repr` shows the password.

    >>> KafkaConnection.parse("kafka+tls://app:secret@a:9093,b", {}).servers
    ('a:9093', 'b:9092')
    """

    servers: tuple[str, ...]
    tls: ssl.SSLContext | None = None
    mechanism: str = "PLAIN"
    username: str | None = None
    password: str | None = field(default=None, repr=False)
    tokens: TokenSource | None = None

    @classmethod
    def parse(cls, address: str, environ: Mapping[str, str] = os.environ) -> Self:
        """Read an address, and `TRIMTAB_KAFKA_*` for what it leaves out. Raises ValueError.

        No error quotes the address, which may hold a password.
        """
        scheme, _, rest = address.strip().rpartition("://")
        if scheme not in ("", "kafka", "kafka+tls"):
            raise ValueError(f"a Kafka address reads {_FORM}")
        login, _, servers = rest.rstrip("/").rpartition("@")
        username, _, password = map(unquote, login.partition(":"))
        username = username or environ.get("TRIMTAB_KAFKA_USERNAME", "")
        password = password or environ.get("TRIMTAB_KAFKA_PASSWORD", "")
        if bool(username) != bool(password):
            raise ValueError("Kafka needs both TRIMTAB_KAFKA_USERNAME and TRIMTAB_KAFKA_PASSWORD")
        tokens = _token_source(environ)
        usual = "OAUTHBEARER" if tokens else "PLAIN"
        mechanism = (environ.get("TRIMTAB_KAFKA_MECHANISM") or usual).upper()
        if mechanism not in MECHANISMS:
            raise ValueError(f"TRIMTAB_KAFKA_MECHANISM must be one of {', '.join(MECHANISMS)}")
        if (mechanism == "OAUTHBEARER") != bool(tokens) or (tokens and username):
            raise ValueError(
                "OAUTHBEARER, and no other mechanism, takes TRIMTAB_KAFKA_TOKEN_FILE or "
                "TRIMTAB_KAFKA_TOKEN_SOURCE, and it takes no user name or password"
            )
        return cls(
            servers=tuple(_server(text) for text in servers.split(",")),
            tls=_tls(environ, asked=scheme == "kafka+tls"),
            mechanism=mechanism,
            username=username or None,
            password=password or None,
            tokens=tokens,
        )

    def options(self) -> dict[str, Any]:
        """Keyword arguments for any consumer, producer or admin of kafka-python."""
        options = {"bootstrap_servers": list(self.servers), **self.security()}
        if self.tokens:
            options["sasl_oauth_token_provider"] = _token_provider(self.tokens)
        return options

    def security(self) -> dict[str, Any]:
        """Those that aiokafka takes in the same form."""
        transport, signs_in = "SSL" if self.tls else "PLAINTEXT", self.username or self.tokens
        options: dict[str, Any] = {
            "security_protocol": f"SASL_{transport}" if signs_in else transport,
            "ssl_context": self.tls,
        }
        if signs_in:
            options["sasl_mechanism"] = self.mechanism
            options["sasl_plain_username"] = self.username
            options["sasl_plain_password"] = self.password
        return options

    def __str__(self) -> str:
        return ",".join(self.servers)


def _server(text: str) -> str:
    match = _SERVER.fullmatch(text.strip())
    if match is None or not 0 < (port := int(match["port"] or _DEFAULT_PORT)) < 65536:
        raise ValueError(f"a Kafka address reads {_FORM}")
    return f"{match['host']}:{port}"


def _token_source(environ: Mapping[str, str]) -> TokenSource | None:
    file, name = environ.get("TRIMTAB_KAFKA_TOKEN_FILE"), environ.get("TRIMTAB_KAFKA_TOKEN_SOURCE")
    listed = environ.get("TRIMTAB_KAFKA_TOKEN_EXTENSIONS", "").replace(",", " ").split()
    if not all("=" in each for each in listed):
        raise ValueError("TRIMTAB_KAFKA_TOKEN_EXTENSIONS reads KEY=VALUE[,KEY=VALUE...]")
    extensions = tuple(each.partition("=")[::2] for each in listed)
    if file and name:
        raise ValueError("set TRIMTAB_KAFKA_TOKEN_FILE or TRIMTAB_KAFKA_TOKEN_SOURCE, not both")
    if file:
        return TokenSource(file, functools.partial(Path(file).read_text, "utf-8-sig"), extensions)
    if not name:
        return None
    try:
        function = pkgutil.resolve_name(name)
    except (ImportError, AttributeError, ValueError) as error:
        raise ValueError(f"TRIMTAB_KAFKA_TOKEN_SOURCE: cannot import it: {error}") from None
    if not callable(function):
        raise ValueError("TRIMTAB_KAFKA_TOKEN_SOURCE must name a function, as MODULE:FUNCTION")
    return TokenSource(name, function, extensions)


def _token_provider(source: TokenSource) -> object:
    from kafka.net.sasl.oauth import AbstractTokenProvider  # slow to import

    class Provider(AbstractTokenProvider):  # type: ignore[misc]
        def token(self) -> str:
            return source.token()

        def extensions(self) -> dict[str, str]:
            return dict(source.extensions)

    return Provider()


def _tls(environ: Mapping[str, str], *, asked: bool) -> ssl.SSLContext | None:
    """Naming a certificate turns TLS on too: nobody who does so wants plain text."""
    authority = environ.get("TRIMTAB_KAFKA_CA_FILE") or None
    certificate = environ.get("TRIMTAB_KAFKA_CERT_FILE")
    if not (asked or authority or certificate):
        return None
    try:
        context = ssl.create_default_context(cafile=authority)
    except OSError as error:
        raise ValueError(f"TRIMTAB_KAFKA_CA_FILE: cannot use {authority}: {error}") from None
    if certificate:
        try:
            context.load_cert_chain(certificate, environ.get("TRIMTAB_KAFKA_KEY_FILE") or None)
        except OSError as error:
            raise ValueError(
                f"TRIMTAB_KAFKA_CERT_FILE: cannot use {certificate} with its key: {error}"
            ) from None
    return context
