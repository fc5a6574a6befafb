"""From the broker to the reader of a partition: the fetch, its chunks, and the inbox."""

import asyncio
import contextlib
import json
from collections import defaultdict
from types import SimpleNamespace
from unittest.mock import Mock

import pytest
from aiokafka import errors
from aiokafka.record.default_records import DefaultRecordBatchBuilder
from kafka import KafkaProducer

from tests.support.engine import Bench
from tests.support.kafka import publish
from trimtab.core.clock import CLOCK
from trimtab.streams.kafka import inbox as inboxes
from trimtab.streams.kafka import line
from trimtab.streams.kafka.admin import Source, prepare_topics
from trimtab.streams.kafka.chunks import Chunk
from trimtab.streams.kafka.cluster import Cluster
from trimtab.streams.kafka.fetching import EventFetcher
from trimtab.streams.kafka.inbox import Haste, Inbox, Subscription
from trimtab.streams.kafka.owner import Owner
from trimtab.wire.kafka import KafkaConnection
from trimtab.wire.topics import Topics


class Reader(str):
    def haste(self, text):
        return Haste.SOON if b"now" in text else Haste.AT_ONCE if b"!" in text else Haste.NONE


@pytest.fixture
def cluster(kafka, kafka_env):
    cluster = Cluster(KafkaConnection.parse(kafka), Topics(kafka_env))
    prepare_topics(cluster, 4)
    return cluster


def fetch(cluster, starts, until):
    """What each reader gets, once `until` is true of that. None stands for "out of range"."""
    taken = defaultdict(list)

    def take():
        while due := inbox.pop():
            subscription, chunks = due
            numbers = [int(record) for chunk in chunks for record, _, _ in chunk.records()]
            taken[subscription.reader] += numbers if subscription.is_in_range else [None]

    async def run():
        fetcher = EventFetcher(cluster, inbox, Mock())
        for number, (name, offset) in enumerate(starts.items()):
            fetcher.subscribe(number, offset, Reader(name))
        running = asyncio.create_task(fetcher.run())
        while not running.done() and not until(taken):
            await asyncio.sleep(0.05)
        assert running.cancel()

    inbox = Inbox(take)
    asyncio.run(run())
    return taken


@pytest.mark.parametrize("layout", [line._V4, line._V10], ids=["version 4", "version 10"])
def test_each_record_comes_once_and_in_order_from_where_it_was_asked(
    kafka, cluster, layout, monkeypatch
):
    monkeypatch.setattr(line, "_V10", layout)
    monkeypatch.setattr(line, "PARTITION_BYTES", 300)  # so that answers end in half a batch
    for number in range(4):
        for first in range(0, 50, 10):
            publish(kafka, cluster.topics.events, range(first, first + 10), partition=number)
    starts = {"whole": 0, "late": 33, "past the end": 51, "last": 49}

    taken = fetch(cluster, starts, lambda got: len(got) == 4 and got["whole"][-1:] == [49])

    assert taken == {
        "whole": list(range(50)),
        "late": list(range(33, 50)),
        "past the end": [None],
        "last": [49],
    }


@pytest.mark.parametrize("partition_bytes", [100, 1 << 20])
def test_interleaved_transactions_give_only_what_was_committed(
    kafka, cluster, partition_bytes, monkeypatch
):
    monkeypatch.setattr(line, "PARTITION_BYTES", partition_bytes)
    topic, wanted = cluster.topics.events, []
    with contextlib.ExitStack() as stack:
        pair = [KafkaProducer(bootstrap_servers=kafka, transactional_id=topic + n) for n in "ab"]
        for producer in pair:
            stack.enter_context(contextlib.closing(producer)).init_transactions()
        for round, commits in enumerate([(0, 1), (1, 0), (0, 0), (1, 1)]):
            for producer in pair:
                producer.begin_transaction()
            for number in range(4 * round, 4 * round + 4):
                pair[number % 2].send(topic, b"%d" % number, partition=0).get(90)
                wanted += [number] * commits[number % 2]
            for producer, commit in zip(pair, commits, strict=True):
                producer.commit_transaction() if commit else producer.abort_transaction()

    assert fetch(cluster, {"a": 0}, lambda got: 15 in got["a"])["a"] == wanted


