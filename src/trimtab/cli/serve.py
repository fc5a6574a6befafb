import asyncio
import gc
import logging
import signal
import ssl
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar
from urllib.parse import urlsplit

import click

from trimtab.cli._remote import http_url
from trimtab.cli._types import DURATION
from trimtab.core.clock import CLOCK

if TYPE_CHECKING:
    from trimtab.alerts.delivery import Alertmanager
    from trimtab.streams.service.http.access import Access
    from trimtab.streams.service.service import Options

F = TypeVar("F", bound=Callable[..., Any])

FILE = click.Path(exists=True, dir_okay=False, path_type=Path)
CODEC = click.Choice(["none", "gzip", "snappy", "lz4", "zstd"])


def option(name: str, description: str, **settings: Any) -> Callable[[F], F]:
    variable = "TRIMTAB_" + name.removeprefix("--").replace("-", "_").upper()
    return click.option(
        name, help=description, envvar=variable, show_envvar=True, show_default=True, **settings
    )


@click.command("serve")
@option("--config", "The YAML config. With none, nothing is steered.", type=Path, metavar="FILE")
@option("--listen", "Where to answer HTTP.", default="127.0.0.1:8470", metavar="HOST:PORT")
@option("--env", "The environment, for topic names and alert labels.")
@option("--data", "The embedded runtime's folder.", default="trimtab-data", type=Path)
@option("--retention", "How long the embedded log is kept.", default="7d", type=DURATION)
@option("--kafka", "Run as a worker on this Kafka, not embedded.", metavar="ADDRESS")
@option("--partitions", "For topics that must be created; 8 if not given.", type=click.IntRange(1))
@option(
    "--topic-setting",
    "For topics that must be created.",
    multiple=True,
    metavar="[TOPIC:]KEY=VALUE",
)
@option("--compression", "Of what a worker writes to Kafka.", type=CODEC, default="none")
@option("--otlp-spans", "Also read a Collector's spans from this Kafka topic.", metavar="TOPIC")
@option("--otlp-logs", "Also read a Collector's logs from this Kafka topic.", metavar="TOPIC")
@option("--alertmanager", "One for each replica.", multiple=True, metavar="URL")
@option("--alertmanager-token", "A bearer token for Alertmanager.")
@option("--alertmanager-ca-file", "The authority of Alertmanager's certificate.", type=FILE)
@option("--alertmanager-cert-file", "A client certificate for Alertmanager.", type=FILE)
@option("--alertmanager-key-file", "That certificate's key.", type=FILE)
@option("--external-url", "How people reach the console, for links in alerts.", metavar="URL")
@option("--agent-token", "Needed to send events, fetch actions and scrape metrics.")
@option("--operator-token", "Needed for everything else. It signs commands.")
@option("--allow-host", "Another name of this service.", multiple=True, metavar="NAME")
@option("--no-auth", "Listen beyond loopback without tokens.", is_flag=True)
def command(**given: Any) -> None:
    """Run the service: embedded on SQLite, or as a worker on Kafka."""
    import uvloop

    from trimtab.processors.engine.snapshot import SnapshotError
    from trimtab.streams.service.http.door import raise_file_limit
    from trimtab.streams.service.runtime import Unavailable

    raise_file_limit()
    # By default, batches of records set off full collections over every agent's state.
    gc.set_threshold(2_000, 500, 100)
    logging.basicConfig(level=logging.WARNING, format="%(asctime)s %(levelname)s %(message)s")
    logging.getLogger("trimtab").setLevel(logging.INFO)
    # Its reports of malformed requests quote their headers, and so their tokens.
    logging.getLogger("aiohttp.server").addFilter(_is_our_fault)
    try:
        options = _options(given)
    except ValueError as error:
        raise click.ClickException(str(error)) from None
    explained: tuple[type[Exception], ...] = Unavailable, SnapshotError
    if options.kafka:
        from trimtab.streams.kafka.cluster import KafkaRefused

        explained += (KafkaRefused,)
    try:
        uvloop.run(_serve(options))
    except explained as error:
        raise click.ClickException(str(error)) from None


