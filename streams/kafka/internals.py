"""Every private part of Faust and aiokafka that the worker leans on, each with its reason.

No other module may touch one. tests/kafka/test_internals.py checks that, and fails when a new
version drops a part that is used here. The worker needs nothing private of kafka-python.
"""

import asyncio
import contextlib
import math
import time
from collections.abc import Callable, Container
from typing import Any

import faust
from aiokafka import (
    AIOKafkaClient,
    AIOKafkaConsumer,
    AIOKafkaProducer,
    TopicPartition,
    errors,
)
from aiokafka.conn import CloseReason
from aiokafka.protocol.produce import ProduceRequest
from faust.transport.drivers import aiokafka as faust_aiokafka

Address = tuple[str, int]  # a broker's host and port

_CONNECT_SECONDS = 8.0  # ample for TLS and a login, and less than Kafka takes to replace a broker
_SHUNNED_SECONDS = 0.1  # some callers try again at once


class FaustApp(faust.App):
    def make_consumer(self, *arguments: Any, **options: Any) -> "FaustConsumer":
        raise NotImplementedError

    def _create_directories(self) -> None:
        """Nothing is kept on the worker's disk, which may be read-only."""

    def _new_consumer(self) -> "FaustConsumer":
        """Faust's own way to choose a consumer is a transport, registered for the whole process."""
        return self.make_consumer(
            self.transport,
            callback=self.topics.on_message,
            on_partitions_revoked=self._on_partitions_revoked,
            on_partitions_assigned=self._on_partitions_assigned,
            loop=self.loop,
            beacon=self.beacon,
        )


class FaustConsumer(faust_aiokafka.Consumer):
    def make_thread(self) -> "FaustThread":
        raise NotImplementedError

    def _new_consumer_thread(self) -> "FaustThread":
        """The consumer lives in the thread, and no setting chooses its class."""
        return self.make_thread()


class FaustThread(faust_aiokafka.AIOKafkaConsumerThread):
    def make_client(self) -> AIOKafkaConsumer:
        raise NotImplementedError

    def _create_worker_consumer(self, transport: object) -> AIOKafkaConsumer:
        """Faust's settings reach neither the assignor nor all the ways of signing in."""
        return self.make_client()

    @property
    def client(self) -> AIOKafkaConsumer:
        """Faust passes on no pauses that take effect at once."""
        return self._ensure_consumer()

    def release_client(self) -> AIOKafkaConsumer | None:
        """For the caller to close: Faust would wait without limit for an absent broker."""
        client, self._consumer = self._consumer, None
        return client


def never_expire_batches(producer: AIOKafkaProducer) -> None:
    """Otherwise a batch that waits long for a leader is dropped, and with it the ordering."""
    producer._message_accumulator._batch_ttl = math.inf


def write_together(producer: AIOKafkaProducer, period: float) -> None:
    """One request in each period. With `linger_ms`, each partition would have a time of its own."""
    accumulator = producer._message_accumulator
    append = accumulator._append_batch

    def until_the_period_ends(builder: object, tp: TopicPartition) -> Any:
        accumulator._linger_time = period - time.monotonic() % period
        return append(builder, tp)

    accumulator._append_batch = until_the_period_ends


def client_of(consumer: AIOKafkaConsumer) -> AIOKafkaClient:
    """A producer's is public, and a consumer's is not."""
    return consumer._client


def shun(client: AIOKafkaClient, silent: Container[Address]) -> None:
    """Makes a connection to a silent broker fail at once, and any other in good time.

    A client opens one connection at a time, so one that hangs keeps it from every other broker.
    """
    connect = client._get_conn

    async def unless_silent(node: int, **options: Any) -> Any:
        broker = client.cluster.broker_metadata(node)
        if broker and (broker.host, broker.port) in silent:
            await asyncio.sleep(_SHUNNED_SECONDS)
        elif (held := client._conns.get((node, options.get("group")))) and held.connected():
            return held  # as for nearly every request, which is spared a timer
        else:
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(_CONNECT_SECONDS):
                    return await connect(node, **options)
        client.force_metadata_update()
        return None

    client._get_conn = unless_silent


def hang_up(client: AIOKafkaClient, address: Address) -> None:
    """Fails the requests that wait for one broker, so that they are tried again elsewhere."""
    for connection in list(client._conns.values()):
        if (connection.host, connection.port) == address:
            connection.close(CloseReason.CONNECTION_BROKEN)


def on_write_error(producer: AIOKafkaProducer, answered: Callable[[str, int], None]) -> None:
    """Tells the topic and the error code of each failed write. It retries those in silence."""
    send = producer.client.send

    async def noted(node: int, request: object, **options: Any) -> Any:
        response = await send(node, request, **options)
        if isinstance(request, ProduceRequest):
            for topic, partitions in response.topics:
                for _, code, *_ in partitions:
                    if code:
                        answered(topic, code)
        return response

    producer.client.send = noted


def raise_if_not_fetching(consumer: AIOKafkaConsumer) -> None:
    """A consumer whose own task has died keeps that to itself, and returns nothing for ever."""
    if (fetching := consumer._fetcher.error_future).done():
        raise fetching.exception() or errors.KafkaError("the consumer has stopped fetching")


async def partitions_of(consumer: AIOKafkaConsumer, topic: str) -> set[int]:
    """The public way knows only subscribed topics, or else asks for all that the cluster has."""
    return set(await consumer._client._wait_on_metadata(topic))


def on_heartbeat(consumer: AIOKafkaConsumer, accepted: Callable[[float], None]) -> None:
    """Tells when each accepted one was sent. Nothing else proves that the group still counts us."""
    heartbeat = consumer._coordinator._do_heartbeat

    async def noted() -> bool:
        sent = time.monotonic()
        if answer := bool(await heartbeat()):
            accepted(sent)
        return answer

    consumer._coordinator._do_heartbeat = noted


def space_fetches(consumer: AIOKafkaConsumer, spacing: float) -> None:
    """Or a steady stream would take a whole core, fetched record by record."""
    request = consumer._fetcher._proc_fetch_request
    earliest: dict[int, float] = {}  # by broker

    async def spaced(assignment: object, broker: int, body: object) -> bool:
        try:
            await asyncio.sleep(earliest.get(broker, 0) - time.monotonic())
        except asyncio.CancelledError:
            return False  # as aiokafka expects
        earliest[broker] = time.monotonic() + spacing
        return bool(await request(assignment, broker, body))

    consumer._fetcher._proc_fetch_request = spaced


async def spare_connection(
    client: AIOKafkaClient, broker: int, request_key: int
) -> tuple[asyncio.Transport, int] | None:
    """One that has signed in and that the client will not use, and a request's newest version."""
    connection = await client._get_conn(broker, group="spare")
    if connection is None or not connection.connected():
        return None
    return connection._writer.transport, connection._versions[request_key][1]
