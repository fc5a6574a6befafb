"""Faust's aiokafka driver, adapted to hand over whole fetches and never to choose an offset.

Faust's cost is per message, so its agent is woken once per fetch. Each partition stays paused until
the worker has recovered its state and says where to read.
"""

import asyncio
import contextlib
import logging
import time
from collections.abc import AsyncIterator, Awaitable, Coroutine, Iterable
from typing import Any, NamedTuple, Protocol, TypeVar, cast

import faust
from aiokafka import AIOKafkaConsumer, TopicPartition, errors
from aiokafka.coordinator.assignors.sticky.sticky_assignor import StickyPartitionAssignor
from faust.tables.manager import TableManager
from faust.types import TP, Message
from mode.threads import WorkerThread

from trimtab.core.units import HOUR
from trimtab.streams.kafka import internals
from trimtab.streams.kafka.cluster import (
    FETCH_WAIT_MS,
    RETRY_SECONDS,
    Cluster,
    close,
    fetch,
    raise_if_forbidden,
)
from trimtab.wire.records import Arrived

_FAUST_LOG = logging.getLogger("faust")  # a subclass would otherwise log as this module
T = TypeVar("T")

SESSION_SECONDS = 10.0  # of silence, after which the group gives a worker's partitions away
_HEARTBEAT_SECONDS = 1.0  # also how soon a worker hears of a rebalance
_REBALANCE_SECONDS = 120.0  # for every worker to write its last checkpoints
_FETCH_RECORDS = 16_000  # bounds how long one fetch keeps the event loop from anything else
_FETCH_BYTES = 4 << 20  # of each partition; in a backlog, an agent then takes long runs of events
_FETCH_SPACING_SECONDS = 0.02  # the most latency that this adds; a fetch costs about a millisecond


class RecordTaker(Protocol):
    """Takes one partition's records, in order, from the offset that it asked for."""

    async def take(self, records: list[Arrived]) -> None: ...

    def out_of_range(self) -> None:
        """The log no longer has the next offset. Nothing more comes until `read_from`."""


class Subscription(NamedTuple):
    """Compared by identity, so records that were fetched for an earlier one are never taken."""

    number: int
    reader: RecordTaker


Batches = list[tuple[Subscription, list[Arrived] | None]]  # None: out of range


class Host(Protocol):
    """What the driver needs of the group that it fetches for."""

    cluster: Cluster

    def confirm(self, when: float) -> None:
        """The broker counted this worker as a member then, by the monotonic clock."""

    async def membership(self) -> None: ...

    async def deliver(self, batches: Batches) -> None: ...

    def fail(self, error: BaseException) -> None: ...


class _NoTables(TableManager):
    logger = _FAUST_LOG

    async def sleep(self, *_: object, **__: object) -> None:
        """Faust would give tables a second to appear, at every start."""


class App(internals.FaustApp):
    logger = _FAUST_LOG

    class BootStrategy(faust.App.BootStrategy):  # type: ignore[misc,valid-type]
        enable_kafka_producer = False  # it is not idempotent, so it could reorder forwards
        enable_web = False
        enable_sensors = False

    def __init__(self, group: Host) -> None:
        self.group = group
        super().__init__(
            group.cluster.topics.group,
            loop=asyncio.get_running_loop(),
            TableManager=_NoTables,
            web_enabled=False,
            topic_allow_declare=False,
            topic_disable_leader=True,
            stream_wait_empty=False,
            stream_recovery_delay=0,
            broker_commit_interval=HOUR,  # it has nothing to commit
        )

    def make_consumer(self, *arguments: Any, **options: Any) -> "Consumer":
        return Consumer(*arguments, **options)


