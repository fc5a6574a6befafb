import asyncio
import random

import pytest
from aiokafka.errors import KafkaError

from trimtab.streams.kafka.admin import prepare_topics
from trimtab.streams.kafka.changelog import Changelog
from trimtab.streams.kafka.cluster import Cluster
from trimtab.wire.kafka import KafkaConnection
from trimtab.wire.records import MAX_RECORD_BYTES
from trimtab.wire.topics import Topics


@pytest.fixture
def run(kafka, kafka_env):
    """Runs `scenario(take)`, where each `take()` is a new owner and what it finds."""
    cluster = Cluster(KafkaConnection.parse(kafka), Topics(kafka_env))
    prepare_topics(cluster, 1)
    owners = []

    async def take():
        owners.append(Changelog(cluster, 0))
        return owners[-1], await owners[-1].take()

    async def then_close(scenario):
        try:
            await scenario(take)
        finally:
            await asyncio.gather(*(owner.close() for owner in owners))

    return lambda scenario: asyncio.run(then_close(scenario))


def test_values_of_any_size_grow_shrink_and_vanish_across_owners(run):
    large = random.Random(1).randbytes(2 * MAX_RECORD_BYTES + 5)  # it does not compress

    async def scenario(take):
        owner, found = await take()
        assert found == {}
        first = {"a": large, "b": large, "1:a": b"x", "客服": b""}
        await owner.write(first, 1)
        owner, found = await take()
        assert found == first
        await owner.write({"a": b"small", "b": None, "1:a": large[:MAX_RECORD_BYTES]}, 2)
        _, found = await take()
        assert found == {"a": b"small", "1:a": large[:MAX_RECORD_BYTES], "客服": b""}

    run(scenario)


@pytest.mark.parametrize("keys", [1, 20_000], ids=["told at the end", "told half-way"])
def test_an_owner_that_was_replaced_cannot_write(run, keys):
    async def scenario(take):
        stale, _ = await take()
        await stale.write({"k": b"old"}, 1)
        current, _ = await take()
        await current.write({"k": b"new"}, 2)
        for _ in range(2):
            with pytest.raises(KafkaError):
                await stale.write(dict.fromkeys(["k", *map(str, range(1, keys))], b"stale"), 1)
        assert (await take())[1] == {"k": b"new"}

    run(scenario)


def test_a_checkpoint_that_stopped_short_of_its_commit_leaves_no_trace(run):
    async def scenario(take):
        owner, _ = await take()
        await owner.write({"a": b"1", "b": b"1"}, 1)
        commit = owner._producer.commit_transaction
        written, thawed = asyncio.Event(), asyncio.Event()

        async def freeze_before_commit():
            written.set()
            await thawed.wait()
            await commit()

        owner._producer.commit_transaction = freeze_before_commit
        writing = asyncio.create_task(owner.write({"a": b"2", "b": None}, 2))
        await written.wait()
        assert (await take())[1] == {"a": b"1", "b": b"1"}
        thawed.set()
        with pytest.raises(KafkaError):
            await writing
        assert (await take())[1] == {"a": b"1", "b": b"1"}

    run(scenario)
