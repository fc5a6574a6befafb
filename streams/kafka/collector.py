"""Turns what the OpenTelemetry Collector's Kafka exporter wrote into events."""

import asyncio
import logging
import time
from collections.abc import Callable

import msgspec
from aiokafka import AIOKafkaConsumer, ConsumerRecord, TopicPartition
from aiokafka.errors import KafkaError

from trimtab.streams.kafka.cluster import RETRY_SECONDS, Cluster, fetch, raise_if_forbidden, started
from trimtab.streams.kafka.driver import SESSION_SECONDS
from trimtab.streams.kafka.publisher import Publisher
from trimtab.wire.config.otlp import Otlp
from trimtab.wire.otlp.requests import Export, decode, to_events
from trimtab.wire.otlp.telemetry import BadRequest, Signal
from trimtab.wire.outputs import Reject

log = logging.getLogger(__name__)

# A crash repeats what is not committed. This is well inside the ids that an agent remembers.
_COMMIT_EVENTS = 1000


class CollectorRelay:
    """Workers share `topic` through a consumer group of its own."""

    def __init__(
        self,
        cluster: Cluster,
        publisher: Publisher,
        settings: Callable[[], Otlp],
        signal: Signal,
        topic: str,
    ) -> None:
        self._cluster, self._publisher, self._settings = cluster, publisher, settings
        self._signal, self._topic = signal, topic
        self._complaint: str | None = None

    async def run(self) -> None:
        while True:
            consumer = self._cluster.consumer(
                self._topic,
                group_id=f"{self._cluster.topics.group}.otlp.{self._signal}",
                session_timeout_ms=int(SESSION_SECONDS * 1000),
            )
            try:
                async with started(consumer):
                    while True:
                        for place, records in (await fetch(consumer)).items():
                            await self._relay(consumer, place, records)
            except KafkaError as error:
                raise_if_forbidden(error)
                self._complain(f"cannot read it, and will try again: {error!r}")
                await asyncio.sleep(RETRY_SECONDS)

    async def _relay(
        self, consumer: AIOKafkaConsumer, place: TopicPartition, records: list[ConsumerRecord]
    ) -> None:
        uncommitted = 0
        for record in records:
            export = await asyncio.to_thread(self._convert, record.value or b"")
            await self._publisher.append_keyed(
                (event.agent, msgspec.json.encode(event))
                for event in (*export.events, *export.passed)
            )
            await self._publisher.publish(self._reject(record, *each) for each in export.rejected)
            if export.warnings:
                self._complain(export.warnings[0])
            uncommitted += len(export.events)
            if uncommitted >= _COMMIT_EVENTS or record is records[-1]:
                await self._publisher.settled()
                await consumer.commit({place: record.offset + 1})
                uncommitted = 0

    def _convert(self, body: bytes) -> Export:
        # The exporter's `otlp_proto` encoding starts with a field tag, which is never a brace.
        try:
            return to_events(decode(body, self._signal, is_json=body[:1] == b"{"), self._settings())
        except BadRequest as error:
            return Export(rejected=[("", str(error))])

    def _reject(self, record: ConsumerRecord, agent: str, reason: str) -> Reject:
        """The input is not quoted, since spans may hold prompts."""
        return Reject(
            agent=agent,
            ts=time.time(),
            reason=f"topic {self._topic}: {reason}",
            input="",
            partition=record.partition,
            offset=record.offset,
        )

    def _complain(self, text: str) -> None:
        if text != self._complaint:
            log.warning("Topic %s: %s", self._topic, text)
        self._complaint = text
