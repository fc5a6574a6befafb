import logging
import signal
from pathlib import Path

import click


@click.command("kafka")
@click.option("--port", type=click.IntRange(1, 65535), default=9092, show_default=True)
@click.option(
    "--data",
    type=click.Path(file_okay=False, path_type=Path),
    help="Keep the topics in this folder. Without it they are gone when the broker stops.",
)
def command(port: int, data: Path | None) -> None:
    """Run a one-node Apache Kafka on loopback, for trials and tests."""
    from trimtab.streams.kafka.broker import BrokerError, LocalBroker

    logging.basicConfig(level=logging.INFO, format="%(message)s")
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        with LocalBroker(port, data) as broker:
            click.echo(f"Kafka is ready on {broker.address}. Ctrl-C stops it. Next:")
            click.echo(f"  trimtab serve --kafka {broker.address}")
            code = broker.wait()
            raise BrokerError(f"Kafka exited with code {code}:\n{broker.log_tail()}")
    except (BrokerError, OSError) as error:
        raise click.ClickException(str(error)) from None
    except KeyboardInterrupt:
        click.echo("Kafka has stopped.")