async def _serve(options: "Options") -> None:
    from trimtab.streams.service.service import Service

    service = Service(options)
    running = asyncio.create_task(service.run())
    asyncio.get_running_loop().add_signal_handler(signal.SIGHUP, service.reloader.hang_up)
    for stop in signal.SIGTERM, signal.SIGINT:
        asyncio.get_running_loop().add_signal_handler(stop, running.cancel)
    with suppress(asyncio.CancelledError):
        await running


def _options(given: dict[str, Any]) -> "Options":
    from trimtab.streams.kafka.layout import TopicSettings
    from trimtab.streams.service.service import Options
    from trimtab.wire.config.loader import ConfigFile
    from trimtab.wire.kafka import KafkaConnection
    from trimtab.wire.topics import Topics

    host, _, port = given["listen"].rpartition(":")
    if not host or not port.isdecimal() or int(port) > 65535:
        raise ValueError("--listen reads HOST:PORT, such as 127.0.0.1:8470")
    if (given["otlp_spans"] or given["otlp_logs"]) and not given["kafka"]:
        raise ValueError("--otlp-spans and --otlp-logs name Kafka topics, so they need --kafka")
    host = host.strip("[]")
    external_url = given["external_url"] and http_url(given["external_url"], "--external-url")
    config_file = ConfigFile.read(given["config"], CLOCK.now())
    return Options(
        config=config_file.load(),
        config_file=config_file,
        env=Topics(given["env"]).env,
        host=host,
        port=int(port),
        data=given["data"],
        retention=given["retention"],
        kafka=KafkaConnection.parse(given["kafka"]) if given["kafka"] else None,
        partitions=given["partitions"],
        topic_settings=TopicSettings.parse(_listed(given["topic_setting"])),
        compression=None if given["compression"] == "none" else given["compression"],
        otlp_spans=given["otlp_spans"],
        otlp_logs=given["otlp_logs"],
        alertmanagers=_alertmanagers(given),
        external_url=external_url,
        access=_access(given, host, external_url),
    )


def _access(given: dict[str, Any], host: str, external_url: str | None) -> "Access":
    from trimtab.streams.service.http.access import Access

    agent, operator = _token(given, "agent_token"), _token(given, "operator_token")
    names = [host, urlsplit(external_url or "").hostname, *_listed(given["allow_host"])]
    access = Access(agent, operator, frozenset(name.lower() for name in names if name))
    if not given["no_auth"]:
        access.check_safe_on(host)
    return access


def _alertmanagers(given: dict[str, Any]) -> list["Alertmanager"]:
    from trimtab.alerts.delivery import Alertmanager

    authority, certificate = given["alertmanager_ca_file"], given["alertmanager_cert_file"]
    try:
        tls = ssl.create_default_context(cafile=authority) if authority or certificate else None
        if tls and certificate:
            tls.load_cert_chain(certificate, given["alertmanager_key_file"])
    except OSError as error:
        raise ValueError(f"cannot use the TLS files given for Alertmanager: {error}") from None
    parse = partial(Alertmanager.parse, token=_token(given, "alertmanager_token"), tls=tls)
    return list({each.url: each for each in map(parse, _listed(given["alertmanager"]))}.values())


def _token(given: dict[str, Any], name: str) -> str | None:
    """A secret that was read from a file often ends with a newline."""
    return (given[name] or "").strip() or None


def _listed(values: tuple[str, ...]) -> list[str]:
    return [part for value in values for part in value.split(",") if part]


def _is_our_fault(record: logging.LogRecord) -> bool:
    from aiohttp.http import HttpProcessingError
    from aiohttp.web import RequestPayloadError

    error = record.exc_info[1] if record.exc_info else None
    return not isinstance(error, HttpProcessingError | RequestPayloadError | ConnectionError)
