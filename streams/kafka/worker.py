"""The Kafka runtime: what the service sees of a Faust worker."""

import asyncio
import contextlib
import logging
import time
from collections.abc import AsyncIterator, Sequence

import msgspec
from aiokafka import TopicPartition
from aiokafka.errors import KafkaError, ProducerFenced

from trimtab.processors.engine.forwarding import MISSIGNED
from trimtab.processors.engine.partition import UNSIGNED, Partition
from trimtab.streams.kafka.admin import find_source
from trimtab.streams.kafka.cluster import Cluster, places_of, read_to_end, started
from trimtab.streams.kafka.layout import TopicSettings
from trimtab.streams.kafka.member import Membership
from trimtab.streams.kafka.peek import Peek
from trimtab.streams.kafka.watch import Watch
from trimtab.streams.service.runtime import Listener, RuntimeHealth, Unavailable
from trimtab.wire.config.loader import Config
from trimtab.wire.export import Logged
from trimtab.wire.kafka import KafkaConnection
from trimtab.wire.otlp.telemetry import Signal
from trimtab.wire.outputs import Reject
from trimtab.wire.topics import Topics, home_partition

log = logging.getLogger(__name__)

DEFAULT_PARTITIONS = 8
_LIBRARIES = "aiokafka", "kafka", "faust", "mode"


class KafkaRuntime:
    """`partitions` is the size of the topics, if this worker is the one to create them.

    `otlp_spans` and `otlp_logs` name topics that the OpenTelemetry Collector writes.
    """

    def __init__(
        self,
        config: Config,
        connection: KafkaConnection,
        *,
        env: str | None = None,
        secret: str | None = None,
        partitions: int = DEFAULT_PARTITIONS,
        topic_settings: TopicSettings | None = None,
        compression: str | None = None,
        otlp_spans: str | None = None,
        otlp_logs: str | None = None,
    ) -> None:
        self._config, self._secret, self._size = config, secret, partitions
        named: dict[Signal, str | None] = {"traces": otlp_spans, "logs": otlp_logs}
        self._otlp_topics = {signal: topic for signal, topic in named.items() if topic}
        self._cluster = Cluster(connection, Topics(env), compression)
        self._topic_settings = topic_settings
        self._watch, self._peek = Watch(self._cluster), Peek(self._cluster)
        self._member: Membership | None = None
        if not log.isEnabledFor(logging.DEBUG):
            _quieten_libraries()

    @property
    def partitions(self) -> dict[int, Partition]:
        return self._member.current() if self._member else {}

    async def run(self, listener: Listener) -> None:
        """Raises KafkaRefused or SnapshotError, with a message for the operator."""
        source = await self._watch.prepare(self._size, self._topic_settings)
        self._member = Membership(
            self._config, self._secret, self._cluster, source, self._watch, listener
        )
        try:
            await self._member.run(self._otlp_topics)
        finally:
            self._member = None

    async def append(self, records: Sequence[tuple[str | None, bytes]]) -> None:
        if self._watch.problem or self._member is None:
            raise Unavailable(self._watch.problem or "the worker is not running")
        await self._member.append(records)

    async def refresh(self, agent: str | None = None, *, owned_only: bool = False) -> None:
        if self._member:
            await self._member.reporting.refresh(agent, owned_only or bool(self._watch.problem))

    async def partition_count(self) -> int:
        """Like `read_log`, this needs no `run` and creates no topic."""
        if self._member:
            return self._member.source.partitions
        await self._watch.require_reachable()
        return (await asyncio.to_thread(find_source, self._cluster)).partitions

    async def read_log(self, agent: str | None = None) -> AsyncIterator[Logged]:
        count = await self.partition_count()
        for number in range(count) if agent is None else [home_partition(agent, count)]:
            place = TopicPartition(self._cluster.topics.events, number)
            try:
                async with contextlib.aclosing(read_to_end(self._cluster, place)) as batches:
                    async for records in batches:
                        for r in records:
                            yield Logged.of(number, r.offset, r.timestamp / 1000, r.value or b"")
            except KafkaError as error:
                raise Unavailable(f"cannot read the events from Kafka: {error}") from error

    async def read_state(self, agent: str) -> dict[str, bytes]:
        home = home_partition(agent, await self.partition_count())
        try:
            return await self._peek.state(agent, home)
        except KafkaError as error:
            raise Unavailable(f"cannot read the stored state from Kafka: {error}") from error

    async def refused_commands(self) -> set[tuple[int, int]]:
        """From `rejects`, which needs no token and stays true when the token is changed."""
        cluster, mark = self._cluster, b'"reason":"signature: '
        reasons = UNSIGNED, MISSIGNED
        rejects: list[Reject] = []
        try:
            async with started(cluster.consumer()) as consumer:
                places = await places_of(consumer, cluster.topics.rejects)
            for place in places:
                async with contextlib.aclosing(read_to_end(cluster, place)) as batches:
                    async for records in batches:
                        marked = (r.value for r in records if mark in (r.value or b""))
                        rejects += (msgspec.json.decode(each, type=Reject) for each in marked)
        except KafkaError as error:
            raise Unavailable(f"cannot read the rejects from Kafka: {error}") from error
        return {(r.partition or 0, r.offset or 0) for r in rejects if r.reason in reasons}

    def health(self) -> RuntimeHealth:
        health, now = RuntimeHealth(self._watch.problem), time.monotonic()
        if health.problem is None:
            health.problem = self._member.unready() if self._member else "not running"
        for number, owner in (self._member.owners() if self._member else {}).items():
            applied = owner.partition.state.offset + 1
            health.lag[number] = max(self._watch.ends.get(number, 0) - applied, 0)
            health.checkpoint_age[number] = now - owner.checkpointed
            health.checkpoint_problem = health.checkpoint_problem or owner.changelog.problem
        return health


def _quieten_libraries() -> None:
    """They log every failed retry, and a fenced checkpoint many times. The worker says it once."""
    for name in _LIBRARIES:
        logging.getLogger(name).setLevel(logging.CRITICAL)
    logging.getLogger("asyncio").addFilter(_is_not_fencing)


def _is_not_fencing(record: logging.LogRecord) -> bool:
    return not (record.exc_info and isinstance(record.exc_info[1], ProducerFenced))
