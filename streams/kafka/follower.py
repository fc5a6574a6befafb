"""Reads what every worker publishes, so that any of them can answer for every agent."""

import asyncio
import logging
from collections.abc import Callable, Iterable, Mapping

import msgspec
from aiokafka import AIOKafkaConsumer, ConsumerRecord, TopicPartition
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
SAMPLES = 50  # of the reports before those, for the console's charts
SAMPLE_RECORDS = 1000  # enough to hold a report of every busy agent in a partition
_SAMPLE_BYTES = 256 << 10
_SAMPLE_PAUSE_SECONDS = 0.25  # events come first
_FETCH_RECORDS = 200
_WAIT_MS = 30_000  # waking up is most of what an idle worker does

_REPORT = b'{"type":"report"'
_decode = msgspec.json.Decoder(Output | Report).decode


class OutputReader:
    def __init__(self, cluster: Cluster, published: Callable[[Output | Report], None]) -> None:
        self._cluster, self._published = cluster, published
        self._history: dict[TopicPartition, int] | None = None  # where each partition's ends
        self._next: dict[TopicPartition, int] = {}
        self._older: dict[TopicPartition, range] = {}  # offsets of reports before the history
        self._agents: set[bytes] | None = set()  # in the history; kept until it is sampled

    @property
    def caught_up(self) -> bool:
        return self._history == {}

    def has_read(self, ends: Mapping[TopicPartition, int]) -> bool:
        return all(self._next.get(place, 0) >= end for place, end in ends.items())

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

    async def sample_older_reports(self) -> None:
        """Once, after catching up. Agents that have gone are left out, or they would come back."""
        while not self.caught_up:
            await asyncio.sleep(_SAMPLE_PAUSE_SECONDS)
        agents, self._agents = self._agents or set(), None
        points = [
            (place, offset)
            for place, offsets in self._older.items()
            for offset in offsets[:: max(len(offsets) // SAMPLES, SAMPLE_RECORDS)]
        ]
        options = {"max_partition_fetch_bytes": _SAMPLE_BYTES, "fetch_max_wait_ms": 50}
        try:
            async with started(self._cluster.consumer(**options)) as consumer:
                for place, offset in points:
                    consumer.assign([place])
                    consumer.seek(place, offset)
                    records = (await fetch(consumer, 5000, SAMPLE_RECORDS)).get(place, [])
                    reports = {r.key: r for r in records if (r.value or b"").startswith(_REPORT)}
                    self._publish(report for key, report in reports.items() if key in agents)
                    await asyncio.sleep(_SAMPLE_PAUSE_SECONDS)
        except KafkaError as error:
            log.warning("The console's charts will lack older reports: %r", error)

    async def _seek_to_history(self, consumer: AIOKafkaConsumer) -> None:
        topics = self._cluster.topics
        places = await places_of(consumer, topics.alerts, topics.reports, topics.control)
        consumer.assign(places)
        consumer.pause(*places)  # or the next two requests would queue behind a fetch
        first, end = await consumer.beginning_offsets(places), await consumer.end_offsets(places)
        for place in places:
            recent = 0 if place.topic == topics.control else end[place] - HISTORY_RECORDS
            self._next[place] = max(first[place], recent)
            consumer.seek(place, self._next[place])
            if place.topic == topics.reports:
                self._older[place] = range(first[place], recent)
        consumer.resume(*places)
        self._history = {place: end[place] for place in places if end[place] > first[place]}

    async def _follow(self, consumer: AIOKafkaConsumer) -> None:
        fetched = await fetch(consumer, _WAIT_MS if self.caught_up else 1000, _FETCH_RECORDS)
        for place, records in fetched.items():
            self._publish(records)
            self._next[place] = records[-1].offset + 1
            if self._agents is not None and place in self._older:
                self._agents.update(record.key for record in records)
        if self._history:
            ends = self._history.items()
            self._history = {p: end for p, end in ends if await consumer.position(p) < end}
        await asyncio.sleep(0)  # `fetch` does not yield while it has records at hand

    def _publish(self, records: Iterable[ConsumerRecord]) -> None:
        for record in records:
            if record.value is None:  # the action of a forgotten agent was deleted
                continue
            try:
                output = _decode(record.value)
            except (ValueError, RecursionError) as error:
                log.warning("Skipped offset %d of %s: %s", record.offset, record.topic, error)
            else:
                self._published(output)
