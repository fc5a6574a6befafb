"""What HTTP, validation and durability add to the engine's own cost. Linux only.

python -m benchmarks.embedded.speed [--agents 1000] [--events 300000]
"""

import contextlib
import json
import random
import tempfile
import time
from pathlib import Path

import click
from prometheus_client import ProcessCollector

from tests.support.service import Served
from trimtab.processors.engine.partition import Partition
from trimtab.wire.config.loader import Config

BATCH = 100  # events in a request, all of one agent, as the client sends them
IDLE = 60  # seconds; takes in a round of reports and two checkpoints


def bodies(agents, events):
    chance = random.Random(1)
    for request in range(events // BATCH):
        batch = []
        for n in range(BATCH // 4):
            trace = f"{request}-{n}"
            for event in (
                {"type": "turn", "latency": chance.random()},
                {"type": "call", "tokens_in": 500, "tokens_out": 80},
                {"type": "tool", "tool": "search", "args": trace},
                {"type": "score", "value": round(chance.betavariate(8, 2), 3)},
            ):
                shared = {"agent": f"agent-{request % agents}", "trace": trace}
                batch.append(event | shared | {"id": trace + event["type"]})
        yield json.dumps(batch).encode()


def engine_alone(requests):
    partition, began = Partition(Config()), time.process_time()
    for offset, body in enumerate(requests):
        partition.apply(body, time.time(), offset)
    return time.process_time() - began


def usage(service, figure="process_cpu_seconds"):
    families = ProcessCollector(pid=lambda: service.child.process.pid, registry=None).collect()
    return next(family.samples[0].value for family in families if family.name == figure)


def cpu_of(service, work):
    before = usage(service)
    work()
    return usage(service) - before


@click.command(help=__doc__)
@click.option("--agents", default=1000)
@click.option("--events", default=300_000)
def main(agents, events):
    requests = list(bodies(agents, events))
    alone = engine_alone(requests)
    with (
        tempfile.TemporaryDirectory() as folder,
        contextlib.redirect_stdout(None),  # a child prints its log as it ends
        Served(Path(folder)) as service,
    ):
        service.start()
        served = cpu_of(service, lambda: [service.post("/v1/events", body) for body in requests])
        time.sleep(IDLE)
        idle = cpu_of(service, lambda: time.sleep(IDLE))
        scrape = cpu_of(service, lambda: service.request("/metrics"))
        memory = usage(service, "process_resident_memory_bytes")
        service.child.kill()
        restart = usage(service.start())
    print(f"CPU per event, engine alone: {alone / events * 1e6:.1f} µs")
    print(f"CPU per event, served: {served / events * 1e6:.1f} µs ({served / alone:.1f} times)")
    print(f"with {agents} agents: idle {idle / IDLE:.1%} of a core; {memory / 1e6:.0f} MB")
    print(f"CPU for a scrape: {scrape:.2f} s; for a start after kill -9: {restart:.1f} s")


if __name__ == "__main__":
    main()
