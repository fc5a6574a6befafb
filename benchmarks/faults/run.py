"""One run: start everything, disturb it, let it settle, and hand over to the verifier."""

import itertools
import math
import random
import threading
import time
from collections import Counter
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, as_completed
from pathlib import Path
from typing import Any

from benchmarks.faults.rig import BROKER_SETTINGS, PARTITIONS, Rig
from benchmarks.faults.traffic import CONFIG, SECRET, Traffic
from benchmarks.faults.verify import Verdict, Witnessed, verify
from tests.support.alertmanager import pager
from tests.support.kafka import local_cluster
from trimtab.streams.kafka.cluster import Cluster
from trimtab.wire.kafka import KafkaConnection

LONGEST_PAUSE = 1.0  # seconds between two faults of one target
PAGER_SHARE = 0.2  # of all faults; Alertmanager's are quick, and would make up most of the count


def run(
    faults: int,
    seed: int,
    folder: Path,
    say: Callable[[str], None] = print,
    brokers: int = 1,
    seconds: float = math.inf,
) -> Verdict:
    with (
        local_cluster(brokers, BROKER_SETTINGS) as kafka,
        pager() as alertmanager,
        Rig(kafka, alertmanager, folder, seed) as rig,
    ):
        rig.add_worker()
        rig.add_worker()
        rig.wait_until_ready()
        cluster = Cluster(KafkaConnection.parse(kafka.address, {}), rig.topics)
        with Traffic(cluster, seed) as traffic:
            _wait_for(rig, lambda: alertmanager.pages("QualityLow"), "a first page")
            struck = _disturb(rig, faults, seconds, seed, say)
        _settle(rig, traffic)
        notifications = alertmanager.webhook.received
        witnessed = Witnessed(
            CONFIG, SECRET, dict(traffic.events), traffic.bad_records, notifications, rig.cut_off
        )
        verdict = verify(kafka.address, rig.topics, witnessed)
    verdict.figures |= {"faults": struck.total(), **struck}
    return verdict


def _disturb(
    rig: Rig, faults: int, seconds: float, seed: int, say: Callable[[str], None]
) -> Counter[str]:
    """Workers, brokers and Alertmanager are struck at once, each by its own kinds in turn.

    Every kind strikes at least once. Half strike before the last of their target's has healed.
    """
    struck: list[str] = []
    end, failed = time.monotonic() + seconds, threading.Event()

    def is_enough() -> bool:
        return len(struck) >= faults or time.monotonic() > end or failed.is_set()

    def is_ahead(target: str) -> bool:
        own = sum(name in rig.faults[target] for name in struck)
        return target == "pager" and own >= PAGER_SHARE * len(struck)

    def keep_striking(target: str) -> None:
        chance, kinds = random.Random(f"{seed}{target}"), rig.faults[target]
        decks = (chance.sample(list(kinds), len(kinds)) for _ in itertools.count())
        for number, name in enumerate(itertools.chain.from_iterable(decks), 1):
            struck.append(name)
            say(f"{time.strftime('%X')} fault {len(struck)}: {name}")
            kinds[name]()
            if chance.random() < 0.5:
                rig.wait_until_healed(target)
            if number >= len(kinds):
                time.sleep(chance.uniform(0, LONGEST_PAUSE))
                while is_ahead(target) and not is_enough():
                    time.sleep(LONGEST_PAUSE)
                if is_enough():
                    return

    with ThreadPoolExecutor() as pool:
        for each in as_completed(pool.submit(keep_striking, target) for target in rig.faults):
            if each.exception():
                failed.set()
            each.result()
    return Counter(struck)


def _settle(rig: Rig, traffic: Traffic) -> None:
    """Every worker must come to answer for every agent, and Alertmanager to agree with them."""
    rig.wait_until_ready()
    for worker in rig.workers:
        for agent, events in traffic.events.items():
            worker.report(agent, events)

    def alertmanager_agrees() -> bool:
        held = {alert["labels"]["agent"] for alert in rig.pager.active("QualityLow")}
        firing = {alert["agent"] for alert in rig.workers[0].firing("QualityLow")}
        return held == firing and len(rig.pager.active("Watchdog")) == PARTITIONS

    _wait_for(rig, alertmanager_agrees, "Alertmanager to hold what is firing")
    for worker in rig.workers:
        worker.child.process.terminate()
    for worker in rig.workers:
        assert worker.child.wait() == 0, worker.child.output()


def _wait_for(rig: Rig, condition: Callable[[], Any], what: str) -> None:
    rig.workers[0].wait_for(condition, what, timeout=300)
