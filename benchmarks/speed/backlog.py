"""CPU and memory while one worker works off a backlog."""

import contextlib
import resource
import subprocess
import sys
import time
from typing import NamedTuple

from benchmarks.speed.deployment import Deployment, cpu_seconds, megabytes

PEER_SHARES = {"bare": 1.0, "quix": 0.1, "faust": 0.02}  # of the backlog, so that each ends in time


class Cost(NamedTuple):
    microseconds: float  # of CPU, for each event
    megabytes: float  # resident, at the end


def work_off(deployment: Deployment, events: int) -> Cost:
    """The CPU of a whole life with the backlog, last checkpoint included, less one without."""
    empty, _ = _life(deployment)
    deployment.publish(events)
    full, memory = _life(deployment)
    return Cost((full - empty) / events * 1e6, memory)


def peer(name: str, deployment: Deployment, events: int) -> float:
    count = str(int(events * PEER_SHARES[name]))
    arguments = name, deployment.address, deployment.topics.events, count
    command = [sys.executable, "-m", "benchmarks.speed.peers", *arguments]
    return float(subprocess.check_output(command, timeout=900).split()[-1]) * 1e6


def share(deployment: Deployment, events: int) -> list[tuple[int, float]]:
    """The partitions that each of two workers owns, and the CPU seconds that it spends."""
    with contextlib.ExitStack() as stack:
        workers = [stack.enter_context(deployment.worker()) for _ in range(2)]
        for worker in workers:
            worker.wait_for(lambda w=worker: w.request("/readyz").status == 200, "the rebalance")
        before = [cpu_seconds(worker) for worker in workers]
        deployment.publish(events)
        deployment.wait_for_counts(workers[0])
        spent = [cpu_seconds(worker) - was for worker, was in zip(workers, before, strict=True)]
        owned = [w.request("/metrics").body.count(b"\ntrimtab_lag_records{") for w in workers]
    return list(zip(owned, spent, strict=True))


def sustain(deployment: Deployment, seconds: float, per_second: int) -> tuple[float, float, float]:
    """Megabytes under live load; then, after `kill -9`, seconds to catch up, and megabytes."""
    with deployment.worker() as worker:
        deployment.publish(int(seconds * per_second), per_second)
        assert worker.request("/metrics").status == 200  # a scrape takes memory too
        memory = megabytes(worker)
        worker.child.kill()
    killed = time.monotonic()
    with deployment.worker() as worker:
        deployment.wait_for_counts(worker)
        return memory, time.monotonic() - killed, megabytes(worker)


def idle(deployment: Deployment, seconds: float) -> float:
    """The share of a core that a worker uses with no events."""
    with deployment.worker() as worker:
        time.sleep(10)
        before = cpu_seconds(worker)
        time.sleep(seconds)
        return (cpu_seconds(worker) - before) / seconds


def _life(deployment: Deployment) -> tuple[float, float]:
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    with deployment.worker() as worker:
        deployment.wait_for_counts(worker)
        memory = megabytes(worker)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime, memory
