"""How to reach a Kafka cluster. The client and the worker read the same address and variables."""

import os
import re
import ssl
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Self
from urllib.parse import unquote

MECHANISMS = ("PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512")
_DEFAULT_PORT = 9092
_SERVER = re.compile(r"(?P<host>\[[0-9A-Fa-f:.]+\]|[\w.-]+)(?::(?P<port>\d{1,5}))?")
_FORM = "[kafka://|kafka+tls://][USER:PASSWORD@]HOST:PORT[,HOST:PORT...]"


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
        mechanism = (environ.get("TRIMTAB_KAFKA_MECHANISM") or "PLAIN").upper()
        if mechanism not in MECHANISMS:
            raise ValueError(f"TRIMTAB_KAFKA_MECHANISM must be one of {', '.join(MECHANISMS)}")
        return cls(
            servers=tuple(_server(text) for text in servers.split(",")),
            tls=_tls(environ, asked=scheme == "kafka+tls"),
            mechanism=mechanism,
            username=username or None,
            password=password or None,
        )

    def options(self) -> dict[str, Any]:
        """Keyword arguments for any consumer, producer or admin of kafka-python or aiokafka."""
        transport = "SSL" if self.tls else "PLAINTEXT"
        options: dict[str, Any] = {
            "bootstrap_servers": list(self.servers),
            "security_protocol": f"SASL_{transport}" if self.username else transport,
            "ssl_context": self.tls,
        }
        if self.username:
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
