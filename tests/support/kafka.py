"""A real Apache Kafka for tests. They share one broker, and each uses its own `--env`."""

import asyncio
import contextlib
import json
import os
import signal
import uuid
from concurrent.futures import ThreadPoolExecutor

import pytest
from aiokafka.conn import create_conn
from aiokafka.protocol.metadata import MetadataRequest
from kafka import KafkaAdminClient, KafkaProducer

from tests.support.processes import free_port, missing, wait_until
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


class Brokers:
    """A cluster whose nodes, numbered from 1, are each a broker and a controller."""

    def __init__(self, count, settings):
        ports = {node: (free_port(), free_port()) for node in range(1, count + 1)}
        replicas, identity = str(min(count, 3)), uuid.uuid4()
        voters = (f"{node}@127.0.0.1:{port}" for node, (_, port) in ports.items())
        shared = {
            "controller.quorum.voters": ",".join(voters),
            "offsets.topic.replication.factor": replicas,
            "transaction.state.log.replication.factor": replicas,
            "transaction.state.log.num.partitions": replicas,  # so that each node coordinates some
            "transaction.state.log.min.isr": str(min(count, 2)),
        }
        self.nodes = {}
        for node, (port, controller) in ports.items():
            listeners = f"CLIENT://127.0.0.1:{port},CONTROLLER://127.0.0.1:{controller}"
            own = {"node.id": str(node), "listeners": listeners}
            self.nodes[node] = LocalBroker(port, None, shared | own | settings, cluster=identity)
        self.address = self.addresses()

    def addresses(self, but=None):
        return ",".join(broker.address for node, broker in self.nodes.items() if node != but)

    def start(self, nodes):
        """Together, since none is up before a majority is."""
        with ThreadPoolExecutor() as pool:
            list(pool.map(lambda node: self.nodes[node].start(), nodes))

    def freeze(self, node):
        self.nodes[node].process.send_signal(signal.SIGSTOP)

    def thaw(self, node):
        self.nodes[node].process.send_signal(signal.SIGCONT)

    def partitions(self, topic, but=None):
        """As a node other than `but` sees them."""
        asked = next(node for node in self.nodes if node != but)
        return self._metadata(asked, [topic])["topics"][0]["partitions"]

    def wait_until_gone(self, gone):
        """Until then, an admin client may be sent to it."""

        def is_listed():
            views = (self._metadata(node, []) for node in self.nodes if node != gone)
            return any(each["node_id"] == gone for view in views for each in view["brokers"])

        wait_until(lambda: not is_listed(), f"the others to give up on broker {gone}", 120, 0.2)

    def wait_until_whole(self, topic):
        def is_whole():
            return all(len(each["isr"]) == len(each["replicas"]) for each in self.partitions(topic))

        wait_until(is_whole, "every replica to catch up", 300, 0.5)

    def _metadata(self, node, topics):
        async def ask():
            port = self.nodes[node].port
            with contextlib.closing(await create_conn("127.0.0.1", port)) as connection:
                return (await connection.send(MetadataRequest(topics))).to_object()

        return asyncio.run(ask())


@contextlib.contextmanager
def local_cluster(count=3, settings=None):
    with contextlib.ExitStack() as stack:
        brokers = Brokers(count, settings or {})
        for broker in brokers.nodes.values():
            stack.push(broker)
        try:
            brokers.start(brokers.nodes)
        except MissingToolError as error:
            missing(str(error))
        yield brokers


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
