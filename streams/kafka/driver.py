"""Faust's aiokafka driver, adapted to hold a worker's place in the group and to fetch nothing.

Faust's cost is per message, so every partition stays paused here, and `fetching` reads the events.
"""

import asyncio
import contextlib
import logging
import time
from collections.abc import AsyncIterator, Awaitable, Coroutine, Iterable
from typing import Any, Protocol, TypeVar, cast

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

_FAUST_LOG = logging.getLogger("faust")  # a subclass would otherwise log as this module
T = TypeVar("T")

SESSION_SECONDS = 10.0  # of silence, after which the group gives a worker's partitions away
_HEARTBEAT_SECONDS = 1.0  # also how soon a worker hears of a rebalance
_REBALANCE_SECONDS = 120.0  # for every worker to write its last checkpoints


class Host(Protocol):
    """What the driver needs of its group."""

    cluster: Cluster

    def confirm(self, when: float) -> None:
        """The broker counted this worker as a member then, by the monotonic clock."""

    async def idle(self) -> None:
        """Wait for the records that are being applied."""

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
        """Polls, to hear of errors. A worker that is stuck stops, and so leaves the group."""
        group = self.thread.group
        try:
            await self.thread.do(self.thread.poll())
        except Exception as error:
            group.fail(error)
            raise
        await group.idle()
        nothing: list[tuple[TP, Message]] = []
        for each in nothing:  # Faust expects a generator
            yield each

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
    """Sends heartbeats on its own loop, so a busy engine keeps its membership."""

    logger = _FAUST_LOG

    def __post_init__(self) -> None:
        super().__post_init__()
        self.group = cast(App, self.app).group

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

    async def on_thread_stop(self) -> None:
        if consumer := self.release_client():
            await close(consumer)  # leaves the group, so that others take over at once
        await super().on_thread_stop()

    async def on_partitions_assigned(self, assigned: set[TP], generation_id: int = 0) -> None:
        self.group.confirm(time.monotonic())
        self._park(self.client.assignment())
        await super().on_partitions_assigned(assigned, generation_id)

    async def poll(self) -> None:
        try:
            await fetch(self.client, FETCH_WAIT_MS)
        except errors.NoOffsetForPartitionError:
            pass  # asked in the instant between an assignment and its parking
        except errors.KafkaError as error:
            raise_if_forbidden(error)
            if not error.retriable:
                raise
            await asyncio.sleep(RETRY_SECONDS)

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
            auto_offset_reset="none",  # so that it starts no fetch before it is parked
            session_timeout_ms=int(SESSION_SECONDS * 1000),
            heartbeat_interval_ms=int(_HEARTBEAT_SECONDS * 1000),
            rebalance_timeout_ms=int(_REBALANCE_SECONDS * 1000),
        )
