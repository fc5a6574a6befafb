"""When an owner checkpoints and speaks up. The clock is the test's own."""

import asyncio
from itertools import pairwise
from types import SimpleNamespace
from unittest.mock import AsyncMock, Mock

import pytest

from trimtab.processors.engine.partition import Partition
from trimtab.streams.kafka import owner as module
from trimtab.streams.kafka.owner import (
    BUSY_BYTES,
    CHECKPOINT_SECONDS,
    IDLE_CHECKPOINT_SECONDS,
    Owner,
)
from trimtab.wire.config.loader import Config
from trimtab.wire.records import TICK_RECORD

WRITE_SECONDS = 0.2
EVENT = b'{"type":"score","agent":"a","value":1}'
BUSY_RECORDS = BUSY_BYTES // len(EVENT)


def make_owner(number=0, changelog=None, on_caught_up=None):
    partition = Partition(Config(), number=number, of=4)
    return Owner(partition, "source", changelog, AsyncMock(), Mock(), on_caught_up or Mock())


@pytest.fixture
def checkpoint_times(monkeypatch):
    def run(number, record, count=BUSY_RECORDS + 1):
        clock, times = SimpleNamespace(now=1.0), []

        async def sleep(seconds):
            clock.now += seconds

        class Timeout:
            def __init__(self, seconds):
                self.seconds = seconds

            async def __aenter__(self):
                await sleep(self.seconds + 1e-9)  # a timer is never quite on time
                first = owner.partition.state.offset + 1
                await owner.take([(record, clock.now, first + n) for n in range(count)])
                raise TimeoutError

            async def __aexit__(self, *_):
                pass

        async def write(*_):
            times.append(clock.now)
            await sleep(WRITE_SECONDS)
            if len(times) == 5:
                owner.out_of_range()

        fake_time = SimpleNamespace(time=lambda: clock.now, monotonic=lambda: clock.now)
        fake_asyncio = SimpleNamespace(**vars(asyncio) | {"sleep": sleep, "timeout": Timeout})
        monkeypatch.setattr(module, "time", fake_time)
        monkeypatch.setattr(module, "asyncio", fake_asyncio)
        owner = make_owner(number, SimpleNamespace(write=write))
        asyncio.run(owner.keep_checkpoints())
        return times

    return run


@pytest.mark.parametrize(
    ("record", "count", "gap"),
    [
        (EVENT, BUSY_RECORDS + 1, CHECKPOINT_SECONDS),
        (EVENT, BUSY_RECORDS, 2 * CHECKPOINT_SECONDS),
        (EVENT, 1, IDLE_CHECKPOINT_SECONDS),
        (TICK_RECORD, 15, IDLE_CHECKPOINT_SECONDS),
    ],
)
def test_checkpoints_come_as_often_as_documented(checkpoint_times, record, count, gap):
    gaps = [later - earlier for earlier, later in pairwise(checkpoint_times(1, record, count))]
    assert gaps == pytest.approx([gap] * 4)


def test_partitions_checkpoint_evenly_apart(checkpoint_times):
    phases = [checkpoint_times(number, EVENT)[-1] % CHECKPOINT_SECONDS for number in range(4)]
    assert phases == pytest.approx([0, 7.5, 15, 22.5], abs=1e-6)


def test_it_says_at_once_that_it_has_caught_up():
    told = Mock()
    owner = make_owner(on_caught_up=told)

    async def calls_after_each_record():
        await owner.start_offset(0, 2)
        calls = []
        for offset in range(3):
            await owner.take([(TICK_RECORD, 100.0 + offset, offset)])
            calls.append(told.call_count)
        return calls

    assert asyncio.run(calls_after_each_record()) == [0, 1, 1]
