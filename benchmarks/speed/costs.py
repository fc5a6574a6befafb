"""A worker's CPU and memory, on a backlog and live. CPU is in microseconds for each event.

What is compared runs side by side when live, and in short turns on a backlog.
"""

import contextlib
import re
import subprocess
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

from benchmarks.speed import peers
from benchmarks.speed.deployment import (
    PARTITIONS,
    PATIENCE,
    Deployment,
    beside,
    cpu_seconds,
    megabytes,
)
from benchmarks.speed.turns import taking_turns
from tests.support.service import Served
from trimtab.streams.service.runtime import REPORTS_PER_SECOND
from trimtab.wire.topics import home_partition, key_at_home

PER_SECOND = 1000
WARM_UP = 8.0  # seconds of load before a live measurement
SCRAPE_SECONDS = 15


class Peer(NamedTuple):
    python: str
    name: str
    events: float  # that it is measured on


class Life(NamedTuple):
    cpu: float  # seconds, from its start until it has counted everything
    start: float  # seconds until it was ready
    megabytes: float  # resident, at the end


def backlog(
    deployments: list[Deployment], events: int, rivals: list[Peer]
) -> tuple[list[float], list[Life]]:
    """The CPU of each worker and then each peer; and the workers' lives without the backlog.

    A worker's is that of a life with the backlog, less one without.
    """
    empty = [life(each) for each in deployments]
    for each in deployments:
        each.publish(events)
    with taking_turns() as enter, ThreadPoolExecutor() as pool:
        lives = [pool.submit(life, each, enter) for each in deployments]
        theirs = [pool.submit(peer, each, deployments[0], "earliest", enter) for each in rivals]
        spent = [full.result().cpu - idle.cpu for full, idle in zip(lives, empty, strict=True)]
        return [each / events * 1e6 for each in spent] + [each.result() for each in theirs], empty


def life(deployment: Deployment, on_start: Callable[[int], None] = lambda _: None) -> Life:
    started = time.monotonic()
    with deployment.worker(ready=False) as worker:
        on_start(worker.child.process.pid)
        _wait_until_ready(worker)
        start = time.monotonic() - started
        _wait_for_first_reports(deployment)
        deployment.wait_for_counts(worker)
        return Life(cpu_seconds(worker), start, megabytes(worker))


@contextlib.contextmanager
def loaded(
    *deployments: Deployment,
    reader: Callable[[Served], None] | None = None,
    per_agent: float | None = None,
) -> Iterator[list[Served]]:
    """A worker of each, warmed up under the live load, or `per_agent`. `reader` runs beside it."""
    with contextlib.ExitStack() as stack:
        workers = [stack.enter_context(each.worker()) for each in deployments]
        for deployment, worker in zip(deployments, workers, strict=True):
            rate = per_agent * len(deployment.agents) if per_agent else PER_SECOND
            stack.enter_context(deployment.load(rate))
            if reader:
                stack.enter_context(beside(reader, worker))
        _wait_for_first_reports(max(deployments, key=lambda each: len(each.agents)))
        time.sleep(WARM_UP)
        yield workers


@contextlib.contextmanager
def metered(*workers: Served, per_second: float = PER_SECOND) -> Iterator[list[float]]:
    """The list holds each one's CPU once the block has ended."""
    before, started, spent = list(map(cpu_seconds, workers)), time.monotonic(), []
    yield spent
    events = (time.monotonic() - started) * per_second
    spent += [(cpu_seconds(w) - had) / events * 1e6 for w, had in zip(workers, before, strict=True)]
    for worker in workers:
        assert worker.request("/readyz").status == 200, "the worker did not keep up"


def scrape(worker: Served) -> None:
    while True:
        assert worker.request("/metrics").status == 200
        time.sleep(SCRAPE_SECONDS)


def idle(deployment: Deployment, seconds: float) -> float:
    with deployment.worker() as worker:
        return _share_of_core(worker, seconds)


def peer(
    rival: Peer,
    deployment: Deployment,
    start: str,
    on_start: Callable[[int], None] = lambda _: None,
) -> float:
    where = deployment.address, deployment.topics.events
    command = rival.python, "-m", peers.__name__, rival.name, *where, str(int(rival.events)), start
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        on_start(process.pid)
        try:
            return float(process.communicate(timeout=900)[0].split()[-1]) * 1e6
        finally:
            process.kill()


def beside_another(
    deployment: Deployment, own: float, others: list[float], seconds: float
) -> list[float]:
    """The share of a core that one of two workers takes, at each of the other's rates."""
    with contextlib.ExitStack() as stack:
        workers = [stack.enter_context(deployment.worker(ready=False)) for _ in range(2)]
        for worker in workers:
            worker.wait_for(lambda w=worker: len(_owned(w)) == PARTITIONS // 2, "the rebalance")
            _wait_until_ready(worker)
        owned, shares = _owned(workers[0]), []
        ours = [name for name in deployment.agents if home_partition(name, PARTITIONS) in owned]
        theirs = [name for name in deployment.agents if name not in ours]
        stack.enter_context(deployment.load(own, ours))
        for rate in others:
            with deployment.load(rate, theirs):
                shares.append(_share_of_core(workers[0], seconds))
    return shares


def passing_over(deployment: Deployment, decisions: int) -> float:
    """What it costs a worker when other workers write decisions, for each."""
    with deployment.worker() as worker:
        before = cpu_seconds(worker)
        deployment.publish_decisions(decisions)
        # Its answer comes behind them all, in that partition.
        for number in range(PARTITIONS):
            worker.post("/v1/commands", {"op": "pause", "agent": key_at_home(number, PARTITIONS)})
        return (cpu_seconds(worker) - before) / decisions * 1e6


def _wait_until_ready(worker: Served) -> None:
    worker.wait_for(lambda: worker.request("/readyz").status == 200, "the recovery", PATIENCE)


def _wait_for_first_reports(deployment: Deployment) -> None:
    """A worker starts by reporting every agent, which is a cost of starting and not of events."""
    time.sleep(1 + len(deployment.agents) / REPORTS_PER_SECOND)


def _owned(worker: Served) -> set[int]:
    found = re.findall(rb'\ntrimtab_lag_records{partition="(\d+)"', worker.request("/metrics").body)
    time.sleep(0.5)  # a scrape is real work
    return set(map(int, found))


def _share_of_core(worker: Served, seconds: float) -> float:
    time.sleep(WARM_UP)
    with metered(worker, per_second=1e6) as spent:
        time.sleep(seconds)
    return spent[0]
