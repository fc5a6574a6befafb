"""Reaching the service through its Kafka topics."""

import contextlib
import encodings.idna  # noqa: F401 (or the first look-up of a host imports it in the background)
import time
from collections import defaultdict
from collections.abc import Generator
from typing import Any

import msgspec
from kafka import KafkaConsumer, KafkaProducer, TopicPartition
from kafka.errors import KafkaError

from trimtab.client import kafka_internals as internals
from trimtab.client.service_time import AGREE, time_at
from trimtab.client.transport import Queued, json_array, log
from trimtab.core.clock import uptime
from trimtab.wire.kafka import KafkaConnection
from trimtab.wire.outputs import Action
from trimtab.wire.topics import Topics, home_partition

CONNECT_MS = 5_000
REQUEST_MS = 5_000  # a frozen broker costs two or three of these before its successor is found
DELIVERY_MS = 30_000  # for this long the producer retries by itself, with no duplicates
POLL_MS = 500  # a record ends the wait at once; this only bounds how long closing takes


class KafkaTransport:
    def __init__(self, connection: KafkaConnection, topics: Topics) -> None:
        self._connection = connection
        self._topics = topics
        self._producer: Any = None
        self._consumer: Any = None
        self._time = time_at(str(self))

    def __str__(self) -> str:
        return f"Kafka at {self._connection}"

    def send(self, batch: list[Queued]) -> None:
        producer = self._producer or self._open_producer()
        by_agent = defaultdict(list)
        for agent, event in batch:
            by_agent[agent].append(event)
        asked = uptime()
        receipts = [
            producer.send(self._topics.events, json_array(events), key=agent.encode())
            for agent, events in by_agent.items()
        ]
        for receipt in receipts:
            self._wait_for(receipt, asked)

    def stop_sending(self) -> None:
        producer, self._producer = self._producer, None
        if producer is not None:
            internals.abandon(producer)

    def follow(self, agent: str) -> Generator[Action | None, None, None]:
        # Kept on self so that a forked child never finalises its parent's sockets.
        self._consumer = consumer = internals.construct(
            KafkaConsumer, self._options(), auto_offset_reset="earliest", enable_auto_commit=False
        )
        try:
            while True:
                yield from self._follow_partition(consumer, agent)
        finally:
            consumer.close(autocommit=False)

    def interrupt(self) -> None:
        """`follow` yields every POLL_MS as it is."""

    def _follow_partition(self, consumer: Any, agent: str) -> Generator[Action | None, None, None]:
        """Ends if the topic is repartitioned, which moves the agent's key."""
        topic, key = self._topics.control, agent.encode()
        partitions = consumer.partitions_for_topic(topic)
        if not partitions:  # no worker has started yet, so there is no action either
            yield None
            return
        home = TopicPartition(topic, home_partition(agent, len(partitions)))
        consumer.assign([home])
        backlog_end = consumer.end_offsets([home])[home]
        newest: Action | None = None
        quiet_until = 0.0
        while consumer.partitions_for_topic(topic) == partitions:
            if backlog_end:  # it is read in silence, or superseded actions would each apply
                position = consumer.position(home, timeout_ms=REQUEST_MS)
                if position is None:
                    raise TimeoutError(f"no offset for {topic}")
                if position >= backlog_end:
                    backlog_end = 0
            # The follower pauses after no news, so other agents' records must not each wake it.
            if not backlog_end and (newest or time.monotonic() >= quiet_until):
                quiet_until = time.monotonic() + POLL_MS / 1000
                if newest:
                    self._check_time(newest)
                yield newest
                newest = None
            for record in consumer.poll(POLL_MS).get(home, ()):
                action = _read_action(record.value) if record.key == key else None
                if action and (newest is None or action.seq > newest.seq):
                    newest = action

    def _wait_for(self, receipt: Any, asked: float) -> None:
        """The events topic stamps each record with its broker's time."""
        written = receipt.get(timeout=(DELIVERY_MS + REQUEST_MS) / 1000)
        self._time.learn(written.timestamp / 1000, asked, from_broker=True)

    def _check_time(self, action: Action) -> None:
        """An action that is not new is either old, or shows that this machine's clock is wrong.

        If nothing has been sent yet, an empty batch asks the broker for the time.
        """
        if abs(time.time() - action.ts) <= AGREE:
            self._time.learn(action.ts, uptime())
        elif not (self._time.is_known or 0 < self._time.now() - action.ts < action.ttl):
            with contextlib.suppress(KafkaError):  # such as for want of the right to write
                producer = self._new_producer()
                try:
                    asked, key = uptime(), action.agent.encode()
                    self._wait_for(producer.send(self._topics.events, b"[]", key=key), asked)
                finally:
                    internals.abandon(producer)

    def _new_producer(self) -> Any:
        return internals.construct(
            KafkaProducer, self._options(), max_block_ms=CONNECT_MS, delivery_timeout_ms=DELIVERY_MS
        )

    def _open_producer(self) -> Any:
        self._producer = self._new_producer()
        internals.keep_open_at_exit(self._producer)
        return self._producer

    def _options(self) -> dict[str, Any]:
        return self._connection.options() | {
            "client_id": "trimtab-client",
            "bootstrap_timeout_ms": CONNECT_MS,
            "request_timeout_ms": REQUEST_MS,
            "reconnect_backoff_ms": 250,
            "reconnect_backoff_max_ms": 2_000,
            "allow_auto_create_topics": False,  # the broker's defaults would be the wrong ones
            "metrics_enabled": False,
        }


def _read_action(value: bytes | None) -> Action | None:
    try:
        return msgspec.json.decode(value, type=Action) if value else None
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        log.warning("ignored a control record that is not an action: %s", error)
        return None
