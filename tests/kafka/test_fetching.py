import asyncio
from collections import defaultdict

from tests.support.kafka import publish
from trimtab.streams.kafka import fetching
from trimtab.streams.kafka.admin import prepare_topics
from trimtab.streams.kafka.cluster import Cluster
from trimtab.wire.kafka import KafkaConnection
from trimtab.wire.topics import Topics


def test_each_record_comes_once_and_in_order_from_where_it_was_asked(kafka, kafka_env, monkeypatch):
    monkeypatch.setattr(fetching, "_RECORDS_AT_ONCE", 10)
    cluster = Cluster(KafkaConnection.parse(kafka), Topics(kafka_env))
    prepare_topics(cluster, 4)
    for number in range(4):
        publish(kafka, cluster.topics.events, range(50), partition=number)
    taken, sizes = defaultdict(list), []

    async def fetch():
        async def deliver(batches):
            sizes.append(sum(len(records or ()) for _, records in batches))
            for subscription, records in batches:
                taken[subscription.reader] += [int(r[0]) for r in records] if records else [None]
            if "first" in taken and "again" not in (s.reader for s in subscriptions.values()):
                fetcher.subscribe(0, 3, "again")

        fetcher = fetching.EventFetcher(cluster, deliver)
        subscriptions = fetcher.subscriptions
        for number, (offset, name) in enumerate(
            [(0, "first"), (0, "whole"), (33, "late"), (51, "past the end")]
        ):
            fetcher.subscribe(number, offset, name)
        running = asyncio.create_task(fetcher.run())
        while not running.done() and (len(taken) < 5 or len(taken["again"]) < 47):
            await asyncio.sleep(0.05)
        assert running.cancel()

    asyncio.run(fetch())

    assert taken["first"] in [list(range(size)) for size in range(1, 11)]
    assert taken["again"] == list(range(3, 50))
    assert taken["whole"] == list(range(50))
    assert taken["late"] == list(range(33, 50))
    assert taken["past the end"] == [None]
    assert max(sizes) == 10
