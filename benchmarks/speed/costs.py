"""A worker's CPU and memory, on a backlog and live. CPU is in microseconds for each event."""

import contextlib
import re
import resource
import subprocess
import time
from collections.abc import Callable
from typing import NamedTuple

from benchmarks.speed import peers
from benchmarks.speed.deployment import PARTITIONS, Deployment, beside, cpu_seconds, megabytes
from tests.support.service import Served
from trimtab.streams.service.runtime import REPORTS_PER_SECOND
from trimtab.wire.topics import home_partition, key_at_home

PER_SECOND = 1000
WARM_UP = 8.0  # seconds of load before a live measurement
SCRAPE_SECONDS = 15


class Life(NamedTuple):
    cpu: float  # seconds, with the start and the last checkpoint
    start: float  # seconds until it was ready
    megabytes: float  # resident, at the end


def backlog(deployment: Deployment, events: int) -> tuple[float, Life]:
    """The CPU of a whole life with the backlog less one without; and the life without."""
    empty = life(deployment)
    deployment.publish(events)
    return (life(deployment).cpu - empty.cpu) / events * 1e6, empty


def life(deployment: Deployment) -> Life:
    before, started = resource.getrusage(resource.RUSAGE_CHILDREN), time.monotonic()
    with deployment.worker() as worker:
        start = time.monotonic() - started
        _wait_for_first_reports(deployment)
        deployment.wait_for_counts(worker)
        memory = megabytes(worker)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return Life(after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime, start, memory)


def live(
    deployment: Deployment, seconds: float, reader: Callable[[Served], None] | None = None
) -> tuple[float, float]:
    """The CPU and the megabytes. `reader` runs beside the worker."""
    with contextlib.ExitStack() as stack:
        worker = stack.enter_context(deployment.worker())
        stack.enter_context(deployment.load(PER_SECOND))
        if reader:
            stack.enter_context(beside(reader, worker))
        _wait_for_first_reports(deployment)
        return _share_of_core(worker, seconds) / PER_SECOND * 1e6, megabytes(worker)


def scrape(worker: Served) -> None:
    while True:
        assert worker.request("/metrics").status == 200
        time.sleep(SCRAPE_SECONDS)


def idle(deployment: Deployment, seconds: float) -> float:
    with deployment.worker() as worker:
        return _share_of_core(worker, seconds)


def peer(python: str, name: str, deployment: Deployment, events: float, start: str) -> float:
    arguments = name, deployment.address, deployment.topics.events, str(int(events)), start
    printed = subprocess.check_output([python, "-m", peers.__name__, *arguments], timeout=900)
    return float(printed.split()[-1]) * 1e6


def beside_another(
    deployment: Deployment, own: float, others: list[float], seconds: float
) -> list[float]:
    """The share of a core that one of two workers takes, at each of the other's rates."""
    with contextlib.ExitStack() as stack:
        workers = [stack.enter_context(deployment.worker(ready=False)) for _ in range(2)]
        for worker in workers:
            worker.wait_for(lambda w=worker: len(_owned(w)) == PARTITIONS // 2, "the rebalance")
            worker.wait_for(lambda w=worker: w.request("/readyz").status == 200, "the recovery")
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


def _wait_for_first_reports(deployment: Deployment) -> None:
    """A worker starts by reporting every agent, which is a cost of starting and not of events."""
    time.sleep(1 + len(deployment.agents) / REPORTS_PER_SECOND)


def _owned(worker: Served) -> set[int]:
    found = re.findall(rb'\ntrimtab_lag_records{partition="(\d+)"', worker.request("/metrics").body)
    time.sleep(0.5)  # a scrape is real work
    return set(map(int, found))


def _share_of_core(worker: Served, seconds: float) -> float:
    time.sleep(WARM_UP)
    before, started = cpu_seconds(worker), time.monotonic()
    time.sleep(seconds)
    share = (cpu_seconds(worker) - before) / (time.monotonic() - started)
    assert worker.request("/readyz").status == 200, "the worker did not keep up"
    return share