def chunk(*values, codec=0):
    builder = DefaultRecordBatchBuilder(2, codec, False, -1, -1, -1, 1 << 20)
    for offset, value in enumerate(values):
        builder.append(offset, 1000, None, value, [])
    return Chunk(bytes(builder.build()), [], 0)


def test_a_damaged_batch_is_an_error():
    with pytest.raises(errors.CorruptRecordException):
        list(Chunk(chunk(b"score").batches.replace(b"score", b"scare"), [], 0).records())


@pytest.mark.parametrize("codec", [0, 1], ids=["plain", "gzip"])
def test_an_awaited_record_takes_its_partition_ahead_and_the_rest_wait_for_a_round(
    codec, monkeypatch
):
    monkeypatch.setattr(inboxes, "ROUND_SECONDS", 0.05)
    slow, quick = (Subscription(None, Reader(name), 0) for name in ("slow", "quick"))

    def popped(inbox):
        found = iter(inbox.pop, None)
        return [(s.reader, r) for s, chunks in found for c in chunks for r, _, _ in c.records()]

    async def run():
        woken = asyncio.Event()
        inbox = Inbox(woken.set)
        inbox.put(slow, chunk(b"1"))
        inbox.put(quick, chunk(b"2"))
        assert popped(inbox) == []
        inbox.put(quick, chunk(b"now" * 50, codec=codec))
        assert woken.is_set()
        assert popped(inbox) == [("quick", b"2"), ("quick", b"now" * 50)]
        woken.clear()
        await woken.wait()
        assert popped(inbox) == [("slow", b"1")]
        inbox.put(slow, chunk(bytes(600_000)))
        assert inbox.is_full
        assert len(popped(inbox)) == 1
        assert not inbox.is_full

    asyncio.run(asyncio.wait_for(run(), 30))


def test_the_broker_gathers_for_as_long_as_the_most_urgent_recent_record_allows(monkeypatch):
    clock = SimpleNamespace(now=0.0)
    monkeypatch.setattr(inboxes, "time", SimpleNamespace(monotonic=lambda: clock.now))

    async def run():
        inbox, expected = Inbox(Mock()), []
        for clock.now, text in (0, b"1"), (1000, b"1"), (1001, b"!"), (1800, b"now"), (2000, b"1"):
            inbox.put(Subscription(None, Reader(), 0), chunk(text))
            expected.append(inbox.expected_haste().name)
        return expected

    assert asyncio.run(run()) == ["SOON", "NONE", "AT_ONCE", "AT_ONCE", "SOON"]


def test_commands_are_awaited_and_so_are_scores_on_which_a_controller_may_act(monkeypatch):
    control = {"setpoint": 0.8, "knobs": {"examples": {"from": 1, "to": 10}}}
    agents = {name: {"control": control} for name in ("quiet", "busy")}
    bench = Bench({"agents": agents | {"eager": {"control": control | {"min_interval": 0}}}})
    for number in range(2000):
        bench.score(0.79 + number % 2 / 50, agent="busy", after=0.2)
    for name in "quiet", "watched", "eager":
        bench.score(0.8, agent=name)
    monkeypatch.setattr(CLOCK, "now", lambda: bench.now + 6)
    owner = Owner(bench.partition, Source("id", 1), Mock(), Mock(), Mock(), Mock())

    def haste(kind, *names, **more):
        events = [{"type": kind, "agent": name, **more} for name in names]
        return owner.haste(json.dumps(events).encode())

    assert haste("score", "quiet") == haste("score", "new") == Haste.SOON
    assert haste("score", "busy", "watched") == haste("call", "quiet") == Haste.NONE
    assert haste("score", "quiet", "eager", "new") == Haste.AT_ONCE
    assert haste("signed", "busy", command="{}") == Haste.SOON
