"""Measures a worker on a real broker: `python -m benchmarks.speed [PART ...]`.

Needs the `benchmarks` extra, Java, Maven, and an otherwise idle machine. What is compared takes
turns, since a machine's speed drifts.
"""

import argparse
import contextlib
import io
import sys

import numpy as np
import psutil

from benchmarks.speed import costs, latency
from benchmarks.speed.deployment import Deployment
from trimtab.streams.kafka.broker import LocalBroker

AGENTS = 200
EVENTS = 1_000_000  # in a backlog; enough for every agent to tally its slices
SECONDS = 60  # of a live measurement: one round of reports that nobody reads
PEERS = {
    "bare": "bare aiokafka and json.loads",
    "quix": "Quix Streams, hopping mean",
    "faust": "usual Faust, hopping table",
}
BACKLOG_SHARES = {"bare": 1.0, "quix": 0.1, "faust": 0.004}  # so that each ends in time


def say(label: str, figure: str) -> None:
    print(f"{label:<58}{figure}", file=sys.__stdout__, flush=True)


def compare(label: str, theirs: float, ours: float) -> None:
    say(label, f"{theirs:.1f} µs an event; Trimtab takes {ours / theirs:.3f} of that")


def python_of(peer: str, options: argparse.Namespace) -> str:
    return options.quix if peer == "quix" else sys.executable


def live(address: str, options: argparse.Namespace) -> None:
    seconds = SECONDS * options.size
    for _ in range(options.rounds):
        ours, _ = costs.live(deployment := Deployment(address, AGENTS), seconds)
        say("Live: Trimtab", f"{ours:.1f} µs an event")
        if options.release:
            theirs, _ = costs.live(Deployment(address, AGENTS, python=options.release), seconds)
            compare("Live: the other release", theirs, ours)
        with deployment.load(costs.PER_SECOND):
            for name, share in ("quix", 1 / 2), ("bare", 1 / 5):
                events = seconds * share * costs.PER_SECOND
                theirs = costs.peer(python_of(name, options), name, deployment, events, "latest")
                compare(f"Live: {PEERS[name]}", theirs, ours)


def scraped(address: str, options: argparse.Namespace) -> None:
    seconds = 3 * costs.SCRAPE_SECONDS * options.size
    ours, _ = costs.live(Deployment(address, AGENTS), seconds, costs.scrape)
    say("Live and scraped: Trimtab", f"{ours:.1f} µs an event")
    if options.release:
        deployment = Deployment(address, AGENTS, python=options.release)
        theirs, _ = costs.live(deployment, seconds, costs.scrape)
        compare("Live and scraped: the other release", theirs, ours)


def backlog(address: str, options: argparse.Namespace) -> None:
    events = int(EVENTS * options.size)
    for _ in range(options.rounds):
        ours, _ = costs.backlog(deployment := Deployment(address, AGENTS), events)
        say("Backlog: Trimtab", f"{ours:.1f} µs an event")
        for name, share in BACKLOG_SHARES.items():
            python = python_of(name, options)
            theirs = costs.peer(python, name, deployment, events * share, "earliest")
            compare(f"Backlog: {PEERS[name]}", theirs, ours)


def delay(address: str, options: argparse.Namespace) -> None:
    psutil.cpu_times_percent()
    timings = latency.measure(address, 120 * options.size)
    stolen = getattr(psutil.cpu_times_percent(), "steal", 0)  # only Linux has it
    for label, seconds in zip(("Score to action", "Bare Kafka echo"), timings, strict=True):
        p50, p99 = np.percentile(seconds, [50, 99]) * 1000
        say(f"{label}, {len(seconds)} times", f"p50 {p50:.1f} ms, p99 {p99:.1f} ms")
    say("CPU time that the host took away meanwhile", f"{stolen:.1f}%")


def scale(address: str, options: argparse.Namespace) -> None:
    bare = costs.life(Deployment(address, 0)).megabytes
    say("A worker with no agents", f"{bare:.0f} MB")
    for agents in 100, 1000:
        deployment = Deployment(address, agents)
        behind, empty = costs.backlog(deployment, int(EVENTS * options.size))
        say(f"{agents:,} agents: recovered in {empty.start:.0f} s", f"{behind:.1f} µs on a backlog")
        cpu, memory = costs.live(deployment, SECONDS * options.size)
        say(f"{agents:,} agents, live", f"{cpu:.1f} µs, {(memory - bare) / agents:.2f} MB an agent")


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


PARTS = {part.__name__: part for part in (live, delay, backlog, scale, fleet, scraped, idle)}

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
