"""Fetches the events of the partitions that a worker owns, on the loop that applies them.

Live, a fetch holds a handful of records, so its fixed cost is what counts. Through a consumer, its
thread and Faust's conductor, that is several times what the request itself costs.
"""

import asyncio
import logging
import random
import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from itertools import islice
from typing import Any, Protocol

from aiokafka import AIOKafkaClient, TopicPartition, errors
from aiokafka.consumer.fetcher import READ_COMMITTED
from aiokafka.protocol.fetch import FetchRequest

from trimtab.streams.kafka import internals
from trimtab.streams.kafka.cluster import (
    FETCH_WAIT_MS,
    RETRY_SECONDS,
    Cluster,
    places_of,
    raise_if_forbidden,
    started,
)
from trimtab.wire.records import Arrived

log = logging.getLogger(__name__)

SPACING_SECONDS = 0.02  # the most latency that this adds; record by record would take a whole core
_RECORDS_AT_ONCE = 16_000  # bounds how long they keep the event loop from anything else
_PARTITION_BYTES = 4 << 20  # in a backlog, an agent then takes long runs of events
_FETCH_BYTES = 50 << 20
_BACK_OFF_SECONDS = 0.1


class RecordTaker(Protocol):
    """Takes one partition's records, in order, from the offset that it asked for."""

    async def take(self, records: list[Arrived]) -> None: ...

    def out_of_range(self) -> None:
        """The log no longer has the next offset. Nothing more comes until it subscribes again."""


@dataclass(eq=False)
class Subscription:
    """Compared by identity, so records that were fetched for an earlier one are never taken."""

    place: TopicPartition
    reader: RecordTaker
    offset: int | None  # the next to fetch; None once that was out of range


Batches = list[tuple[Subscription, list[Arrived] | None]]  # None: out of range


class EventFetcher:
    """One request at a time to each leader. `deliver` holds it back by taking its time."""

    def __init__(self, cluster: Cluster, deliver: Callable[[Batches], Awaitable[None]]) -> None:
        self._cluster, self._deliver = cluster, deliver
        self.subscriptions: dict[int, Subscription] = {}  # to end one, remove it
        self._changed = asyncio.Event()  # there may be a leader that nothing fetches from
        self._unpacking = asyncio.Lock()  # an old leader and a new one may both answer

    def subscribe(self, number: int, offset: int, reader: RecordTaker) -> None:
        place = TopicPartition(self._cluster.topics.events, number)
        self.subscriptions[number] = Subscription(place, reader, offset)
        self._changed.set()

    async def run(self) -> None:
        """Raises KafkaRefused, or KafkaError for records that cannot be unpacked."""
        while True:
            is_connected = False
            try:
                async with started(self._cluster.consumer()) as consumer:
                    await places_of(consumer, self._cluster.topics.events)
                    is_connected = True
                    await self._follow_leaders(internals.client_of(consumer))
            except errors.KafkaError as error:
                raise_if_forbidden(error)
                if is_connected:
                    raise
                await asyncio.sleep(RETRY_SECONDS)

    async def _follow_leaders(self, client: AIOKafkaClient) -> None:
        client.cluster.add_listener(lambda _: self._changed.set())
        fetching: dict[int, asyncio.Task[None]] = {}
        try:
            while True:
                self._changed.clear()
                for leader in [leader for leader, task in fetching.items() if task.done()]:
                    fetching.pop(leader).result()
                leaders = {_leader(client, each) for each in self._active()}
                for leader in leaders - fetching.keys() - {-1}:
                    fetching[leader] = asyncio.create_task(self._fetch_from(client, leader))
                    fetching[leader].add_done_callback(lambda _: self._changed.set())
                if -1 in leaders:
                    await _look_for_leaders(client)
                else:
                    await self._changed.wait()
        finally:
            for task in fetching.values():
                task.cancel()

    async def _fetch_from(self, client: AIOKafkaClient, leader: int) -> None:
        """Until it leads none of the partitions."""
        topic = self._cluster.topics.events
        while led := [each for each in self._active() if _leader(client, each) == leader]:
            next_at = time.monotonic() + SPACING_SECONDS
            if len(led) * _PARTITION_BYTES > _FETCH_BYTES:
                random.shuffle(led)  # the last get nothing when the first fill the response
            asked = {each.place.partition: (each, each.offset) for each in led}
            wanted = [(number, offset, _PARTITION_BYTES) for number, (_, offset) in asked.items()]
            request = FetchRequest(
                FETCH_WAIT_MS, 1, _FETCH_BYTES, READ_COMMITTED, [(topic, wanted)]
            )
            try:
                response = await client.send(leader, request)
            except errors.KafkaError as error:
                log.debug("Cannot fetch from broker %d: %r", leader, error)
                is_sound = False
            else:
                async with self._unpacking:
                    is_sound = await self._unpack(response, asked)
            if is_sound:
                await asyncio.sleep(next_at - time.monotonic())
            else:
                await _look_for_leaders(client)

    async def _unpack(
        self, response: Any, asked: dict[int, tuple[Subscription, int | None]]
    ) -> bool:
        """Deliver its records. False if a partition's leader may have changed."""
        batches: Batches = []
        is_sound, room = bool(response.topics), _RECORDS_AT_ONCE
        for number, code, aborted, data in internals.fetched_partitions(response):
            subscription, offset = asked[number]
            if offset is None or offset != subscription.offset:
                continue
            if code == errors.OffsetOutOfRangeError.errno:
                subscription.offset = None
                batches.append((subscription, None))
            elif code:
                raise_if_forbidden(errors.for_code(code)(subscription.place.topic))
                is_sound = False
            elif data:
                records = internals.Arrivals(subscription.place, data, aborted, offset)
                while self.subscriptions.get(number) is subscription:
                    if some := list(islice(records, room)):
                        batches.append((subscription, some))
                    subscription.offset = records.next_fetch_offset
                    if room := room - len(some):
                        break
                    await self._deliver(batches)
                    await asyncio.sleep(0)
                    batches, room = [], _RECORDS_AT_ONCE
        if batches:
            await self._deliver(batches)
        return is_sound

    def _active(self) -> list[Subscription]:
        return [each for each in self.subscriptions.values() if each.offset is not None]


def _leader(client: AIOKafkaClient, subscription: Subscription) -> int:
    """-1 if it has none."""
    leader: int | None = client.cluster.leader_for_partition(subscription.place)
    return -1 if leader is None else leader


async def _look_for_leaders(client: AIOKafkaClient) -> None:
    """Without waiting for the answer, which a silent broker can hold up."""
    client.force_metadata_update()
    await asyncio.sleep(_BACK_OFF_SECONDS)
