"""Measures a worker on a real broker: `python -m benchmarks.speed [PART ...]`.

Needs the `benchmarks` extra, Java, Maven, and an otherwise idle Linux machine.
"""

import argparse
import contextlib
import io
import sys
import time
from collections.abc import Callable

import numpy as np

from benchmarks.speed import costs, latency
from benchmarks.speed.deployment import Deployment, megabytes
from tests.support.service import Served
from trimtab.streams.kafka.broker import LocalBroker

AGENTS = 200
EVENTS = 1_000_000  # in a backlog; enough for every agent to tally its slices
SECONDS = 60  # of a live measurement
CYCLE = 300  # seconds, for a close comparison; slices are tallied this often, so minutes differ
PROBES = 900  # scores whose actions are timed
PEERS = {
    "bare": "bare aiokafka and json.loads",
    "quix": "Quix Streams, hopping mean",
    "faust": "usual Faust, hopping table",
}
LIVE_SHARES = {"quix": 1.0, "bare": 0.25}  # of the events, so that each ends in time
BACKLOG_SHARES = {"quix": 0.25, "bare": 1.0, "faust": 0.004}


def say(label: str, figure: str) -> None:
    print(f"{label:<58}{figure}", file=sys.__stdout__, flush=True)


def compare(label: str, theirs: float, ours: float) -> None:
    say(label, f"{theirs:.1f} µs an event; Trimtab takes {ours / theirs:.3f} of that")


def rival(name: str, events: float, options: argparse.Namespace) -> costs.Peer:
    return costs.Peer(options.quix if name == "quix" else sys.executable, name, events)


def beside_release(
    label: str,
    address: str,
    options: argparse.Namespace,
    reader: Callable[[Served], None] | None = None,
) -> None:
    pythons = filter(None, [sys.executable, options.release])
    deployments = [Deployment(address, AGENTS, python=python) for python in pythons]
    with costs.loaded(*deployments, reader=reader) as workers, costs.metered(*workers) as spent:
        time.sleep(CYCLE * options.size)
    say(f"{label}: Trimtab", f"{spent[0]:.1f} µs an event")
    if options.release:
        compare(f"{label}: the other release", spent[1], spent[0])


def live(address: str, options: argparse.Namespace) -> None:
    for _ in range(options.rounds):
        beside_release("Live", address, options)
        with costs.loaded(deployment := Deployment(address, AGENTS)) as workers:
            for name, share in LIVE_SHARES.items():
                events = share * SECONDS * options.size * costs.PER_SECOND
                with costs.metered(*workers) as spent:
                    theirs = costs.peer(rival(name, events, options), deployment, "latest")
                compare(f"Live: {PEERS[name]}", theirs, spent[0])


def scraped(address: str, options: argparse.Namespace) -> None:
    beside_release("Live and scraped", address, options, costs.scrape)


def backlog(address: str, options: argparse.Namespace) -> None:
    events = int(EVENTS * options.size)
    quix, *others = (rival(name, events * share, options) for name, share in BACKLOG_SHARES.items())
    for _ in range(options.rounds):
        deployment = Deployment(address, AGENTS)
        (ours, theirs), _ = costs.backlog([deployment], events, [quix])
        say("Backlog: Trimtab", f"{ours:.1f} µs an event")
        compare(f"Backlog: {PEERS[quix.name]}", theirs, ours)
        for each in others:  # too far from ours to need turns
            cpu = costs.peer(each, deployment, "earliest")
            say(f"Backlog, afterwards: {PEERS[each.name]}", f"{cpu:.1f} µs an event")


def delay(address: str, options: argparse.Namespace) -> None:
    for interval in 0, 1:
        *timings, cpu = latency.measure(address, int(PROBES * options.size), interval)
        say(f"With a `min_interval` of {interval} s", f"{cpu:.1f} µs an event")
        for label, seconds in zip(("Score to action", "Bare Kafka echo"), timings, strict=True):
            p50, p99 = np.percentile(seconds, [50, 99]) * 1000
            say(f"  {label}, {len(seconds)} times", f"p50 {p50:.1f} ms, p99 {p99:.1f} ms")


def scale(address: str, options: argparse.Namespace) -> None:
    bare = costs.life(Deployment(address, 0)).megabytes
    say("A worker with no agents", f"{bare:.0f} MB")
    sizes = 100, 1000
    deployments = [Deployment(address, agents) for agents in sizes]
    behind, empty = costs.backlog(deployments, int(EVENTS * options.size), [])
    for agents, cpu, life in zip(sizes, behind, empty, strict=True):
        say(f"{agents:,} agents: recovered in {life.start:.0f} s", f"{cpu:.1f} µs on a backlog")
    with costs.loaded(*(Deployment(address, agents) for agents in sizes)) as workers:
        with costs.metered(*workers) as spent:
            time.sleep(CYCLE * options.size)
        for agents, cpu, worker in zip(sizes, spent, workers, strict=True):
            memory = (megabytes(worker) - bare) / agents
            say(f"{agents:,} agents, live", f"{cpu:.1f} µs, {memory:.2f} MB an agent")


def growth(address: str, options: argparse.Namespace) -> None:
    """Unlike in `scale`, each agent keeps its rate."""
    sizes, per_agent = (50, 500), costs.PER_SECOND / AGENTS
    deployments = (Deployment(address, agents) for agents in sizes)
    with (
        costs.loaded(*deployments, per_agent=per_agent) as workers,
        costs.metered(*workers, per_second=per_agent) as spent,
    ):
        time.sleep(CYCLE * options.size)
    for agents, cpu in zip(sizes, spent, strict=True):
        say(f"{agents} agents, each at {per_agent:g} a second", f"{cpu / agents:.1f} µs an event")


def fleet(address: str, options: argparse.Namespace) -> None:
    own, others = 300, [300, 3000]
    shares = costs.beside_another(Deployment(address, AGENTS), own, others, SECONDS * options.size)
    for rate, share in zip(others, shares, strict=True):
        say(f"{own} events a second, beside a worker with {rate:,}", f"{share:.1%} of a core")
    each = costs.passing_over(Deployment(address, 0), int(EVENTS * options.size))
    say("To pass over another worker's decision", f"{each:.1f} µs")


def idle(address: str, options: argparse.Namespace) -> None:
    share = costs.idle(Deployment(address, AGENTS), 60 * options.size)
    say(f"An idle worker with {AGENTS} agents", f"{share:.1%} of a core")


PARTS = {
    part.__name__: part for part in (live, delay, backlog, scale, growth, fleet, scraped, idle)
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=", ".join(PARTS))
    parser.add_argument("--size", type=float, default=1.0, help="scales events and durations")
    parser.add_argument("--rounds", type=int, default=2, help="of `live` and `backlog`")
    parser.add_argument("--release", metavar="PYTHON", help="one that has another release")
    parser.add_argument("--quix", metavar="PYTHON", default=sys.executable, help="one with Quix")
    options = parser.parse_args()
    # The workers' logs are printed as they exit, and matter only if something fails.
    with LocalBroker() as broker, contextlib.redirect_stdout(io.StringIO()):
        for name in options.parts or PARTS:
            PARTS[name](broker.address, options)
