"""One run: start everything, disturb it, let it settle, and hand over to the verifier."""

import random
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from benchmarks.faults.rig import BROKER_SETTINGS, PARTITIONS, Rig
from benchmarks.faults.traffic import CONFIG, Traffic
from benchmarks.faults.verify import Verdict, Witnessed, verify
from tests.support.alertmanager import pager
from tests.support.kafka import local_broker
from trimtab.streams.kafka.cluster import Cluster
from trimtab.wire.kafka import KafkaConnection

LONGEST_PAUSE = 3.0  # seconds between faults


def run(faults: int, seed: int, folder: Path, say: Callable[[str], None] = print) -> Verdict:
    """Each kind of fault comes once in every seven. Half strike before the last has healed."""
    chance = random.Random(seed)
    with (
        local_broker(settings=BROKER_SETTINGS) as broker,
        pager() as alertmanager,
        Rig(broker, alertmanager, folder, seed) as rig,
    ):
        rig.add_worker()
        rig.add_worker()
        rig.wait_until_ready()
        cluster = Cluster(KafkaConnection.parse(broker.address, {}), rig.topics)
        with Traffic(cluster, seed) as traffic:
            _wait_for(rig, lambda: alertmanager.pages("QualityLow"), "a first page")
            deck: list[str] = []
            for number in range(faults):
                deck = deck or chance.sample(list(rig.faults), len(rig.faults))
                say(f"{time.strftime('%X')} fault {number + 1} of {faults}: {deck[-1]}")
                rig.faults[deck.pop()]()
                if chance.random() < 0.5:
                    rig.wait_until_ready()
                time.sleep(chance.uniform(0, LONGEST_PAUSE))
                rig.check_alive()
        _settle(rig, traffic)
        notifications = alertmanager.webhook.received
        witnessed = Witnessed(CONFIG, dict(traffic.events), traffic.bad_records, notifications)
        return verify(broker.address, rig.topics, witnessed)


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
    rig.workers[0].wait_for(condition, what, timeout=180)
