"""The Faust app: the consumer group, its rebalances, the agent that is fed, and the timers.

Faust's tables and commits are not used. A table is replayed on every rebalance, holds a second
copy of the state, and can be overwritten by a worker that wakes from a freeze: see `changelog`.
"""

import asyncio
import time
from collections.abc import Awaitable, Callable
from itertools import chain, islice
from typing import Any, cast

import faust
from faust.types import ChannelT, StreamT

from trimtab.streams.kafka.chunks import Chunk
from trimtab.streams.kafka.cluster import Cluster
from trimtab.streams.kafka.driver import SESSION_SECONDS, App
from trimtab.streams.kafka.fetching import EventFetcher
from trimtab.streams.kafka.inbox import Inbox, RecordTaker, Subscription

_STOP_SECONDS = 10.0
_RECORDS_AT_ONCE = 16_000  # bounds how long they keep the event loop from anything else


class ConsumerGroup:
    """Create it on the running event loop. An error in any callback ends `run`."""

    def __init__(
        self,
        cluster: Cluster,
        revoked: Callable[[], Awaitable[None]],
        assigned: Callable[[set[int]], Awaitable[None]],
    ) -> None:
        self.cluster = cluster
        self._confirmed = -SESSION_SECONDS  # when the broker last counted this worker as a member
        # Records bypass the agent's queue, which Faust empties around a rebalance.
        self._inbox = Inbox(self._wake)
        self._fetcher = EventFetcher(cluster, self._inbox, self.drain)
        self._rebalancing = True
        self._wake_ups: asyncio.Queue[Any] | None = None  # the agent's own queue
        self._draining = asyncio.Lock()
        self._failure: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        self._app = app = App(self)

        async def on_revoked(*_: object, **__: object) -> None:
            self._rebalancing = True
            self._fetcher.unsubscribe()
            await self._guard(revoked())

        async def on_assigned(_: object, /, *args: Any, **__: object) -> None:
            self._fetcher.unsubscribe()
            self._rebalancing = False
            await self._guard(assigned({place.partition for place in args[0]}))

        async def apply_events(wake_ups: StreamT[Any]) -> None:
            self._wake_ups = cast(ChannelT[Any], wake_ups.channel).queue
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
        fetching = asyncio.create_task(self._guard(self._fetcher.run()))
        try:
            await asyncio.wait([running, self._failure], return_when=asyncio.FIRST_COMPLETED)
            await (self._failure if self._failure.done() else running)
        finally:
            self._fetcher.unsubscribe()
            running.cancel()
            fetching.cancel()
            await asyncio.wait([asyncio.create_task(self._app.stop())], timeout=_STOP_SECONDS)

    def confirm(self, when: float) -> None:
        self._confirmed = when

    def is_member(self) -> bool:
        """False once the group may have given this worker's partitions to another."""
        return time.monotonic() - self._confirmed < SESSION_SECONDS

    async def membership(self) -> None:
        while not self.is_member():
            await asyncio.sleep(0.1)

    def read_from(self, number: int, offset: int, reader: RecordTaker) -> None:
        if not (self._rebalancing or self._failure.done()):
            self._fetcher.subscribe(number, offset, reader)

    def stop_reading(self, number: int) -> None:
        self._fetcher.unsubscribe(number)

    async def idle(self) -> None:
        async with self._draining:
            pass

    async def drain(self) -> None:
        while True:
            await self.membership()  # a worker that wakes from a freeze emits nothing stale
            async with self._draining:
                if (due := self._inbox.pop()) is None:
                    return
                await self._guard(self._hand_over(*due))

    def fail(self, error: BaseException) -> None:
        self._fetcher.unsubscribe()
        if not self._failure.done():
            self._failure.set_exception(error)

    async def _hand_over(self, subscription: Subscription, chunks: list[Chunk]) -> None:
        records = chain.from_iterable(chunk.records() for chunk in chunks)
        while self._fetcher.is_current(subscription):
            if not (some := list(islice(records, _RECORDS_AT_ONCE))):
                if not subscription.is_in_range and subscription not in self._inbox:
                    self.stop_reading(subscription.place.partition)
                    subscription.reader.out_of_range()
                return
            await subscription.reader.take(some)
            await asyncio.sleep(0)  # so that an awaited record can get ahead of the rest

    def _wake(self) -> None:
        if self._wake_ups and self._wake_ups.empty():
            self._wake_ups.put_nowait(True)

    async def _guard(self, work: Awaitable[None]) -> None:
        try:
            await work
        except Exception as error:
            self.fail(error)

    async def _run_app(self) -> None:
        await self._app.start()
        await self._app.wait_until_stopped()
        raise self._app.crash_reason or RuntimeError("Faust stopped by itself")
