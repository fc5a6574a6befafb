"""Reads what every worker publishes, so that any of them can answer for every agent."""

import asyncio
import logging
from collections.abc import Callable, Mapping

import msgspec
from aiokafka import AIOKafkaConsumer, ConsumerRecord, TopicPartition
from aiokafka.errors import KafkaError

from trimtab.streams.kafka import internals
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
_PROMPT_SPACING_SECONDS = 0.02  # between fetches of actions and alerts, which requests wait for
_REPORTS_SPACING_SECONDS = 0.25  # so that their number does not grow with the fleet

REPORT, DECISION, ACTION = (b'{"type":"%b"' % kind for kind in (b"report", b"decision", b"action"))
_decode = msgspec.json.Decoder(Output | Report).decode


def pass_on(record: ConsumerRecord, published: Callable[[Output | Report], None]) -> None:
    if record.value is None:  # the action of a forgotten agent was deleted
        return
    try:
        output = _decode(record.value)
    except (ValueError, RecursionError) as error:
        log.warning("Skipped offset %d of %s: %s", record.offset, record.topic, error)
    else:
        published(output)


class OutputReader:
    """`receive` takes the records of `reports` that come after its history, as they are."""

    def __init__(
        self,
        cluster: Cluster,
        published: Callable[[Output | Report], None],
        receive: Callable[[ConsumerRecord], None],
    ) -> None:
        self._cluster, self._published, self._receive = cluster, published, receive
        topics = cluster.topics
        self._behind = {topics.alerts, topics.control, topics.reports}  # still in their history
        self._next: dict[TopicPartition, int] = {}
        self._older: dict[TopicPartition, range] = {}  # offsets of reports before the history
        self._agents: set[bytes] | None = set()  # in the history; kept until it is sampled

    @property
    def caught_up(self) -> bool:
        return not self._behind

    def has_read(self, ends: Mapping[TopicPartition, int]) -> bool:
        return all(self._next.get(place, 0) >= end for place, end in ends.items())

    async def follow_actions_and_alerts(self) -> None:
        topics = self._cluster.topics
        await self._follow({topics.alerts, topics.control}, _PROMPT_SPACING_SECONDS, self._pass_on)

    async def follow_reports(self) -> None:
        await self._follow({self._cluster.topics.reports}, _REPORTS_SPACING_SECONDS, self._receive)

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
                    reports = {r.key: r for r in records if (r.value or b"").startswith(REPORT)}
                    for key in reports.keys() & agents:
                        self._pass_on(reports[key])
                    await asyncio.sleep(_SAMPLE_PAUSE_SECONDS)
        except KafkaError as error:
            log.warning("The console's charts will lack older reports: %r", error)

    async def _follow(
        self, names: set[str], spacing: float, take: Callable[[ConsumerRecord], None]
    ) -> None:
        while True:
            try:
                async with started(self._cluster.consumer()) as consumer:
                    await self._read_history(consumer, names)
                    internals.space_fetches(consumer, spacing)
                    while True:
                        await self._fetch(consumer, _WAIT_MS, take)
            except KafkaError as error:
                raise_if_forbidden(error)
                log.debug("Cannot follow the outputs: %r", error)
                await asyncio.sleep(RETRY_SECONDS)

    async def _read_history(self, consumer: AIOKafkaConsumer, names: set[str]) -> None:
        topics = self._cluster.topics
        places = await places_of(consumer, *names)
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
        self._behind |= names
        while places := [place for place in places if await consumer.position(place) < end[place]]:
            await self._fetch(consumer, 1000, self._recall)
        self._behind -= names

    async def _fetch(
        self, consumer: AIOKafkaConsumer, wait_ms: int, take: Callable[[ConsumerRecord], None]
    ) -> None:
        for place, records in (await fetch(consumer, wait_ms, _FETCH_RECORDS)).items():
            for record in records:
                take(record)
            self._next[place] = records[-1].offset + 1
        await asyncio.sleep(0)  # `fetch` does not yield while it has records at hand

    def _recall(self, record: ConsumerRecord) -> None:
        if self._agents is not None and record.topic == self._cluster.topics.reports:
            self._agents.add(record.key)
        self._pass_on(record)

    def _pass_on(self, record: ConsumerRecord) -> None:
        pass_on(record, self._published)
