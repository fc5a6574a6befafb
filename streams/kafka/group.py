"""The Faust app: the consumer group, its rebalances, the agent that is fed, and the timers.

Faust's cost is per message, so its agent is woken once per fetch, not once per record. Faust's
tables and commits are not used, and it never chooses where to read: each partition stays paused
until the worker has recovered its state and calls `read_from`.

This is the only module that relies on the internals of Faust and of aiokafka's consumer.
"""

import asyncio
import contextlib
import logging
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine, Iterable
from typing import Any, NamedTuple, Protocol, TypeVar, cast

import faust
from aiokafka import AIOKafkaConsumer, ConsumerRecord, TopicPartition, errors
from aiokafka.coordinator.assignors.sticky.sticky_assignor import StickyPartitionAssignor
from faust.transport.drivers import aiokafka as driver
from faust.types import TP, Message, StreamT
from mode.threads import WorkerThread

from trimtab.streams.kafka.cluster import RETRY_SECONDS, Cluster, close, raise_if_forbidden

_FAUST_LOG = logging.getLogger("faust")  # a subclass would otherwise log as this module
T = TypeVar("T")

SESSION_SECONDS = 10.0  # of silence, after which the group gives a worker's partitions away
_HEARTBEAT_SECONDS = 1.0  # also how soon a worker hears of a rebalance
_REBALANCE_SECONDS = 120.0  # for every worker to write its last checkpoints
_FETCH_RECORDS = 4000  # bounds how long one fetch keeps the event loop from anything else
_STOP_SECONDS = 10.0


class Reader(Protocol):
    """Takes one partition's records, in order, from the offset that it asked for."""

    async def take(self, records: list[ConsumerRecord]) -> None: ...

    def out_of_range(self) -> None:
        """The log no longer has the next offset. Nothing more comes until `read_from`."""


class _Subscription(NamedTuple):
    """Compared by identity, so records that were fetched for an earlier one are never taken."""

    number: int
    reader: Reader


_Fetch = list[tuple[_Subscription, list[ConsumerRecord] | None]]  # None: out of range


class Group:
    """Create it on the running event loop. An error in any callback ends `run`."""

    def __init__(
        self,
        cluster: Cluster,
        revoked: Callable[[], Awaitable[None]],
        assigned: Callable[[set[int]], Awaitable[None]],
    ) -> None:
        self.cluster = cluster
        self.confirmed = -SESSION_SECONDS  # when the broker last counted this worker as a member
        self._subscriptions: dict[int, _Subscription] = {}
        self._inbox: _Fetch = []
        self._draining = asyncio.Lock()
        self._failure: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        self._app = app = _App(self)

        async def on_revoked(*_: object, **__: object) -> None:
            self._subscriptions.clear()
            await self._guard(revoked())

        async def on_assigned(_: object, /, *args: Any, **__: object) -> None:
            await self._guard(assigned({place.partition for place in args[0]}))

        async def apply_events(wake_ups: StreamT[Any]) -> None:
            async for _ in wake_ups:
                await self.drain()

        app.on_partitions_revoked.connect(on_revoked)
        app.on_partitions_assigned.connect(on_assigned)
        raw: faust.Schema[Any, Any] = faust.Schema(key_serializer="raw", value_serializer="raw")
        app.agent(app.topic(cluster.topics.events, schema=raw, acks=False))(apply_events)

    def every(self, seconds: float, work: Callable[[], Awaitable[None]]) -> None:
        async def timer(*_: object) -> None:
            await self._guard(work())

        self._app.timer(seconds, name=work.__name__, traced=False)(timer)

    async def run(self) -> None:
        """Be a member until cancelled. Faust would carry on after an error; this raises it."""
        running = asyncio.create_task(self._run_app())
        try:
            await asyncio.wait([running, self._failure], return_when=asyncio.FIRST_COMPLETED)
            await (self._failure if self._failure.done() else running)
        finally:
            self._subscriptions.clear()
            running.cancel()
            await asyncio.wait([asyncio.create_task(self._app.stop())], timeout=_STOP_SECONDS)

    def is_member(self) -> bool:
        """False once the group may have given this worker's partitions to another."""
        return time.monotonic() - self.confirmed < SESSION_SECONDS

    async def membership(self) -> None:
        while not self.is_member():
            await asyncio.sleep(0.1)

    async def read_from(self, number: int, offset: int, reader: Reader) -> None:
        subscription = self._subscriptions[number] = _Subscription(number, reader)
        thread = cast(_Consumer, self._app.consumer).thread
        await thread.do(thread.start_reading(subscription, offset))

    def stop_reading(self, number: int) -> None:
        self._subscriptions.pop(number, None)

    async def deliver(self, fetch: _Fetch) -> None:
        """Wait until the fetch before is done with, which holds back a consumer that is ahead."""
        await self.drain()
        self._inbox = fetch

    async def drain(self) -> None:
        async with self._draining:
            fetch, self._inbox = self._inbox, []
            for subscription, records in fetch:
                if self._subscriptions.get(subscription.number) is not subscription:
                    continue
                if records is None:
                    self.stop_reading(subscription.number)
                    subscription.reader.out_of_range()
                else:
                    await self._guard(subscription.reader.take(records))

    def fail(self, error: BaseException) -> None:
        self._subscriptions.clear()
        if not self._failure.done():
            self._failure.set_exception(error)

    async def _guard(self, work: Awaitable[None]) -> None:
        try:
            await work
        except Exception as error:
            self.fail(error)

    async def _run_app(self) -> None:
        await self._app.start()
        await self._app.wait_until_stopped()
        raise self._app.crash_reason or RuntimeError("Faust stopped by itself")


