"""Which reports are made and read, and how a round shares the event loop."""

import asyncio
from types import SimpleNamespace
from unittest.mock import AsyncMock, Mock

import msgspec
import pytest

from tests.support.engine import Bench
from trimtab.streams.kafka import reporting
from trimtab.streams.kafka.owner import ASK_FOR_ALL
from trimtab.streams.service.runtime import REPORTS_PER_SECOND, Listener, Reporter
from trimtab.streams.service.view import SWEEPS_UNHEARD, View
from trimtab.wire.reports import Counts, Report

AGENTS = [f"agent-{number}" for number in range(100)]


@pytest.fixture
def run_round(monkeypatch):
    """Gives the writes, and when each report was made, if other work fills every pause."""

    def run(reports, other_work):
        now, writes, made_at = 0.0, [], []

        async def sleep(seconds):
            nonlocal now
            now += max(seconds, other_work)

        def due():
            for report in range(reports):
                made_at.append(now)
                yield report

        async def publish(made):
            writes.append(made)

        monkeypatch.setattr(reporting, "time", SimpleNamespace(monotonic=lambda: now))
        monkeypatch.setattr(reporting, "asyncio", SimpleNamespace(sleep=sleep))
        asyncio.run(reporting.publish_paced(due(), publish))
        return writes, made_at

    return run


def test_reports_are_made_one_at_a_time_and_written_together(run_round):
    writes, made_at = run_round(25, other_work=0.0)
    assert len(set(made_at)) == 25
    assert writes == [list(range(10)), list(range(10, 20)), list(range(20, 25))]


def test_one_long_step_is_not_followed_by_a_burst(run_round):
    _, made_at = run_round(10, other_work=0.1)
    assert len(set(made_at)) == 10


def test_a_backlog_does_not_starve_a_round(run_round):
    writes, made_at = run_round(1000, other_work=0.5)
    assert sum(map(len, writes)) == 1000
    assert made_at[-1] <= 1000 / REPORTS_PER_SECOND + 2
    assert len(set(made_at)) >= 20


@pytest.mark.parametrize(("rate", "gap"), [(REPORTS_PER_SECOND, 3), (5, 20)])
def test_progress_is_reported_at_the_rate_given_and_a_command_promptly(rate, gap):
    bench, times = Bench(), {name: [] for name in AGENTS}
    reporter = Reporter(bench.partition)
    for second in range(2 * gap + 1):
        bench.now += 1
        bench.append(msgspec.json.encode([{"type": "turn", "agent": name} for name in AGENTS]))
        if second == 1:
            bench.command(op="pause", agent=AGENTS[0])
        for report in reporter.due(bench.now, rate):
            times[report.agent].append(second)
    assert times[AGENTS[1]] == [0, gap, 2 * gap]
    assert times[AGENTS[0]][:2] == [0, 3]


def test_other_workers_reports_are_decoded_at_a_ration_until_someone_reads():
    view, publisher = View(), AsyncMock(problem=Mock(return_value=None))
    listener = Listener(view.add, Mock(), Mock(), lambda _: False, view.heard, view.reports)
    worker = reporting.Reporting(dict, 2, publisher, listener)

    def receive(ts):
        for name in AGENTS:
            report = Report(agent=name, ts=ts, counts=Counts(), last_event=ts)
            worker.receive(SimpleNamespace(key=name.encode(), value=msgspec.json.encode(report)))
        worker.receive(SimpleNamespace(value=b'{"type":"decision", which is never decoded'))

    receive(1.0)
    asyncio.run(worker.round())
    decoded = list(view.reports)
    assert decoded == AGENTS[: reporting.DECODED_UNREAD]
    for _ in range(SWEEPS_UNHEARD + 1):
        receive(2.0)
        view.sweep()
    assert list(view.reports) == decoded

    for _ in range(2):
        asyncio.run(worker.refresh(None, owned_only=False))
    assert [report.ts for report in view.reports.values()] == [2.0] * len(AGENTS)
    asks = [ask for call in publisher.append.call_args_list for ask in call.args[0]]
    assert asks == [(0, None, ASK_FOR_ALL), (1, None, ASK_FOR_ALL)]
