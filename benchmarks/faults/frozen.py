"""Freezes each of three brokers in turn, and times how long after Kafka's recovery ours comes."""

import contextlib
import logging
import tempfile
import threading
import time
import uuid
from collections.abc import Callable, Iterator
from pathlib import Path

import click

import trimtab
from tests.support.alertmanager import Pager, pager
from tests.support.kafka import Brokers, admin, local_cluster
from tests.support.processes import wait_until
from tests.support.service import Served
from trimtab.wire.topics import Topics, home_partition

PARTITIONS = 3
CONTROL = {"setpoint": 0.85, "min_interval": "1s", "knobs": {"examples": {"from": 1, "to": 10}}}
CONFIG = {"defaults": {"floor": 0.6, "control": CONTROL}}
PREFERRED = 0  # a kind of election
TARGET = 15.0  # seconds


def one_in_each_partition(stem: str) -> list[str]:
    names = (f"{stem}-{number}" for number in range(100))
    return list({home_partition(name, PARTITIONS): name for name in names}.values())


def freeze_one(
    brokers: Brokers, node: int, worker: Served, alertmanager: Pager, newcomer: Served | None = None
) -> dict[str, float]:
    """Seconds until Kafka has new leaders, and from then until each thing works again.

    Agents in every partition, on both transports, are healthy until the freeze and fail after it.
    """
    with contextlib.ExitStack() as stack:
        addresses = {"Kafka": f"kafka://{brokers.address}", "HTTP": worker.url}
        tabs = {
            (way, agent): stack.enter_context(trimtab.connect(to, agent, knobs={"examples": 1}))
            for way, to in addresses.items()
            for agent in one_in_each_partition(f"{way}-{uuid.uuid4().hex[:6]}")
        }
        for tab in tabs.values():
            tab.score(0.9)
            assert tab.flush(90)
        brokers.freeze(node)
        stack.callback(brokers.thaw, node)
        frozen = time.monotonic()
        stack.enter_context(_failing(list(tabs.values())))

        def has_new_leaders() -> bool:
            partitions = brokers.partitions(Topics().events, but=node)
            return all(node not in each["isr"] for each in partitions)

        wait_until(has_new_leaders, "Kafka to go on without it", interval=0.2)
        recovered, since = time.monotonic(), time.time()

        def steered(way: str) -> Callable[[], bool]:
            mine = [tab for (each, _), tab in tabs.items() if each == way]
            return lambda: all(tab.action and tab.action.ts > since for tab in mine)

        waiting = {f"steering over {way}": steered(way) for way in addresses}
        waiting["paging"] = lambda: all(alertmanager.pages("QualityLow", agent=a) for _, a in tabs)
        waiting["ready"] = lambda: worker.request("/readyz").status == 200
        times = {"Kafka": recovered - frozen}

        def all_work() -> bool:
            for name in [name for name, works in waiting.items() if works()]:
                times[name] = time.monotonic() - recovered
                del waiting[name]
            return not waiting

        worker.wait_for(all_work, f"{waiting.keys()}", timeout=180)
        if newcomer:
            began = time.monotonic()
            newcomer.start()
            times["a new worker's start"] = time.monotonic() - began
            newcomer.child.stop()
        return times


@contextlib.contextmanager
def _failing(tabs: list[trimtab.Client]) -> Iterator[None]:
    done = threading.Event()

    def work() -> None:
        while not done.wait(0.2):
            for tab in tabs:
                with tab.turn() as turn:
                    turn.score(0.2)

    thread = threading.Thread(target=work)
    thread.start()
    try:
        yield
    finally:
        done.set()
        thread.join()


@click.command()
@click.option("--rounds", default=2, show_default=True, help="Of freezing each broker once.")
def main(rounds: int) -> None:
    """Exit 1 if anything takes over 15 s more than Kafka does."""
    logging.disable(logging.ERROR)
    slowest = 0.0
    with tempfile.TemporaryDirectory() as folder, local_cluster() as brokers, pager() as paging:
        flags = "--partitions", PARTITIONS, "--alertmanager", paging.url
        first, second = (
            Served(Path(folder, name), *flags, config=CONFIG, kafka=brokers.address)
            for name in "ab"
        )
        with first, second:
            first.start()
            for node in [*brokers.nodes] * rounds:
                brokers.wait_until_whole(Topics().events)
                with admin(brokers.address) as client:  # or the last one would lead nothing
                    client.elect_leaders(PREFERRED, raise_errors=False)
                first.wait_for(lambda: first.request("/readyz").status == 200)
                times = freeze_one(brokers, node, first, paging, second)
                print(f"broker {node}:", "; ".join(f"{k} {t:.1f} s" for k, t in times.items()))
                slowest = max(slowest, *(t for name, t in times.items() if name != "Kafka"))
    raise SystemExit(slowest > TARGET)


if __name__ == "__main__":
    main()