class _App(faust.App):
    logger = _FAUST_LOG

    class BootStrategy(faust.App.BootStrategy):  # type: ignore[misc,valid-type]
        enable_kafka_producer = False  # it is not idempotent, so it could reorder forwards
        enable_web = False
        enable_sensors = False

    def __init__(self, group: Group) -> None:
        self.group = group
        super().__init__(
            group.cluster.topics.group,
            loop=asyncio.get_running_loop(),
            web_enabled=False,
            topic_allow_declare=False,
            topic_disable_leader=True,
            stream_wait_empty=False,
            stream_recovery_delay=0,
        )

    def _create_directories(self) -> None:
        """Nothing is kept on the worker's disk."""

    def _new_consumer(self) -> "_Consumer":
        return _Consumer(
            self.transport,
            callback=self.topics.on_message,
            on_partitions_revoked=self._on_partitions_revoked,
            on_partitions_assigned=self._on_partitions_assigned,
            loop=self.loop,
            beacon=self.beacon,
        )


class _Consumer(driver.Consumer):
    logger = _FAUST_LOG
    thread: "_Thread"

    def _new_consumer_thread(self) -> "_Thread":
        self.thread = _Thread(self, loop=self.loop, beacon=self.beacon, Worker=_DaemonThread)
        return self.thread

    async def getmany(self, timeout: float) -> AsyncIterator[tuple[TP, Message]]:
        """Records bypass the agent's queue, which Faust empties around a rebalance."""
        group = self.thread.group
        try:
            fetch = await self.thread.do(self.thread.fetch())
        except Exception as error:
            group.fail(error)
            raise
        await group.deliver(fetch)
        if fetch and (records := fetch[0][1]):
            place = TP(records[0].topic, records[0].partition)
            if self.flow_active and place in self.assignment():
                self._read_offset.pop(place, None)  # or Faust drops a wake-up after a seek back
                yield place, self._to_message(place, records[0])

    async def perform_seek(self) -> None:
        """Stored state says where to read, not the group's offsets."""

    def verify_event_path(self, now: float, tp: TP) -> None:
        """Faust would take records that it never sees for a stall."""


