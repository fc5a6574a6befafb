"""Three brokers, with three replicas of everything. benchmarks/faults has the long runs."""

import pytest
from kafka.admin import ConfigResource

from benchmarks.faults.frozen import CONFIG, PARTITIONS, freeze_one
from tests.support.kafka import admin, local_cluster
from tests.support.processes import wait_until
from trimtab.wire.topics import Topics

QUICK_TO_REPLACE = {"broker.session.timeout.ms": "4000", "broker.heartbeat.interval.ms": "500"}
QUICK_TO_TELL = (
    "import trimtab.streams.service.pulse as p; p.STALE = 6\n"
    "import trimtab.streams.service.tickets as t; t.GRACE = 1"
)


@pytest.mark.timeout(600)
def test_it_works_around_a_frozen_broker_and_says_when_writes_are_refused(serve, alertmanager):
    flags, topics = ("--partitions", PARTITIONS, "--alertmanager", alertmanager.url), Topics()
    with local_cluster(3, QUICK_TO_REPLACE) as brokers:
        worker = serve(*flags, kafka=brokers.address, config=CONFIG, patch=QUICK_TO_TELL)
        assert {len(each["replicas"]) for each in brokers.partitions(topics.changelog)} == {3}

        freeze_one(brokers, 3, worker, alertmanager)  # returns once all are steered and paged
        assert f"{brokers.nodes[3].address} does not answer" in worker.child.output()
        brokers.nodes[3].stop(kill=True)
        brokers.wait_until_gone(3)

        def insist_on(replicas):
            with admin(brokers.addresses(but=3)) as client:
                setting = {"min.insync.replicas": str(replicas)}
                client.alter_configs([ConfigResource("topic", topics.events, setting)])

        insist_on(3)
        cause = "NOT_ENOUGH_REPLICAS"
        worker.wait_for(lambda: cause.encode() in worker.request("/readyz").body, "the cause")
        assert cause in worker.request("/v1/events", {"type": "turn", "agent": "a"}).json()["error"]
        wait_until(lambda: [a for a in alertmanager.active("NotWatching") if cause in str(a)])

        insist_on(2)
        worker.wait_for(lambda: worker.request("/readyz").status == 200, "readiness")
        wait_until(lambda: not alertmanager.active("NotWatching"))
        worker.child.kill()
