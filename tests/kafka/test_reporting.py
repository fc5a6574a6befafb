"""A round of reports shares the event loop. The clock is the test's own."""

import asyncio
from types import SimpleNamespace

import pytest

from trimtab.streams.kafka import reporting
from trimtab.streams.service.runtime import REPORTS_PER_SECOND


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
