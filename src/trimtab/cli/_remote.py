"""What the subcommands that talk to a running service share."""

import functools
import getpass
import http.client
import urllib.error
import urllib.request
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import urlsplit

import click
import msgspec

from trimtab.cli._terminal import printable
from trimtab.wire.commands import Command
from trimtab.wire.outputs import Audit

DEFAULT_URL = "http://127.0.0.1:8470"
TIMEOUT = 60.0  # seconds of silence; a live stream sends a blank line more often


class NotReady(click.ClickException):
    """The service answers, and cannot do its work."""


@dataclass(frozen=True)
class Remote:
    """Every method raises click.ClickException with the cause."""

    url: str
    token: str | None = field(default=None, repr=False)

    def get(self, path: str) -> bytes:
        with self.open(path) as response:
            return response.read()

    def problem(self) -> str | None:
        """Why the service is not ready, if it is not."""
        try:
            self.get("/readyz")
        except NotReady as error:
            return error.message
        return None

    def lines(self, path: str, opened: Callable[[], None] = lambda: None) -> Iterator[bytes]:
        """The lines of a stream as they come, each with its newline."""
        rest = b""
        with self.open(path) as response:
            opened()
            # Unlike readline, read1 raises if the stream is cut short.
            while chunk := response.read1(1 << 16):
                *lines, rest = (rest + chunk).split(b"\n")
                yield from (line + b"\n" for line in lines if line)

    @contextmanager
    def open(self, path: str, body: bytes | None = None) -> Iterator[http.client.HTTPResponse]:
        request = urllib.request.Request(
            self.url + path, body, {"Content-Type": "application/json"}
        )
        if self.token:
            request.add_unredirected_header("Authorization", f"Bearer {self.token}")
        is_local = urlsplit(self.url).hostname in ("localhost", "127.0.0.1", "::1")
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({} if is_local else None))
        try:
            with opener.open(request, timeout=TIMEOUT) as response:
                yield response
        except urllib.error.HTTPError as error:
            is_outage = error.code == http.HTTPStatus.SERVICE_UNAVAILABLE
            raise (NotReady if is_outage else click.ClickException)(_refusal(error)) from None
        except urllib.error.URLError as error:
            advice = "is `trimtab serve` running there?"
            raise click.ClickException(f"{self.url}: {error.reason}; {advice}") from None
        except (OSError, http.client.HTTPException) as error:
            raise click.ClickException(f"lost the connection to {self.url}: {error!r}") from None


def remote_options(function: Callable[..., None]) -> Callable[..., None]:
    """Adds `--url` and `--token`, and passes them on as `remote`."""

    @click.option(
        "--url",
        default=DEFAULT_URL,
        envvar="TRIMTAB_URL",
        show_default=True,
        show_envvar=True,
        help="The service; on Kafka, any worker.",
    )
    @click.option(
        "--token", envvar="TRIMTAB_OPERATOR_TOKEN", show_envvar=True, help="The operator token."
    )
    @functools.wraps(function)
    def with_remote(url: str, token: str | None, **options: Any) -> None:
        token = token and token.strip()
        if token and not (token.isascii() and token.isprintable()):
            raise click.BadParameter("it may hold only printable ASCII", param_hint="--token")
        try:
            function(remote=Remote(http_url(url, "--url"), token), **options)
        except msgspec.DecodeError as error:
            raise click.ClickException(f"{url} does not answer as Trimtab does: {error}") from None

    return with_remote


reason_option = click.option("--reason", help="Why, for the audit trail.")
as_json_option = click.option(
    "--json", "as_json", is_flag=True, help="Print the audit record as JSON."
)


def command_options(function: Callable[..., None]) -> Callable[..., None]:
    """Adds the options of every operator command, and passes on `send`, which takes a Command."""

    @remote_options
    @reason_option
    @as_json_option
    @functools.wraps(function)
    def with_send(remote: Remote, reason: str | None, as_json: bool, **options: Any) -> None:
        def send(command: Command) -> None:
            command.reason = command.reason or reason
            send_command(remote, command, as_json=as_json)

        function(send=send, **options)

    return with_send


def send_command(remote: Remote, command: Command, *, as_json: bool = False) -> None:
    command.by = command.by or operator_name()
    ask(remote, "/v1/commands", command, as_json=as_json)


def operator_name() -> str | None:
    with suppress(KeyError, OSError):  # a container's user may have no name
        return getpass.getuser()
    return None


def ask(remote: Remote, path: str, request: object, *, as_json: bool) -> None:
    """Wait for the command's audit record and print it. Exits with 1 if it was not applied."""
    with remote.open(path, msgspec.json.encode(request)) as response:
        status, body = response.status, response.read()
    if status == http.HTTPStatus.ACCEPTED:
        raise click.ClickException(
            "the command is in the log, but no worker has applied it yet; watch `trimtab tail`"
        )
    audit = msgspec.json.decode(body, type=Audit)
    click.echo(body if as_json else printable(f"{audit.agent}: {audit.result}"))
    if not audit.applied:
        raise SystemExit(1)


def http_url(text: str, option: str) -> str:
    """`text` with no closing slash. The error does not quote it, as it may hold a password."""
    with suppress(ValueError):
        url = urlsplit(text)
        bare = not (url.query or url.fragment or "@" in url.netloc or " " in text)
        if url.scheme in ("http", "https") and url.hostname and url.port != 0 and bare:
            return text.rstrip("/")
    raise click.BadParameter("it must read http[s]://HOST[:PORT][/PATH]", param_hint=option)


def _refusal(error: urllib.error.HTTPError) -> str:
    try:
        reason = msgspec.json.decode(error.read(), type=dict[str, str])["error"]
    except (ValueError, KeyError):
        reason = f"HTTP {error.code} {error.reason}"
    needs_token = error.code == http.HTTPStatus.UNAUTHORIZED
    return "give the operator token in TRIMTAB_OPERATOR_TOKEN" if needs_token else printable(reason)
