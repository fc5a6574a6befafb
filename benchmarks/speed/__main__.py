"""Measures a worker on a real broker: `python -m benchmarks.speed [PART ...] [--size X]`.

Needs the `benchmarks` extra, Java, Maven, and an otherwise idle machine.
"""

import argparse
import contextlib
import io
import statistics
import sys
from collections import defaultdict

import numpy as np
import psutil

from benchmarks.speed import backlog, latency
from benchmarks.speed.deployment import Deployment
from trimtab.streams.kafka.broker import LocalBroker

EVENTS = 1_000_000
ROUNDS = 3  # what is compared takes turns, since a machine's speed drifts
PEERS = {
    "bare": "bare aiokafka and json.loads",
    "quix": "Quix Streams, hopping mean",
    "faust": "usual Faust, hopping table",
}


def say(label: str, figure: str) -> None:
    print(f"{label:<58}{figure}", file=sys.__stdout__, flush=True)


def peers(address: str, size: float) -> None:
    events, shares = int(EVENTS * size), defaultdict(list)
    for _ in range(ROUNDS):
        deployment = Deployment(address, 200)
        ours = backlog.work_off(deployment, events).microseconds
        say("CPU per event: Trimtab, every processor on", f"{ours:.1f} µs")
        for name, label in PEERS.items():
            theirs = backlog.peer(name, deployment, events)
            shares[label].append(ours / theirs)
            say(f"CPU per event: {label}", f"{theirs:.1f} µs; {_taking(ours / theirs)}")
    for label, each in shares.items():
        say(f"Median against {label}", _taking(statistics.median(each)))


def _taking(share: float) -> str:
    return "Trimtab takes " + (f"{share:.1f} times" if share > 1 else f"{1 / share:.1f} times less")


def scale(address: str, size: float) -> None:
    agents_grow = [(100, EVENTS), (1000, EVENTS)] * ROUNDS
    for agents, events in *agents_grow, (100, EVENTS * 3 // 10), (100, EVENTS * 3):
        cost = backlog.work_off(Deployment(address, agents), int(events * size))
        label = f"{agents:,} agents, {int(events * size):,} events"
        say(label, f"{cost.microseconds:.1f} µs an event, {cost.megabytes:.0f} MB")


def delay(address: str, size: float) -> None:
    psutil.cpu_times_percent()
    timings = latency.measure(address, 120 * size)
    stolen = getattr(psutil.cpu_times_percent(), "steal", 0)  # only Linux has it
    for label, seconds in zip(("Score to action", "Bare Kafka echo"), timings, strict=True):
        p50, p99 = np.percentile(seconds, [50, 99]) * 1000
        say(f"{label}, {len(seconds)} times", f"p50 {p50:.0f} ms, p99 {p99:.0f} ms")
    say("CPU time that the host took away meanwhile", f"{stolen:.1f}%")


def recovery(address: str, size: float) -> None:
    seconds = round(420 * size)  # long enough for the changelog to be compacted
    deployment = Deployment(address, 1000, horizons_full=False)
    before, wait, after = backlog.sustain(deployment, seconds, 1000)
    say(f"1,000 agents, after {seconds} s at 1,000 events a second", f"{before:.0f} MB")
    say("From kill -9 until a new worker has caught up", f"{wait:.0f} s, {after:.0f} MB")


def idle(address: str, size: float) -> None:
    say("An idle worker with 200 agents", f"{backlog.idle(Deployment(address, 200), 130):.1%}")


def sharing(address: str, size: float) -> None:
    for partitions, cpu in backlog.share(Deployment(address, 200), int(EVENTS * size / 2)):
        say(f"One of two workers, owning {partitions} partitions", f"{cpu:.1f} s of CPU")


PARTS = {part.__name__: part for part in (peers, scale, delay, recovery, idle, sharing)}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=", ".join(PARTS))
    parser.add_argument("--size", type=float, default=1.0, help="scales events and durations")
    options = parser.parse_args()
    # The workers' logs are printed as they exit, and matter only if something fails.
    with LocalBroker() as broker, contextlib.redirect_stdout(io.StringIO()):
        for name in options.parts or PARTS:
            PARTS[name](broker.address, options.size)
