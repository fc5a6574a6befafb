"""Fetches the events of the partitions that a worker owns, on the loop that applies them.

Live, a fetch holds a handful of records, so its fixed cost is what counts. Through a consumer, its
thread and Faust's conductor, that is several times what the request itself costs.
"""

import asyncio
import contextlib
import logging
import random
import time
from collections.abc import Awaitable, Callable

from aiokafka import AIOKafkaClient, TopicPartition, errors

from trimtab.streams.kafka import internals
from trimtab.streams.kafka.chunks import Chunk
from trimtab.streams.kafka.cluster import (
    FETCH_WAIT_MS,
    RETRY_SECONDS,
    Cluster,
    explain,
    places_of,
    raise_if_forbidden,
    started,
)
from trimtab.streams.kafka.inbox import Inbox, RecordTaker, Subscription
from trimtab.streams.kafka.line import (
    ANSWER_BYTES,
    FETCH,
    PARTITION_BYTES,
    Fetched,
    FetchLine,
)

log = logging.getLogger(__name__)

# While records keep coming, the broker gathers them for a while: one by one would cost too much.
_GATHERED_BYTES = 256 << 10
_BACK_OFF_SECONDS = 0.1


class EventFetcher:
    """One request at a time to each leader. `make_room` is awaited while `inbox` is full."""

    def __init__(
        self, cluster: Cluster, inbox: Inbox, make_room: Callable[[], Awaitable[None]]
    ) -> None:
        self._cluster, self._inbox, self._make_room = cluster, inbox, make_room
        self._subscriptions: dict[int, Subscription] = {}
        self._complaints: set[tuple[TopicPartition, int]] = set()
        self._version = 0  # of those and their leaders
        self._changed = asyncio.Event()  # there may be a leader that nothing fetches from

    def subscribe(self, number: int, offset: int, reader: RecordTaker) -> None:
        place = TopicPartition(self._cluster.topics.events, number)
        self._subscriptions[number] = Subscription(place, reader, offset)
        self._note_change()

    def unsubscribe(self, number: int | None = None) -> None:
        """From one partition, or from all."""
        kept = self._subscriptions.items() if number is not None else ()
        self._subscriptions = {n: each for n, each in kept if n != number}
        self._note_change()

    def is_current(self, subscription: Subscription) -> bool:
        return self._subscriptions.get(subscription.place.partition) is subscription

    async def run(self) -> None:
        """Raises KafkaRefused, or KafkaError for records that cannot be unpacked."""
        while True:
            is_connected = False
            try:
                # It cannot see that a line is in use.
                consumer = self._cluster.consumer(connections_max_idle_ms=None)
                async with started(consumer):
                    await places_of(consumer, self._cluster.topics.events)
                    is_connected = True
                    await self._follow_leaders(internals.client_of(consumer))
            except errors.KafkaError as error:
                raise_if_forbidden(error)
                if is_connected:
                    raise
                await asyncio.sleep(RETRY_SECONDS)

    async def _follow_leaders(self, client: AIOKafkaClient) -> None:
        client.cluster.add_listener(self._note_change)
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
        """Until it leads none of the partitions, or cannot be reached."""
        if opened := await internals.spare_connection(client, leader, FETCH):
            with contextlib.closing(FetchLine(*opened, self._cluster.topics.events)) as line:
                await self._keep_fetching(client, leader, line)
        await _look_for_leaders(client)

    async def _keep_fetching(self, client: AIOKafkaClient, leader: int, line: FetchLine) -> None:
        is_busy, version, led = False, None, {}
        while True:
            if version != self._version:
                active, version = self._active(), self._version
                led = {e.place.partition: e for e in active if _leader(client, e) == leader}
            if not led:
                return
            if len(led) * PARTITION_BYTES > ANSWER_BYTES:
                # The last get nothing when the first fill the answer.
                led = dict(random.sample(list(led.items()), len(led)))
            offsets = {number: each.offset for number, each in led.items()}
            now, gather = time.monotonic(), self._inbox.expected_haste()
            terms = (gather, _GATHERED_BYTES) if is_busy else (FETCH_WAIT_MS, 1)
            try:
                fetched = line.read(await line.ask(offsets, *terms))
            except errors.KafkaError as error:
                log.debug("Cannot fetch from broker %d: %r", leader, error)
                return
            is_busy = bool(fetched) and (is_busy or time.monotonic() < now + gather / 1000)
            if fetched is None or not self._file(fetched, led, offsets):
                await _look_for_leaders(client)
            while self._inbox.is_full:
                await self._make_room()

    def _file(
        self, fetched: list[Fetched], led: dict[int, Subscription], offsets: dict[int, int]
    ) -> bool:
        """Put the records in the inbox. False if a partition's leader may have changed."""
        is_sound = True
        for number, code, aborted, batches in fetched:
            subscription = led[number]
            if offsets[number] != subscription.offset or not subscription.is_in_range:
                continue  # an old leader and a new one may both answer
            if code == errors.OffsetOutOfRangeError.errno:
                subscription.is_in_range = False
                self._note_change()
            elif code:
                self._complain(subscription.place, code)
                is_sound = False
                continue
            chunk = Chunk(batches, aborted, subscription.offset)
            subscription.offset = chunk.end
            self._inbox.put(subscription, chunk)
        return is_sound

    def _complain(self, place: TopicPartition, code: int) -> None:
        """Once, and not of a leader that has moved. Raises KafkaRefused."""
        raise_if_forbidden(error := errors.for_code(code)(place.topic))
        if not error.invalid_metadata and (place, code) not in self._complaints:
            self._complaints.add((place, code))
            log.warning("Cannot fetch partition %d: %s; retrying", place.partition, explain(code))

    def _note_change(self, *_: object) -> None:
        self._version += 1
        self._changed.set()

    def _active(self) -> list[Subscription]:
        return [each for each in self._subscriptions.values() if each.is_in_range]


def _leader(client: AIOKafkaClient, subscription: Subscription) -> int:
    """-1 if it has none."""
    leader: int | None = client.cluster.leader_for_partition(subscription.place)
    return -1 if leader is None else leader


async def _look_for_leaders(client: AIOKafkaClient) -> None:
    """Without waiting for the answer, which a silent broker can hold up."""
    client.force_metadata_update()
    await asyncio.sleep(_BACK_OFF_SECONDS)