class _DaemonThread(WorkerThread):
    """A consumer that waits for an absent broker must not keep the process from exiting."""

    def start(self) -> None:
        self.daemon = True
        super().start()


class _Thread(driver.AIOKafkaConsumerThread):
    """Fetches and sends heartbeats on its own loop, so a busy engine keeps its membership."""

    logger = _FAUST_LOG

    def __post_init__(self) -> None:
        super().__post_init__()
        self.group = cast(_App, self.app).group
        self._reading: dict[TopicPartition, _Subscription] = {}

    def do(self, work: Coroutine[Any, Any, T]) -> Awaitable[T]:
        """Run `work` in this thread, from the main one."""
        return asyncio.wrap_future(asyncio.run_coroutine_threadsafe(work, self.thread_loop))

    async def on_start(self) -> None:
        while True:
            try:
                await super().on_start()
                break
            except errors.KafkaConnectionError:
                await close(self._consumer)
                await asyncio.sleep(RETRY_SECONDS)
        coordinator = self._ensure_consumer()._coordinator
        heartbeat = coordinator._do_heartbeat

        async def confirming_heartbeat() -> bool:
            sent = time.monotonic()
            if accepted := bool(await heartbeat()):
                self.group.confirmed = sent
            return accepted

        coordinator._do_heartbeat = confirming_heartbeat

    async def on_thread_stop(self) -> None:
        consumer, self._consumer = self._consumer, None
        if consumer is not None:
            await close(consumer)  # leaves the group, so that others take over at once
        await super().on_thread_stop()

    async def on_partitions_assigned(self, assigned: set[TP], generation_id: int = 0) -> None:
        self.group.confirmed = time.monotonic()
        self._reading.clear()
        self._park(self._ensure_consumer().assignment())
        await super().on_partitions_assigned(assigned, generation_id)

    async def start_reading(self, subscription: _Subscription, offset: int) -> None:
        consumer = self._ensure_consumer()
        place = TopicPartition(self.group.cluster.topics.events, subscription.number)
        if place in consumer.assignment():
            consumer.seek(place, offset)
            consumer.resume(place)
            self._reading[place] = subscription

    async def fetch(self) -> _Fetch:
        try:
            fetched = await self._ensure_consumer().getmany(
                timeout_ms=1000, max_records=_FETCH_RECORDS
            )
        except errors.OffsetOutOfRangeError as error:
            fetched = dict.fromkeys(error.args[0])
            self._park(fetched)
        except errors.NoOffsetForPartitionError:
            return []  # asked in the instant between an assignment and its parking
        except errors.KafkaError as error:
            raise_if_forbidden(error)
            if not error.retriable:
                raise
            await asyncio.sleep(RETRY_SECONDS)
            return []
        reading = self._reading
        fetch = [(reading[place], fetched[place]) for place in fetched if place in reading]
        if fetch:
            await self.group.membership()  # a worker that wakes from a freeze emits nothing stale
        return fetch

    def _park(self, places: Iterable[TopicPartition]) -> None:
        consumer = self._ensure_consumer()
        for place in places:
            with contextlib.suppress(errors.IllegalStateError):  # no longer assigned
                consumer.seek(place, 0)
                consumer.pause(place)

    def _create_worker_consumer(self, transport: object) -> AIOKafkaConsumer:
        cluster = self.group.cluster
        return cluster.consumer(
            group_id=cluster.topics.group,
            partition_assignment_strategy=[StickyPartitionAssignor],
            auto_offset_reset="none",  # records lost to retention must be noticed
            fetch_max_wait_ms=500,  # a resumed partition waits for the fetch that is under way
            session_timeout_ms=int(SESSION_SECONDS * 1000),
            heartbeat_interval_ms=int(_HEARTBEAT_SECONDS * 1000),
            rebalance_timeout_ms=int(_REBALANCE_SECONDS * 1000),
        )
