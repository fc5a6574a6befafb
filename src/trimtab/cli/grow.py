import asyncio
import logging

import click


@click.command("grow")
@click.option("--kafka", envvar="TRIMTAB_KAFKA", required=True, metavar="ADDRESS")
@click.option("--env", envvar="TRIMTAB_ENV", help="The environment.")
@click.option(
    "--partitions",
    type=click.IntRange(1),
    help="How many there should be. Leave it out if the events topic has been grown already.",
)
def command(kafka: str, env: str | None, partitions: int | None) -> None:
    """Add partitions on Kafka, keeping every agent's counts and baselines."""
    from trimtab.processors.engine.snapshot import SnapshotError
    from trimtab.streams.kafka.cluster import Cluster
    from trimtab.streams.kafka.growth import grow
    from trimtab.streams.service.runtime import Unavailable
    from trimtab.wire.kafka import KafkaConnection
    from trimtab.wire.topics import Topics

    logging.getLogger().addHandler(logging.NullHandler())  # the libraries log each retry
    try:
        asyncio.run(
            grow(Cluster(KafkaConnection.parse(kafka), Topics(env)), partitions, click.echo)
        )
    except (Unavailable, SnapshotError, ValueError) as error:
        raise click.ClickException(str(error)) from None