class Consumer(internals.FaustConsumer):
    logger = _FAUST_LOG
    thread: "_Thread"

    def make_thread(self) -> "_Thread":
        self.thread = _Thread(self, loop=self.loop, beacon=self.beacon, Worker=_DaemonThread)
        return self.thread

    async def getmany(self, timeout: float) -> AsyncIterator[tuple[TP, Message]]:
        """Records bypass the agent's queue, which Faust empties around a rebalance."""
        group = self.thread.group
        try:
            batches = await self.thread.do(self.thread.next_batches())
        except Exception as error:
            group.fail(error)
            raise
        await group.deliver(batches)
        if batches and (records := batches[0][1]):
            place = TP(group.cluster.topics.events, batches[0][0].number)
            if self.flow_active and place in self.assignment():
                yield place, self.wake_up(place, records[0][2])

    async def perform_seek(self) -> None:
        """Stored state says where to read, not the group's offsets."""

    def verify_event_path(self, now: float, tp: TP) -> None:
        """Faust would take records that it never sees for a stall."""


class _DaemonThread(WorkerThread):
    """A consumer that waits for an absent broker must not keep the process from exiting."""

    def start(self) -> None:
        self.daemon = True
        super().start()


class _Thread(internals.FaustThread):
    """Fetches and sends heartbeats on its own loop, so a busy engine keeps its membership."""

    logger = _FAUST_LOG

    def __post_init__(self) -> None:
        super().__post_init__()
        self.group = cast(App, self.app).group
        self._reading: dict[TopicPartition, Subscription] = {}

    def do(self, work: Coroutine[Any, Any, T]) -> Awaitable[T]:
        """Run `work` in this thread, from the main one."""
        return asyncio.wrap_future(asyncio.run_coroutine_threadsafe(work, self.thread_loop))

    async def on_start(self) -> None:
        while True:
            try:
                await super().on_start()
                break
            except errors.KafkaConnectionError:
                await close(self.release_client())
                await asyncio.sleep(RETRY_SECONDS)
        internals.on_heartbeat(self.client, self.group.confirm)
        internals.unpack_as_arrived(self.client)
        internals.space_fetches(self.client, _FETCH_SPACING_SECONDS)

    async def on_thread_stop(self) -> None:
        if consumer := self.release_client():
            await close(consumer)  # leaves the group, so that others take over at once
        await super().on_thread_stop()

    async def on_partitions_assigned(self, assigned: set[TP], generation_id: int = 0) -> None:
        self.group.confirm(time.monotonic())
        self._reading.clear()
        self._park(self.client.assignment())
        await super().on_partitions_assigned(assigned, generation_id)

    async def start_reading(self, subscription: Subscription, offset: int) -> None:
        consumer = self.client
        place = TopicPartition(self.group.cluster.topics.events, subscription.number)
        if place in consumer.assignment():
            consumer.seek(place, offset)
            consumer.resume(place)
            self._reading[place] = subscription

    async def next_batches(self) -> Batches:
        fetched: dict[TopicPartition, list[Arrived] | None]
        try:
            fetched = dict(await fetch(self.client, FETCH_WAIT_MS, _FETCH_RECORDS))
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
        batches = [(reading[place], fetched[place]) for place in fetched if place in reading]
        if batches:
            await self.group.membership()  # a worker that wakes from a freeze emits nothing stale
        return batches

    def _park(self, places: Iterable[TopicPartition]) -> None:
        consumer = self.client
        for place in places:
            with contextlib.suppress(errors.IllegalStateError):  # no longer assigned
                consumer.seek(place, 0)
                consumer.pause(place)

    def make_client(self) -> AIOKafkaConsumer:
        cluster = self.group.cluster
        return cluster.consumer(
            group_id=cluster.topics.group,
            partition_assignment_strategy=[StickyPartitionAssignor],
            auto_offset_reset="none",  # records lost to retention must be noticed
            max_partition_fetch_bytes=_FETCH_BYTES,
            session_timeout_ms=int(SESSION_SECONDS * 1000),
            heartbeat_interval_ms=int(_HEARTBEAT_SECONDS * 1000),
            rebalance_timeout_ms=int(_REBALANCE_SECONDS * 1000),
        )
