"""From a score's publication to the agent holding the action, and a bare Kafka echo beside it."""

import asyncio
import contextlib
import random
import time
from collections.abc import Callable, Iterator

from aiokafka import AIOKafkaConsumer, AIOKafkaProducer
from kafka import KafkaAdminClient, KafkaConsumer, KafkaProducer, TopicPartition
from kafka.admin import NewTopic

import trimtab
from benchmarks.speed import costs, traffic
from benchmarks.speed.deployment import Deployment, beside

AGENTS = 200
SCORED = 9  # agents; each is scored every second or two, so that none waits for its score's pool
GAP = 1 / 6  # seconds between scores, on average
WARM_UP = 10  # rounds of probes
UNANSWERED = 5  # of those, in which a new loop may not act yet
GIVE_UP = 5.0  # seconds; counted as that

# Its effort flips with every score, so that each has an action to wait for.
_CONTROL = {"setpoint": 0.5, "law": "pid", "pid": {"ki": 1.0}, "start": 0.5, "max_step": 1}


def measure(address: str, scores: int, interval: float) -> tuple[list[float], list[float], float]:
    """Seconds for each action and each echo, which alternate, and the worker's CPU meanwhile."""
    names = [f"probe-{number}" for number in range(SCORED)]
    probe = {"quality": {"quality": 1}, "control": _CONTROL | {"min_interval": interval}}
    config = traffic.CONFIG | {"agents": dict.fromkeys(names, probe)}
    deployment, actions, echoes = Deployment(address, AGENTS, config), [], []
    with contextlib.ExitStack() as stack:
        workers = stack.enter_context(costs.loaded(deployment))
        echo = stack.enter_context(_echo(address, deployment.env))
        url, env = f"kafka://{address}", deployment.env
        tabs = [stack.enter_context(trimtab.connect(url, name, env=env)) for name in names]
        spent = stack.enter_context(costs.metered(*workers))
        for number in range(WARM_UP + scores // SCORED):
            for tab in tabs:
                action = _time_action(tab, float(number % 2), GIVE_UP * (number >= UNANSWERED))
                if number >= WARM_UP:
                    actions.append(action)
                    echoes.append(echo())
                time.sleep(random.uniform(0.5, 1.5) * GAP)
    return actions, echoes, spent[0]


def _time_action(tab: trimtab.Client, score: float, patience: float) -> float:
    before, started = tab.action, time.perf_counter()
    tab.score(score)
    while tab.action is before and time.perf_counter() - started < patience:
        time.sleep(0.0005)
    return time.perf_counter() - started


@contextlib.contextmanager
def _echo(address: str, env: str) -> Iterator[Callable[[], float]]:
    there, back = f"{env}.ping", f"{env}.pong"
    with contextlib.closing(KafkaAdminClient(bootstrap_servers=address)) as admin:
        admin.create_topics([NewTopic(there, 1, 1), NewTopic(back, 1, 1)])
    with (
        beside(lambda: asyncio.run(_answer(address, there, back))),
        contextlib.closing(KafkaProducer(bootstrap_servers=address, linger_ms=0)) as producer,
        contextlib.closing(KafkaConsumer(bootstrap_servers=address)) as consumer,
    ):
        consumer.assign([TopicPartition(back, 0)])
        consumer.seek(TopicPartition(back, 0), 0)

        def echo() -> float:
            started = time.perf_counter()
            producer.send(there, b"ping")
            assert consumer.poll(timeout_ms=60_000)
            return time.perf_counter() - started

        echo()
        yield echo


async def _answer(address: str, there: str, back: str) -> None:
    async with (
        AIOKafkaConsumer(there, bootstrap_servers=address, auto_offset_reset="earliest") as pings,
        AIOKafkaProducer(bootstrap_servers=address) as producer,
    ):
        async for ping in pings:
            await producer.send(back, ping.value)
