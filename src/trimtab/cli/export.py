import asyncio
import sqlite3
import time
from collections.abc import Callable
from contextlib import closing
from pathlib import Path
from typing import BinaryIO
from urllib.parse import urlencode

import click
import msgspec

from trimtab.cli._outputs import protect_inputs
from trimtab.cli._remote import Remote, remote_options
from trimtab.cli._types import DURATION
from trimtab.wire.export import ExportHeader, Logged

Write = Callable[[bytes], object]  # takes whole lines of an export


@click.command("export")
@click.option("-o", "--output", type=click.File("wb"), default="-", help="Write to this file.")
@click.option(
    "--format",
    "form",
    type=click.Choice(["log", "csv"]),
    default="log",
    show_default=True,
    help="The log as `replay` reads it, or one flat row for each event.",
)
@click.option("--agent", metavar="NAME", help="Only this agent's events; needs --format csv.")
@click.option("--since", type=DURATION, help="Only the last so long, such as 7d.")
@click.option(
    "--data",
    type=click.Path(exists=True, file_okay=False, path_type=Path),
    help="Read an embedded service's folder, running or not.",
)
@click.option("--kafka", metavar="ADDRESS", help="Read the events topic; no worker is needed.")
@click.option("--env", envvar="TRIMTAB_ENV", help="The environment, with --kafka.")
@remote_options
def command(
    output: BinaryIO,
    form: str,
    agent: str | None,
    since: float | None,
    data: Path | None,
    kafka: str | None,
    env: str | None,
    remote: Remote,
) -> None:
    """Write the retained log for `replay`, or its events as CSV."""
    from trimtab.streams.embedded.store import FILE_NAME
    from trimtab.streams.service.runtime import Unavailable

    if data and kafka:
        raise click.UsageError("give --data or --kafka, not both")
    if agent is not None and form != "csv":
        raise click.UsageError("a log holds every agent, so --agent needs --format csv")
    if data:
        protect_inputs("--output", getattr(output, "name", None), data.glob(f"{FILE_NAME}*"))
    start = 0.0 if since is None else time.time() - since

    def read(write: Write) -> None:
        if data:
            _from_folder(data, start, write)
        elif kafka:
            asyncio.run(_from_kafka(kafka, env, start, write))
        else:
            query = "" if since is None else f"?{urlencode({'since': f'{since:f}'})}"
            for line in remote.lines(f"/v1/export{query}"):
                write(line)

    try:
        if form == "csv":
            _flatten(read, agent, start, output)
        else:
            read(lambda lines: output.write(lines))  # not sooner, since that empties the file
        output.flush()
    except BrokenPipeError:
        raise  # click ends quietly
    except sqlite3.Error as error:
        raise click.ClickException(f"{data} holds no log that can be read: {error}") from None
    except (Unavailable, ValueError, OSError) as error:
        raise click.ClickException(str(error)) from None


def _flatten(
    read: Callable[[Write], None], agent: str | None, start: float, output: BinaryIO
) -> None:
    from trimtab.offline.flat import FlatExport

    decoder = msgspec.json.Decoder(ExportHeader | Logged)

    def add(lines: bytes) -> None:
        for each in decoder.decode_lines(lines):
            if isinstance(each, Logged):
                flat.add(each)

    with FlatExport(agent, start) as flat:
        read(add)
        output.writelines(flat.chunks())
    click.echo(flat.summary() if flat.rows else f"no events were found; {flat.summary()}", err=True)


def _from_folder(folder: Path, start: float, write: Write) -> None:
    from trimtab.streams.embedded.store import Reader

    encoder = msgspec.json.Encoder()
    with closing(Reader(folder)) as reader:
        write(encoder.encode_lines([ExportHeader(env=reader.env())]))
        for page in reader.pages():
            write(encoder.encode_lines(Logged.of(0, *row) for row in page if row[1] >= start))


async def _from_kafka(address: str, env: str | None, start: float, write: Write) -> None:
    from trimtab.streams.kafka.worker import KafkaRuntime
    from trimtab.streams.service.export import export_chunks
    from trimtab.wire.config.loader import Config
    from trimtab.wire.kafka import KafkaConnection

    runtime = KafkaRuntime(Config(), KafkaConnection.parse(address), env=env)
    async for chunk in export_chunks(runtime, env, since=start):
        write(chunk)
