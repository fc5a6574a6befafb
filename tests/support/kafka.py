"""A real Apache Kafka for tests. They share one broker, and each uses its own `--env`."""

import asyncio
import contextlib
import json
import os
import uuid

import pytest
from kafka import KafkaAdminClient, KafkaProducer

from tests.support.processes import missing
from trimtab.streams.kafka.broker import LocalBroker, MissingToolError
from trimtab.streams.kafka.cluster import Cluster, places_of, read_to_end, started
from trimtab.wire.kafka import KafkaConnection
from trimtab.wire.topics import Topics


def admin(address):
    return contextlib.closing(KafkaAdminClient(bootstrap_servers=address))


def publish(address, topic, values, **options):
    """Write bytes as they are and anything else as JSON. `options` go to the producer's `send`."""
    producer = KafkaProducer(bootstrap_servers=address, linger_ms=5)
    with contextlib.closing(producer):
        encoded = (v if isinstance(v, bytes | None) else json.dumps(v).encode() for v in values)
        for ack in [producer.send(topic, value, **options) for value in encoded]:
            ack.get(90)


def read_topic(address, topic):
    """The committed records that a topic holds now, in order within each partition."""
    cluster = Cluster(KafkaConnection.parse(address, {}), Topics())

    async def read():
        async with started(cluster.consumer()) as consumer:
            places = await places_of(consumer, topic)
        return [r for place in places async for some in read_to_end(cluster, place) for r in some]

    return asyncio.run(read())


@contextlib.contextmanager
def local_broker(**options):
    """A broker of the test's own, to restart or to configure."""
    with contextlib.ExitStack() as stack:
        try:
            broker = stack.enter_context(LocalBroker(**options))
        except MissingToolError as error:
            missing(str(error))
        yield broker


@pytest.fixture(scope="session")
def kafka():
    """The broker's `host:port`. TRIMTAB_TEST_KAFKA names one that is already running."""
    if address := os.environ.get("TRIMTAB_TEST_KAFKA"):
        yield address
    else:
        with local_broker() as broker:
            yield broker.address


@pytest.fixture
def kafka_env():
    """A name for `--env` that no other test uses."""
    return f"t{uuid.uuid4().hex[:10]}"
