"""Keeps asking Kafka where the events end, which tells both the lag and whether it is there."""

import asyncio
import contextlib
import logging
import time
from collections import deque

from aiokafka import AIOKafkaConsumer, TopicPartition
from aiokafka.errors import KafkaError

from trimtab.streams.kafka.admin import Source, check_source, prepare_topics
from trimtab.streams.kafka.cluster import (
    RETRY_SECONDS,
    Cluster,
    places_of,
    raise_if_forbidden,
    started,
)
from trimtab.streams.kafka.layout import TopicSettings
from trimtab.streams.service.pulse import STALE
from trimtab.streams.service.runtime import Unavailable

log = logging.getLogger(__name__)

_PROBE_SECONDS = 2.0
_ANSWER_SECONDS = 5.0  # a broker that takes longer counts as away
_SOURCE_CHECK_SECONDS = 60.0
_REMINDER_SECONDS = 30.0  # between log lines about one outage


class Watch:
    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self.problem: str | None = f"connecting to Kafka at {cluster.connection}"
        self.ends: dict[int, int] = {}
        self._action_ends: deque[dict[TopicPartition, int]]
        self._action_ends = deque([{}], maxlen=int(STALE / _PROBE_SECONDS) + 1)
        self._suspicious = asyncio.Event()
        self._reminded: float | None = None

    async def prepare(self, partitions: int, settings: TopicSettings | None = None) -> Source:
        """Wait for Kafka, and for the topics to be right. Raises KafkaRefused."""
        while True:
            try:
                await self.require_reachable()
                source = await asyncio.to_thread(
                    prepare_topics, self._cluster, partitions, settings
                )
            except Unavailable as error:
                await self._note_outage(str(error))
            else:
                self._note_answer()
                return source

    async def run(self, source: Source) -> None:
        """Raises KafkaRefused if the events topic is replaced or repartitioned."""
        checking = asyncio.create_task(self._keep_checking(source))
        probing = asyncio.create_task(self._keep_probing(source))
        try:
            await asyncio.gather(checking, probing)
        finally:
            checking.cancel()
            probing.cancel()

    def earlier_action_ends(self) -> dict[TopicPartition, int]:
        """Where the control topic ended so long ago that any live reader is past there."""
        return self._action_ends[0]

    async def bounds(self, number: int) -> tuple[int, int]:
        """The first offset of a partition of the events, and the one after its last."""
        place = TopicPartition(self._cluster.topics.events, number)
        async with started(self._consumer()) as consumer:
            first = await consumer.beginning_offsets([place])
            return first[place], (await consumer.end_offsets([place]))[place]

    async def require_reachable(self) -> None:
        if cause := await self._cluster.roster.knock(_ANSWER_SECONDS):
            raise Unavailable(f"cannot reach Kafka at {self._cluster.connection}: {cause}")

    async def _keep_checking(self, source: Source) -> None:
        """Apart from the probe, since one slow broker can hold this up for a long time."""
        while True:
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(_SOURCE_CHECK_SECONDS):
                    await self._suspicious.wait()
            self._suspicious.clear()
            if await self._cluster.roster.knock(_ANSWER_SECONDS) is None:
                with contextlib.suppress(Unavailable):
                    await asyncio.to_thread(check_source, self._cluster, source)
            await asyncio.sleep(RETRY_SECONDS)

    async def _keep_probing(self, source: Source) -> None:
        while True:
            try:
                await self.require_reachable()
                await self._probe(source)
            except Unavailable as error:
                await self._note_outage(str(error))
            except (KafkaError, TimeoutError) as error:
                raise_if_forbidden(error)
                self._suspicious.set()
                await self._note_outage(f"Kafka does not serve every partition: {error!r}")

    async def _probe(self, source: Source) -> None:
        topics, timeout = self._cluster.topics, int(_ANSWER_SECONDS * 1000)
        places = [TopicPartition(topics.events, number) for number in range(source.partitions)]
        async with started(self._consumer(request_timeout_ms=timeout)) as consumer:
            actions = await places_of(consumer, topics.control)
            while True:
                ends = await self._ends(consumer, places + actions)
                self.ends = {place.partition: ends[place] for place in places}
                self._action_ends.append({place: ends[place] for place in actions})
                self._note_answer()
                await asyncio.sleep(_PROBE_SECONDS)

    async def _ends(
        self, consumer: AIOKafkaConsumer, places: list[TopicPartition]
    ) -> dict[TopicPartition, int]:
        """The consumer would go on trying a cluster that plainly refuses connections."""
        asking = asyncio.create_task(consumer.end_offsets(places))
        try:
            await asyncio.wait([asking], timeout=RETRY_SECONDS)
            if not asking.done():
                self._suspicious.set()  # the topic may be gone
                await self.require_reachable()
            return dict(await asking)
        finally:
            asking.cancel()

    def _consumer(self, **options: int) -> AIOKafkaConsumer:
        """It sees past an open transaction: what waits behind one is in the log, and is lag."""
        return self._cluster.consumer(isolation_level="read_uncommitted", **options)

    async def _note_outage(self, problem: str) -> None:
        self.problem, now = problem, time.monotonic()
        if self._reminded is None or now - self._reminded > _REMINDER_SECONDS:
            log.warning("%s; retrying", problem)
            self._reminded = now
        await asyncio.sleep(RETRY_SECONDS)

    def _note_answer(self) -> None:
        if self.problem:
            log.info("Connected to Kafka at %s", self._cluster.connection)
        self.problem = self._reminded = None
