import asyncio
import sqlite3
from contextlib import closing
from pathlib import Path
from typing import BinaryIO

import click
import msgspec

from trimtab.cli._remote import Remote, remote_options
from trimtab.wire.export import ExportHeader, Logged


@click.command("export")
@click.option("-o", "--output", type=click.File("wb"), default="-", help="Write to this file.")
@click.option(
    "--data",
    type=click.Path(exists=True, file_okay=False, path_type=Path),
    help="Read an embedded service's folder, running or not.",
)
@click.option("--kafka", metavar="ADDRESS", help="Read the events topic; no worker is needed.")
@click.option("--env", envvar="TRIMTAB_ENV", help="The environment, with --kafka.")
@remote_options
def command(
    output: BinaryIO, data: Path | None, kafka: str | None, env: str | None, remote: Remote
) -> None:
    """Write the retained log, with arrival times and ticks, for `replay`."""
    from trimtab.streams.service.runtime import Unavailable

    if data and kafka:
        raise click.UsageError("give --data or --kafka, not both")
    try:
        if data:
            _from_folder(data, output)
        elif kafka:
            asyncio.run(_from_kafka(kafka, env, output))
        else:
            output.writelines(remote.lines("/v1/export"))
        output.flush()
    except BrokenPipeError:
        raise  # click ends quietly
    except sqlite3.Error as error:
        raise click.ClickException(f"{data} holds no log that can be read: {error}") from None
    except (Unavailable, ValueError, OSError) as error:
        raise click.ClickException(str(error)) from None


def _from_folder(folder: Path, output: BinaryIO) -> None:
    from trimtab.streams.embedded.store import Reader

    encoder = msgspec.json.Encoder()
    with closing(Reader(folder)) as reader:
        output.write(encoder.encode_lines([ExportHeader(env=reader.env())]))
        for page in reader.pages():
            output.write(encoder.encode_lines(Logged.of(0, *row) for row in page))


async def _from_kafka(address: str, env: str | None, output: BinaryIO) -> None:
    from trimtab.streams.kafka.worker import KafkaRuntime
    from trimtab.streams.service.export import export_chunks
    from trimtab.wire.config.loader import Config
    from trimtab.wire.kafka import KafkaConnection

    runtime = KafkaRuntime(Config(), KafkaConnection.parse(address), env=env)
    async for chunk in export_chunks(runtime, env):
        output.write(chunk)
