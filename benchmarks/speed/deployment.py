"""Workers on a real broker, with mature agents in their changelog."""

import asyncio
import contextlib
import functools
import tempfile
import time
import uuid
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Any

import psutil
from confluent_kafka import Producer

from benchmarks.speed import traffic
from tests.support.service import Served
from trimtab.streams.kafka.changelog import Changelog
from trimtab.streams.kafka.cluster import Cluster
from trimtab.wire.kafka import KafkaConnection
from trimtab.wire.records import encode_event
from trimtab.wire.topics import Topics, home_partition

PARTITIONS = 8
PATIENCE = 900.0  # seconds


@functools.cache
def _mature_state(horizons_full: bool) -> dict[str, bytes]:
    return traffic.mature_state(time.time(), horizons_full)


class Deployment:
    def __init__(
        self,
        address: str,
        agents: int,
        config: dict[str, Any] = traffic.CONFIG,
        horizons_full: bool = True,
    ) -> None:
        self.address, self.config, self.env = address, config, f"speed{uuid.uuid4().hex[:8]}"
        self.topics = Topics(self.env)
        self.agents = [traffic.agent_name(number) for number in range(agents)]
        self._events = traffic.live(agents)
        self._sent = 0
        with self.worker():
            pass  # it creates the topics
        asyncio.run(self._seed(_mature_state(horizons_full)))

    @contextlib.contextmanager
    def worker(self, ready: bool = True) -> Iterator[Served]:
        options = {"config": self.config, "kafka": self.address, "env": self.env}
        with (
            tempfile.TemporaryDirectory() as folder,
            Served(Path(folder), "--partitions", PARTITIONS, **options) as served,
        ):
            yield served.start(ready)

    def publish(self, events: int, per_second: float = float("inf")) -> None:
        """One event a record, keyed by agent."""
        settings = {"bootstrap.servers": self.address, "partitioner": "murmur2_random"}
        producer, started = Producer(settings | {"enable.idempotence": True}), time.monotonic()
        for number, event in enumerate(islice(self._events, events)):
            record = encode_event(event | {"ts": time.time()})
            producer.produce(self.topics.events, record, event["agent"])
            if number % 10 == 0 and (early := started + number / per_second - time.monotonic()) > 0:
                time.sleep(early)
            if number % 50_000 == 49_999:
                producer.flush()
        assert not producer.flush(PATIENCE)
        self._sent += events

    def wait_for_counts(self, served: Served) -> None:
        """Until every event is counted, exactly. Asking for all reports is itself work."""
        each = traffic.HISTORY_EVENTS + self._sent // len(self.agents)
        last = {home_partition(agent, PARTITIONS): agent for agent in self.agents}
        for agent in last.values():
            served.wait_for(functools.partial(_has_counted, served, agent, each), agent, PATIENCE)
        for agent in self.agents[:: len(self.agents) // 20]:
            assert served.report(agent, each)["counts"]["events"] == each

    async def _seed(self, state: dict[str, bytes]) -> None:
        cluster = Cluster(KafkaConnection.parse(self.address), self.topics)
        for number in range(PARTITIONS):
            own = [agent for agent in self.agents if home_partition(agent, PARTITIONS) == number]
            changelog = Changelog(cluster, number)
            await changelog.take()
            await changelog.write(traffic.copied(state, own), 0)
            await changelog.close()


def _has_counted(served: Served, agent: str, events: int) -> bool:
    time.sleep(0.2)
    report = served.get(f"/v1/agents/{agent}")
    return bool(report) and report["counts"]["events"] >= events


def cpu_seconds(served: Served) -> float:
    times = psutil.Process(served.child.process.pid).cpu_times()
    return times.user + times.system


def megabytes(served: Served) -> float:
    return psutil.Process(served.child.process.pid).memory_info().rss / 1e6
