"""Reads what every worker publishes, so that any of them can answer for every agent."""

import asyncio
import logging
from collections.abc import Callable

import msgspec
from aiokafka import AIOKafkaConsumer, TopicPartition
from aiokafka.errors import KafkaError

from trimtab.streams.kafka.cluster import (
    RETRY_SECONDS,
    Cluster,
    fetch,
    places_of,
    raise_if_forbidden,
    started,
)
from trimtab.wire.outputs import Output
from trimtab.wire.reports import Report

log = logging.getLogger(__name__)

HISTORY_RECORDS = 10_000  # of each partition of reports and alerts; bounds the time to be ready
_FETCH_RECORDS = 200

_decode = msgspec.json.Decoder(Output | Report).decode


class Follower:
    def __init__(self, cluster: Cluster, published: Callable[[Output | Report], None]) -> None:
        self._cluster, self._published = cluster, published
        self._history: dict[TopicPartition, int] | None = None  # where each partition's ends

    @property
    def caught_up(self) -> bool:
        return self._history == {}

    async def run(self) -> None:
        while True:
            try:
                async with started(self._cluster.consumer()) as consumer:
                    await self._seek_to_history(consumer)
                    while True:
                        await self._follow(consumer)
            except KafkaError as error:
                raise_if_forbidden(error)
                log.debug("Cannot follow the outputs: %r", error)
                await asyncio.sleep(RETRY_SECONDS)

    async def _seek_to_history(self, consumer: AIOKafkaConsumer) -> None:
        topics = self._cluster.topics
        places = await places_of(consumer, topics.alerts, topics.reports, topics.control)
        consumer.assign(places)
        consumer.pause(*places)  # or the next two requests would queue behind a fetch
        first, end = await consumer.beginning_offsets(places), await consumer.end_offsets(places)
        for place in places:
            recent = 0 if place.topic == topics.control else end[place] - HISTORY_RECORDS
            consumer.seek(place, max(first[place], recent))
        consumer.resume(*places)
        self._history = {place: end[place] for place in places if end[place] > first[place]}

    async def _follow(self, consumer: AIOKafkaConsumer) -> None:
        fetched = await fetch(consumer, limit=_FETCH_RECORDS)
        for place, records in fetched.items():
            for record in records:
                try:
                    output = _decode(record.value or b"")
                except (ValueError, RecursionError) as error:
                    log.warning("Skipped offset %d of %s: %s", record.offset, place.topic, error)
                else:
                    self._published(output)
        if self._history:
            ends = self._history.items()
            self._history = {p: end for p, end in ends if await consumer.position(p) < end}
        await asyncio.sleep(0)  # `fetch` does not yield while it has records at hand
