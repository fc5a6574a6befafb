"""aiokafka clients with the settings that the guarantees need, and what their errors mean."""

import asyncio
import contextlib
from collections.abc import AsyncGenerator, AsyncIterator
from typing import Any

from aiokafka import AIOKafkaConsumer, AIOKafkaProducer, ConsumerRecord, TopicPartition, errors

from trimtab.streams.kafka import internals
from trimtab.streams.kafka.login import login_options
from trimtab.streams.kafka.roster import Roster
from trimtab.wire.kafka import KafkaConnection
from trimtab.wire.topics import Topics

RETRY_SECONDS = 1.0
FETCH_WAIT_MS = 2500  # outlasts a tick; only a partition that was just resumed ever waits for it
_CLOSE_SECONDS = 1.5  # a broker that is there answers in milliseconds
_METADATA_AGE_MS = 30_000  # a leader that is cut off from its cluster does not know that it is none
_BULK_FETCH_BYTES = 4 << 20
_FORBIDDEN = (
    errors.TopicAuthorizationFailedError,
    errors.GroupAuthorizationFailedError,
    errors.ClusterAuthorizationFailedError,
    errors.TransactionalIdAuthorizationFailed,
)


class KafkaRefused(ValueError):
    """Trying again will not help. The message says what an operator has to change."""


class Cluster:
    """One environment's topics on one Kafka cluster. `compression` is for what is written."""

    def __init__(
        self, connection: KafkaConnection, topics: Topics, compression: str | None = None
    ) -> None:
        self.connection, self.topics, self._compression = connection, topics, compression
        self.roster = Roster(connection)

    def consumer(self, *topics: str, **options: Any) -> AIOKafkaConsumer:
        defaults = {
            "isolation_level": "read_committed",
            "auto_offset_reset": "earliest",
            "fetch_max_wait_ms": FETCH_WAIT_MS,
            "consumer_timeout_ms": FETCH_WAIT_MS,  # or it wakes five times a second for nothing
        }
        consumer = AIOKafkaConsumer(
            *topics, **self._shared(), **(defaults | options), enable_auto_commit=False
        )
        self.roster.protect(internals.client_of(consumer))
        return consumer

    def producer(self, **options: Any) -> AIOKafkaProducer:
        """Writes each record once and in order, and keeps trying for as long as Kafka is away."""
        producer = AIOKafkaProducer(
            **self._shared(),
            **options,
            compression_type=self._compression,
            enable_idempotence=True,
            max_batch_size=256 << 10,
        )
        internals.never_expire_batches(producer)
        self.roster.protect(producer.client)
        return producer

    def _shared(self) -> dict[str, Any]:
        return login_options(self.connection) | {
            "bootstrap_servers": self.roster.servers(),
            "client_id": "trimtab",
            "metadata_max_age_ms": _METADATA_AGE_MS,
        }


async def send(
    producer: AIOKafkaProducer,
    topic: str,
    value: bytes | None,
    key: bytes | None,
    partition: int | None = None,
) -> asyncio.Future[Any]:
    """Wait for room in the producer's buffer. The future that is returned is the broker's ack."""
    while True:
        with contextlib.suppress(errors.KafkaTimeoutError):
            ack: asyncio.Future[Any] = await producer.send(topic, value, key, partition)
            return ack


async def fetch(
    consumer: AIOKafkaConsumer, wait_ms: int = 1000, limit: int | None = None
) -> dict[TopicPartition, list[ConsumerRecord]]:
    """Raises KafkaError if the consumer has stopped fetching."""
    internals.raise_if_not_fetching(consumer)
    records: dict[TopicPartition, list[ConsumerRecord]]
    records = await consumer.getmany(timeout_ms=wait_ms, max_records=limit)
    return records


@contextlib.asynccontextmanager
async def started(client: Any) -> AsyncIterator[Any]:
    try:
        await client.start()
        yield client
    finally:
        await close(client)


async def close(client: AIOKafkaConsumer | AIOKafkaProducer) -> None:
    """A client's own `stop` waits for the broker without limit, and raises once it has failed."""
    stopping = asyncio.ensure_future(client.stop())
    stopping.add_done_callback(lambda done: done.cancelled() or done.exception())
    await asyncio.wait([stopping], timeout=_CLOSE_SECONDS)
    stopping.cancel()


async def places_of(consumer: AIOKafkaConsumer, *topics: str) -> list[TopicPartition]:
    """Every partition of `topics`. Raises KafkaError if one of them does not exist."""
    return [
        TopicPartition(topic, number)
        for topic in topics
        for number in sorted(await internals.partitions_of(consumer, topic))
    ]


async def read_to_end(
    cluster: Cluster, place: TopicPartition, start: int | None = None
) -> AsyncGenerator[list[ConsumerRecord], None]:
    """The committed records that one partition holds now, from `start` or else its oldest.

    Raises KafkaError if the broker stops answering.
    """
    # A short wait, because closing queues behind the fetch that finds nothing more.
    options = {"fetch_max_wait_ms": 50, "max_partition_fetch_bytes": _BULK_FETCH_BYTES}
    async with started(cluster.consumer(**options)) as consumer:
        consumer.assign([place])
        if start is not None:
            consumer.seek(place, start)
        end = (await consumer.end_offsets([place]))[place]
        while await consumer.position(place) < end:
            if records := (await fetch(consumer, wait_ms=100)).get(place):
                yield [record for record in records if record.offset < end]
            elif await consumer.position(place) < end:
                await consumer.end_offsets([place])  # a fetch would retry in silence for ever


def explain(code: int) -> str:
    """A broker's error code, for an operator."""
    error = errors.for_code(code)
    if error in (errors.NotEnoughReplicasError, errors.NotEnoughReplicasAfterAppendError):
        return f"{error.message}, since fewer replicas are in sync than min.insync.replicas"
    return str(error.message)


def raise_if_forbidden(error: BaseException) -> None:
    for each in error, error.__cause__:
        if isinstance(each, _FORBIDDEN):
            raise KafkaRefused(
                f"Kafka's ACLs deny the worker something it needs: {each!r}"
            ) from error
