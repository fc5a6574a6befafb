import sys

import click

from trimtab.cli import _files
from trimtab.cli._files import CannotRun
from trimtab.cli._terminal import Progress, printable
from trimtab.offline.files import Layout
from trimtab.wire.config.loader import Config


@click.command("send")
@click.argument("files", nargs=-1, required=True)
@click.option("--to", "url", required=True, metavar="URL", help="http://... or kafka://...")
@click.option("--env", envvar="TRIMTAB_ENV", help="The environment, for Kafka's topic names.")
@click.option(
    "--token",
    envvar=["TRIMTAB_AGENT_TOKEN", "TRIMTAB_OPERATOR_TOKEN"],
    show_envvar=True,
    help="For HTTP.",
)
@click.option("--now", is_flag=True, help="Stamp rows that have no time with the present.")
@_files.file_options
def command(
    files: tuple[str, ...],
    url: str,
    env: str | None,
    token: str | None,
    now: bool,
    config: Config | None,
    layout: Layout,
) -> None:
    """Publish files, such as history for the baseline.

    FILES are CSV, TSV, JSON, JSON Lines or OTLP; - is standard input. Sending the same rows again
    does not double them. Exits 0 if all were sent, 1 if any were rejected, and 2 if it could not
    finish.
    """
    from trimtab.client.addresses import choose_transport
    from trimtab.offline.send import Sender, SendError

    try:
        connect = choose_transport(url, env, token)
    except ValueError as error:
        raise CannotRun(f"--to: {error}") from None
    history = _files.load(files, layout)
    with _files.explained():
        sender = Sender(history, config, now=now)
    over_kafka = url.startswith("kafka")
    try:
        with Progress("Sending") as progress:
            progress.start(len(sender.rows))
            sender.send(connect(), progress.advance)
    except SendError as error:
        lines = [
            printable(str(error)),
            f"{sender.accepted:,} of {len(sender.rows):,} events were sent.",
        ]
        if sender.accepted:
            lines.append("Run it again: they will not count twice.")
        elif over_kafka:
            lines.append("Check the address, and that `serve --kafka` has run with this --env.")
        raise CannotRun("\n".join(lines)) from None
    finally:
        _files.show_rejects(sender.rejects)
    for refusal in sender.refusals:
        click.echo(printable(f"the service rejected {refusal.events}: {refusal.reason}"), err=True)
    if sender.doubts and over_kafka:
        click.echo(
            f"{len(sender.doubts):,} scores lie outside [0, 1] and state no scale. They count only "
            "if the service's config gives their judge one; see --scale and --config",
            err=True,
        )
    rejected = len(sender.rejects) + sum(refusal.events for refusal in sender.refusals)
    click.echo(f"sent: {sender.accepted:,}, rejected: {rejected:,}")
    sys.exit(1 if rejected else 0)
