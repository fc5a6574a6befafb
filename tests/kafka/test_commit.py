"""Each step between taking a record and committing it, against a Kafka that answers when told."""

import asyncio
import functools
import json
from unittest.mock import Mock

import msgspec
import pytest
from aiokafka.errors import KafkaError

from trimtab.processors.engine.partition import Partition
from trimtab.streams.kafka.admin import Source
from trimtab.streams.kafka.cluster import KafkaRefused
from trimtab.streams.kafka.owner import SOURCE_KEY, Owner
from trimtab.streams.kafka.publisher import Publisher
from trimtab.wire.config.loader import Config
from trimtab.wire.records import TICK_RECORD
from trimtab.wire.topics import Topics, home_partition

SOURCE, TOPICS = Source("id", 2), Topics()
OURS, THEIRS = (next(a for a in "abcdefgh" if home_partition(a, 2) == n) for n in (0, 1))
BAD = json.dumps({"type": "score", "agent": OURS, "value": 7}).encode()  # makes an output
GOOD, STRAY = (json.dumps({"type": "turn", "agent": a}).encode() for a in (OURS, THEIRS))


class Rig:
    """A real owner and publisher. It stands in for their producer and their changelog."""

    def __init__(self):
        self.sent, self.acks, self.commits = [], [], []
        self.room, self.commit_allowed = asyncio.Event(), asyncio.Event()
        self.room.set()
        self.commit_allowed.set()
        publisher = Publisher(self, TOPICS, 2, Mock())
        self.owner = Owner(Partition(Config(), of=2), SOURCE, self, publisher, Mock(), Mock())

    async def send(self, topic, value, key, partition):
        await self.room.wait()
        self.sent.append(topic)
        self.acks.append(asyncio.get_running_loop().create_future())
        return self.acks[-1]

    async def write(self, changes, next_offset):
        self.commits.append((changes, next_offset))
        await self.commit_allowed.wait()

    async def take(self, record):
        await self.owner.take([(record, 100.0, self.owner.partition.state.offset + 1)])

    async def acknowledge(self):
        await turns()
        for ack in self.acks:
            if not ack.done():
                ack.set_result(None)
        await turns()


async def turns():
    """Lets every task run until it has to wait."""
    for _ in range(30):
        await asyncio.sleep(0)


async def begin(work):
    task = asyncio.create_task(work)
    await turns()
    return task


def scenario(test):
    def run(**arguments):
        asyncio.run(asyncio.wait_for(test(**arguments), 30))

    return functools.wraps(test)(run)


@pytest.fixture
def rig():
    return Rig()


@pytest.mark.parametrize(("record", "topic"), [(BAD, TOPICS.rejects), (STRAY, TOPICS.events)])
@scenario
async def test_outputs_and_forwards_are_sent_once_and_acknowledged_first(rig, record, topic):
    await rig.take(record)
    await rig.take(GOOD)
    await begin(rig.owner.checkpoint())
    assert (rig.sent.count(topic), rig.commits) == (1, [])
    await rig.acknowledge()
    assert len(rig.commits) == 1


@scenario
async def test_a_checkpoint_holds_the_state_its_source_and_the_next_offset(rig):
    await rig.take(GOOD)
    before = rig.owner.checkpointed
    await begin(rig.owner.checkpoint())
    await rig.take(GOOD)  # too late for this one
    await rig.acknowledge()
    ((changes, next_offset),) = rig.commits
    assert msgspec.json.decode(changes.pop(SOURCE_KEY), type=Source) == SOURCE
    restored = Partition(Config(), changes, of=2)
    assert (restored.agents[OURS].counts.turns, restored.state.offset, next_offset) == (1, 0, 1)
    assert rig.owner.checkpointed > before


@scenario
async def test_a_record_whose_outputs_still_wait_for_room_is_not_committed(rig):
    rig.room.clear()
    await begin(rig.take(BAD))
    await begin(rig.owner.checkpoint())
    assert not rig.commits
    rig.room.set()
    await rig.acknowledge()
    assert len(rig.commits) == 1


@scenario
async def test_an_output_that_kafka_refuses_is_never_passed(rig):
    await rig.take(BAD)
    rig.acks[0].set_exception(KafkaError())
    await rig.acknowledge()
    with pytest.raises(KafkaRefused):
        await rig.owner.checkpoint()
    assert not rig.commits


@scenario
async def test_checkpoints_do_not_overlap(rig):
    rig.commit_allowed.clear()
    await begin(rig.owner.checkpoint())
    await begin(rig.owner.checkpoint())
    assert len(rig.commits) == 1


@pytest.mark.parametrize("interrupted", ["take", "checkpoint"])
@scenario
async def test_nothing_is_committed_after_work_that_stopped_half_way(rig, interrupted):
    rig.room.clear()
    rig.commit_allowed.clear()
    (await begin(rig.take(BAD) if interrupted == "take" else rig.owner.checkpoint())).cancel()
    rig.commit_allowed.set()
    await turns()
    rig.commits.clear()
    with pytest.raises(KafkaError, match="did not finish"):
        await rig.owner.checkpoint()
    assert not rig.commits


@scenario
async def test_an_alert_is_committed_at_once_and_only_once(rig, monkeypatch):
    monkeypatch.setattr("trimtab.streams.kafka.owner._CHECKPOINT_GAP_SECONDS", 0)
    await begin(rig.owner.keep_checkpoints())
    await rig.take(TICK_RECORD)  # the first one fires Watchdog
    await rig.acknowledge()
    assert (rig.sent, len(rig.commits)) == ([TOPICS.alerts], 1)
    rig.owner.out_of_range()  # wakes it again
    await turns()
    assert len(rig.commits) == 1
