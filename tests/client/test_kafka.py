"""The client against a real broker, with no worker: the tests play its part."""

import contextlib
import json
import sys
import threading

import msgspec
import pytest
from kafka import KafkaAdminClient, KafkaConsumer, KafkaProducer, TopicPartition
from kafka.admin import NewTopic

from tests.support.client import action
from tests.support.processes import free_port, wait_until
from trimtab.client import kafka as kafka_transport
from trimtab.client.addresses import choose_transport
from trimtab.client.client import connect
from trimtab.wire.records import MAX_RECORD_BYTES
from trimtab.wire.topics import Topics, home_partition

PARTITIONS = 3


class Cluster:
    def __init__(self, address, env):
        self.address, self.env, self.topics = address, env, Topics(env)

    def connect(self, **options):
        return connect(f"kafka://{self.address}", "support", env=self.env, **options)

    def create_topics(self):
        admin = KafkaAdminClient(bootstrap_servers=self.address)
        names = self.topics.events, self.topics.control
        admin.create_topics([NewTopic(name, PARTITIONS, 1) for name in names])
        admin.close()

    def publish(self, *values, key=b"support"):
        home = home_partition("support", PARTITIONS)
        with KafkaProducer(bootstrap_servers=self.address) as producer:
            for value in values:
                value = value if isinstance(value, bytes) else msgspec.json.encode(value)
                producer.send(self.topics.control, value, key=key, partition=home)

    def records(self):
        parts = [TopicPartition(self.topics.events, number) for number in range(PARTITIONS)]
        quickly = {"check_crcs": False, "fetch_max_wait_ms": 20}  # its CRC is pure Python
        with KafkaConsumer(
            bootstrap_servers=self.address, auto_offset_reset="earliest", **quickly
        ) as reader:
            reader.assign(parts)
            total, records = sum(reader.end_offsets(parts).values()), []
            while len(records) < total:
                records += [record for some in reader.poll(500).values() for record in some]
        return records

    def events(self):
        return [event for record in self.records() for event in json.loads(record.value)]


@pytest.fixture
def cluster(kafka, kafka_env):
    return Cluster(kafka, kafka_env)


def test_a_client_may_start_before_the_topics_exist(cluster):
    with cluster.connect(knobs={"examples": 3}) as tab:
        tab.score(0.5)
        assert tab.ready(60)
        assert not tab.flush(0.2)
        cluster.create_topics()
        cluster.publish(action(knobs={"examples": 8}))
        wait_until(lambda: tab.turn().knobs == {"examples": 8})
        assert tab.flush(60)
    assert [event["value"] for event in cluster.events()] == [0.5]


def test_records_are_ordered_arrays_of_one_agent_in_its_home_partition(cluster):
    cluster.create_topics()
    with cluster.connect(block=True, queue_size=1_000) as tab:
        for n in range(1_500):
            tab.emit({"type": "turn", "agent": f"a{n % 5}", "index": n + 1, "pad": "x" * 900})
    assert tab.stats == (1_500, 0, 0, 0)
    indexes = {}
    for record in cluster.records():
        events, agent = json.loads(record.value), record.key.decode()
        assert {event["agent"] for event in events} == {agent}
        assert record.partition == home_partition(agent, PARTITIONS)
        assert len(record.value) <= MAX_RECORD_BYTES
        indexes.setdefault(agent, []).extend(event["index"] for event in events)
    assert indexes == {f"a{n}": list(range(n + 1, 1_501, 5)) for n in range(5)}


def test_a_new_client_takes_the_highest_seq_of_its_own_agent(cluster):
    cluster.create_topics()
    cluster.publish(action(1, mode="halted"), action(3), b"junk", action(2, mode="halted"))
    cluster.publish(action(9, agent="other", mode="halted"), key=b"other")
    with cluster.connect() as tab:
        assert tab.ready(60)
        assert (tab.action.seq, tab.mode) == (3, "normal")


SCRIPT = """
import multiprocessing, os, sys
from concurrent.futures import ThreadPoolExecutor
from trimtab.client.client import connect

tab = connect(sys.argv[1], "support", env=sys.argv[2], block=True)
def work(case):
    tab.score(1.0, case=case)

work("parent")
if os.fork() == 0:  # with that event still queued
    work("forked")
    sys.exit()
os.wait()
assert tab.flush()
child = multiprocessing.get_context("fork").Process(target=work, args=["multiprocessing"])
child.start()
child.join()
pool = ThreadPoolExecutor(8)
for n in range(1000):
    pool.submit(work, str(n))
"""


def test_events_from_forks_and_a_thread_pool_all_arrive_once_on_a_plain_exit(cluster, spawn):
    cluster.create_topics()
    agent = spawn([sys.executable, "-c", SCRIPT, f"kafka://{cluster.address}", cluster.env])
    assert (agent.wait(), "Traceback" in agent.output()) == (0, False)
    events = cluster.events()
    expected = ["parent", "forked", "multiprocessing", *map(str, range(1000))]
    assert sorted(event["case"] for event in events) == sorted(expected)
    assert len({event["id"] for event in events}) == len(expected)


def test_retrying_an_unreachable_broker_leaks_no_threads_and_logs_no_password(monkeypatch, caplog):
    monkeypatch.setattr("trimtab.client.kafka.CONNECT_MS", 50)
    before = threading.active_count()
    tab = connect(f"kafka://app:hunter2@127.0.0.1:{free_port()}", "support")
    tab.score(1.0)
    wait_until(lambda: "cannot send events" in caplog.text and "cannot follow" in caplog.text)
    assert not tab.close(0.1)
    wait_until(lambda: threading.active_count() <= before)
    assert "hunter2" not in caplog.text
    assert tab.stats.dropped == 1


def test_other_agents_actions_do_not_wake_the_follower(cluster, monkeypatch):
    """Each waking with no news costs a pause, during which the agent's own action would wait."""
    monkeypatch.setattr(kafka_transport, "POLL_MS", 600_000)
    cluster.create_topics()
    transport = choose_transport(f"kafka://{cluster.address}", cluster.env, None)()
    with contextlib.closing(transport.follow("support")) as actions:
        assert next(actions) is None
        cluster.publish(action(seq=1), key=b"another")
        later = threading.Timer(0.3, cluster.publish, [action(seq=2)])
        later.start()
        assert next(actions).seq == 2
        later.join()
