"""Workers on a real broker, with mature agents in their changelog."""

import asyncio
import contextlib
import functools
import math
import multiprocessing
import pickle
import subprocess
import sys
import tempfile
import time
import uuid
from collections import Counter
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import msgspec
import psutil
from confluent_kafka import Producer

from benchmarks.speed import traffic
from tests.support.service import Served
from trimtab.streams.kafka.admin import prepare_topics
from trimtab.streams.kafka.changelog import Changelog
from trimtab.streams.kafka.cluster import Cluster
from trimtab.wire.kafka import KafkaConnection
from trimtab.wire.outputs import Decision
from trimtab.wire.topics import Topics, home_partition

PARTITIONS = 8
PATIENCE = 900.0  # seconds


class Deployment:
    """Its workers run the release that is installed for `python`."""

    def __init__(
        self,
        address: str,
        agents: int,
        config: dict[str, Any] = traffic.CONFIG,
        python: str = sys.executable,
    ) -> None:
        self.address, self.config, self.env = address, config, f"speed{uuid.uuid4().hex[:8]}"
        self.topics = Topics(self.env)
        self.agents = [traffic.agent_name(number) for number in range(agents)]
        self._python = python
        self._sent: Counter[str] = Counter()
        # Made anew each time: after a pause, every agent would be overdue for the same work.
        states = pickle.loads(subprocess.check_output([python, "-m", traffic.__name__]))
        asyncio.run(self._seed(states))

    @contextlib.contextmanager
    def worker(self, ready: bool = True) -> Iterator[Served]:
        options = {"config": self.config, "kafka": self.address, "env": self.env}
        options["variables"] = {"TRIMTAB_OPERATOR_TOKEN": self.env}
        with tempfile.TemporaryDirectory() as folder, Served(Path(folder), **options) as served:
            served.command[0] = self._python
            yield served.start(ready)

    def publish(
        self, events: float, per_second: float = math.inf, agents: list[str] | None = None
    ) -> None:
        """As the client does: arrays of one agent's events, keyed by that agent."""
        producer, sent, started = self._producer(), 0, time.monotonic()
        batches = traffic.live(agents or self.agents, seed=uuid.uuid4().int)
        for number, batch in enumerate(batches, 1):
            producer.produce(
                self.topics.events, traffic.record(batch, time.time()), batch[0]["agent"]
            )
            self._sent[batch[0]["agent"]] += len(batch)
            if (sent := sent + len(batch)) >= events:
                break
            if (early := started + sent / per_second - time.monotonic()) > 0:
                producer.poll(0)
                time.sleep(early)
            if number % 20_000 == 0:
                producer.flush()
        assert not producer.flush(PATIENCE)

    def publish_decisions(self, count: int) -> None:
        producer, weights = self._producer(), dict.fromkeys(traffic.MEMBERS, 0.33333)
        same = {"answer": "yes", "entropy": 0.0, "disagreement": 0.0, "escalate": False}
        for number in range(count):
            agent, name = traffic.agent_name(number % 1000), uuid.uuid4().hex
            about = {"agent": agent, "ts": time.time(), "id": name[:16], "round": name[12:]}
            decision = Decision(**about, **same, weights=weights)
            producer.produce(self.topics.reports, msgspec.json.encode(decision), agent)
            if number % 20_000 == 0:
                producer.flush()
        assert not producer.flush(PATIENCE)

    def load(
        self, per_second: float, agents: list[str] | None = None
    ) -> contextlib.AbstractContextManager[None]:
        """Steady traffic, from another process, for as long as the block lasts."""
        return beside(self.publish, PATIENCE * per_second, per_second, agents)

    def wait_for_counts(self, served: Served) -> None:
        """Until every event is counted, exactly. Asking for all reports is itself work."""
        last = {home_partition(agent, PARTITIONS): agent for agent in self.agents}
        for agent in *last.values(), *self.agents[:: len(self.agents) // 20 or 1]:
            events = traffic.HISTORY_EVENTS + self._sent[agent]
            served.wait_for(functools.partial(_has_counted, served, agent, events), agent, PATIENCE)

    def _producer(self) -> Producer:
        settings = {"bootstrap.servers": self.address, "partitioner": "murmur2_random"}
        return Producer(settings | {"enable.idempotence": True})

    async def _seed(self, states: list[dict[str, bytes]]) -> None:
        cluster = Cluster(KafkaConnection.parse(self.address), self.topics)
        prepare_topics(cluster, PARTITIONS)

        async def seed(number: int) -> None:
            own = [agent for agent in self.agents if home_partition(agent, PARTITIONS) == number]
            changelog = Changelog(cluster, number)
            await changelog.take()
            await changelog.write(traffic.copied(states, own), 0)
            await changelog.close()

        await asyncio.gather(*map(seed, range(PARTITIONS)))


@contextlib.contextmanager
def beside(work: Callable[..., None], *arguments: Any) -> Iterator[None]:
    process = multiprocessing.get_context("fork").Process(target=work, args=arguments)
    process.start()
    try:
        yield
        assert process.is_alive(), f"{work} stopped before the measurement did"
    finally:
        process.kill()
        process.join()


def _has_counted(served: Served, agent: str, events: int) -> bool:
    report = served.get(f"/v1/agents/{agent}")
    counted = report["counts"]["events"] if report else 0
    assert counted <= events, f"{agent} has counted {counted} events of {events}"
    if counted < events:
        time.sleep(0.5)
    return counted == events


def cpu_seconds(served: Served) -> float:
    times = psutil.Process(served.child.process.pid).cpu_times()
    return times.user + times.system


def megabytes(served: Served) -> float:
    return psutil.Process(served.child.process.pid).memory_info().rss / 1e6
