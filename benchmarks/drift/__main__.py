"""Trimtab beside its peers, by kind, and its cost. Run: python -m benchmarks.drift"""

import argparse
import itertools
import time
import tracemalloc
from collections import defaultdict
from collections.abc import Iterable

import numpy as np

from benchmarks.drift import detectors
from benchmarks.drift.detectors import EPOCH, PEERS, Detector, trimtab
from benchmarks.drift.streams import (
    BASELINE_DAYS,
    FAULTS,
    HEALTHY,
    KINDS,
    STRESS_KINDS,
    Fault,
    Kind,
    Stream,
    applies,
    generate,
)
from trimtab.core.units import DAY
from trimtab.processors.monitor import Monitor

STREAMS = {200: (30, 15), 5_000: (10, 7)}  # healthy and faulty ones of each kind, by scores a day
TARGET = 0.1  # false pages per 30 days
ORACLE = "CUSUM told both distributions"


class Trials:
    def __init__(self, seed: int, size: float) -> None:
        self._seeds, self._size = itertools.count(seed), size

    def draw(self, kind: Kind, rate: int, fault: Fault = HEALTHY) -> list[Stream]:
        healthy, faulty = STREAMS[rate]
        count, days = (healthy, 30) if fault is HEALTHY else (faulty, 15 if rate == 200 else 7)
        count = max(round(count * self._size), 2)
        return [generate(kind, rate, next(self._seeds), fault, days) for _ in range(count)]


def false_pages(detector: Detector, streams: list[Stream]) -> list[tuple[int, int]]:
    """For each stream: in its first 30 days, and in its second."""
    times = [stream.time[detector(stream)] for stream in streams]
    return [((each < BASELINE_DAYS).sum(), (each >= BASELINE_DAYS).sum()) for each in times]


def delays(detector: Detector, streams: list[Stream]) -> list[float]:
    found = []
    for stream in streams:
        late = detector(stream) - np.searchsorted(stream.time, stream.onset) + 1
        found.append(float(min(late[late > 0], default=np.inf)))
    return found


def median(values: Iterable[float]) -> str:
    middle = np.median(list(values))
    return "missed" if np.isinf(middle) else f"{middle:,.0f}"


def table(*rows: Iterable[str]) -> None:
    head, *body = (list(row) for row in rows)
    for row in head, ["---"] * len(head), *body:
        print("|", " | ".join(row), "|")
    print(flush=True)


def against_peers(trials: Trials) -> None:
    pages, caught = defaultdict(list), defaultdict(list)
    for rate, kind in itertools.product(STREAMS, KINDS.values()):
        healthy, faulty = trials.draw(kind, rate), trials.draw(kind, rate, FAULTS["drop08"])
        field = {"Trimtab": trimtab, **PEERS, ORACLE: detectors.oracle(kind, healthy, TARGET)}
        for name, detector in field.items():
            pages[name, rate] += false_pages(detector, healthy)
            caught[name, rate] += delays(detector, faulty)
    table(
        ["At 200 / 5,000 scores a day", "False pages per 30 days", "Scores to catch a 0.08 drop"],
        *(
            [
                name,
                " / ".join(f"{np.mean(pages[name, rate], axis=0)[1]:.2f}" for rate in STREAMS),
                " / ".join(median(caught[name, rate]) for rate in STREAMS),
            ]
            for name in field
        ),
    )


def by_kind(trials: Trials) -> None:
    rows = [["At 200 a day", "False pages, days 1-30 / 31-60", *FAULTS]]
    for name, kind in (KINDS | STRESS_KINDS).items():
        young, mature = np.mean(false_pages(trimtab, trials.draw(kind, 200)), axis=0)
        caught = [
            median(delays(trimtab, trials.draw(kind, 200, fault))) if applies(kind, fault) else ""
            for fault in FAULTS.values()
        ]
        rows.append([name, f"{young:.2f} / {mature:.2f}", *caught])
    table(*rows)


def cost() -> None:
    rows = [["Scores a day", "CPU per score, fitting included", "Against ADWIN", "Memory"]]
    for rate in 200, 5_000, 50_000:
        stream, spent = generate(KINDS["beta"], rate, 0), []
        for detector in trimtab, PEERS["river's ADWIN"]:
            started = time.process_time()
            detector(stream)
            spent.append((time.process_time() - started) / stream.time.size)
        columns = (EPOCH + stream.time * DAY).tolist(), stream.score.tolist()
        tracemalloc.start()
        monitor = Monitor()
        sum(map(monitor.observe, *columns))
        held = tracemalloc.get_traced_memory()[0]
        del monitor
        held -= tracemalloc.get_traced_memory()[0]
        tracemalloc.stop()
        ratio = f"{spent[0] / spent[1]:.1f}x"
        rows.append([f"{rate:,}", f"{spent[0] * 1e6:.1f} µs", ratio, f"{held / 1e3:.0f} kB"])
    table(*rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=1_000_000)
    parser.add_argument("--size", type=float, default=1.0, help="scales the number of streams")
    options = parser.parse_args()
    trials = Trials(options.seed, options.size)
    against_peers(trials)
    by_kind(trials)
    cost()


if __name__ == "__main__":
    main()
