import asyncio
import contextlib
import time
from collections import Counter

import pytest

from trimtab.core.units import DAY
from trimtab.streams.embedded import runtime as embedded
from trimtab.streams.embedded import store as embedded_store
from trimtab.streams.embedded.past import Thinner, revive
from trimtab.streams.embedded.runtime import EmbeddedRuntime
from trimtab.streams.embedded.store import Past, Reader, Writer
from trimtab.streams.service.runtime import Listener, Unavailable
from trimtab.wire.config.loader import Config
from trimtab.wire.reports import Counts, Report

TURN = [("a", b'{"type":"turn","agent":"a"}')]


@contextlib.asynccontextmanager
async def running(folder, published=lambda item: None):
    runtime = EmbeddedRuntime(folder, Config())
    task = asyncio.create_task(runtime.run(Listener(published, lambda _: None, lambda: None)))
    try:
        yield runtime
    finally:
        task.cancel()
        with contextlib.suppress(asyncio.CancelledError):
            await task


def test_waiting_senders_share_a_commit(tmp_path):
    async def scenario():
        async with running(tmp_path) as runtime:
            await asyncio.gather(*(runtime.append(TURN) for _ in range(50)))
            return [each.arrival async for each in runtime.read_log() if "turn" in each.text]

    arrivals = asyncio.run(scenario())
    assert (len(arrivals), len(set(arrivals))) == (50, 1)


def test_senders_are_turned_away_when_too_much_is_waiting(tmp_path, monkeypatch):
    monkeypatch.setattr(embedded, "MAX_WAITING_BYTES", 10)

    async def scenario():
        async with running(tmp_path) as runtime:
            both = runtime.append(TURN), runtime.append(TURN)
            return await asyncio.gather(*both, return_exceptions=True)

    first, second = asyncio.run(scenario())
    assert first is None
    assert isinstance(second, Unavailable)


def test_a_failed_checkpoint_is_carried_into_the_next(tmp_path, monkeypatch):
    monkeypatch.setattr(embedded, "CHECKPOINT_EVERY", 0)
    store, failed = Writer.checkpoint, []

    def fail_once(writer, writes, *rest):
        if "agent/a" in writes and not failed:
            failed.append(True)
            raise embedded.sqlite3.OperationalError("database or disk is full")
        store(writer, writes, *rest)

    monkeypatch.setattr(Writer, "checkpoint", fail_once)

    async def scenario():
        async with running(tmp_path) as runtime:
            await runtime.append(TURN)
            while not failed:
                await asyncio.sleep(0.01)
        async with running(tmp_path) as runtime:
            await runtime.append([])
            return runtime.partitions[0].agents["a"].counts.turns

    assert asyncio.run(scenario()) == 1


def test_events_are_acknowledged_in_the_middle_of_a_round_of_reports(tmp_path, monkeypatch):
    monkeypatch.setattr(embedded, "TURN", 0)
    fleet = [(None, b'{"type":"turn","agent":"%d"}' % n) for n in range(200)]
    reported = []

    def published(item):
        if isinstance(item, Report):
            reported.append(item.agent)
            time.sleep(0.02)  # a costly report; the round outlasts any sync of the disk

    async def scenario():
        async with running(tmp_path) as runtime:
            await runtime.append(fleet)
            while len(runtime.partitions[0].agents) < len(fleet):
                await asyncio.sleep(0)
        monkeypatch.setattr(embedded.Reader, "past", lambda _: [])
        async with running(tmp_path, published) as runtime:
            while not reported:
                await asyncio.sleep(0)
            await runtime.append(TURN)  # a new agent, too

    asyncio.run(scenario())
    assert len(reported) < len(fleet)


def test_past_reports_are_published_again_after_a_restart(tmp_path):
    before, after = [], []

    async def scenario():
        async with running(tmp_path, before.append) as runtime:
            await runtime.append(TURN)
            while not any(isinstance(item, Report) for item in before):
                await asyncio.sleep(0.01)
        async with running(tmp_path, after.append) as runtime:
            await runtime.append([])

    asyncio.run(scenario())
    assert after[: len(before)] == before


@pytest.mark.parametrize(("checkpointed", "kept"), [(9, [7, 8, 9]), (3, [3, 4, 5, 6, 7, 8, 9])])
def test_old_records_go_once_a_checkpoint_covers_them(tmp_path, checkpointed, kept):
    with contextlib.closing(Writer(tmp_path, None)) as writer:
        writer.append([(n, 100.0 * n, b"{}") for n in range(10)])
        writer.prune(now=1000, retention=300, checkpointed=checkpointed)
    with contextlib.closing(Reader(tmp_path)) as reader:
        assert [row[0] for page in reader.pages() for row in page] == kept


def test_past_outputs_are_capped_by_kind(tmp_path, monkeypatch):
    monkeypatch.setattr(embedded_store, "PAST_ROWS", 3)
    rows = [Past("Report", n, b"%d" % n) for n in range(10, 20)]
    with contextlib.closing(Writer(tmp_path, None)) as writer:
        writer.checkpoint({}, [Past("Alert", 1, b"expired"), Past("Alert", 9, b"alert"), *rows])
        writer.prune(now=5, retention=1, checkpointed=0)
    with contextlib.closing(Reader(tmp_path)) as reader:
        assert list(reader.past()) == [b"alert", b"17", b"18", b"19"]


def test_reports_thin_out_with_age():
    thinner, now = Thinner(), time.time()
    moments = [now - age for age in range(8 * DAY, 0, -60)]
    stored = [thinner.keep(Report(agent="a", ts=ts, counts=Counts())) for ts in moments]
    days = Counter((now - revive(p.body).ts) // DAY for p in stored if p.expires > now)
    assert 240 <= days.pop(0) <= 260  # each minute for two hours, then each ten
    assert set(days) == {1, 2, 3, 4, 5, 6}
    assert all(23 <= count <= 25 for count in days.values())
