"""A round of reports shares the event loop. The clock is the test's own."""

import asyncio
from itertools import repeat
from types import SimpleNamespace

import pytest

from trimtab.streams.kafka import reporting
from trimtab.streams.runtime import REPORTS_PER_SECOND


@pytest.fixture
def run_round(monkeypatch):
    """Gives the writes, and when each report was made, given the steps of other work."""

    def run(reports, other_work=()):
        now, writes, made_at, steps = 0.0, [], [], iter(other_work)

        async def sleep(seconds):
            nonlocal now
            now += max(seconds, next(steps, 0.0))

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
    writes, made_at = run_round(12)
    assert len(set(made_at)) == 12
    assert made_at[-1] < 12 / REPORTS_PER_SECOND
    assert writes == [[0, 1, 2, 3, 4], [5, 6, 7, 8, 9], [10, 11]]


def test_reports_wait_out_a_busy_spell_and_do_not_burst_after_it(run_round):
    _, made_at = run_round(10, other_work=[0.02] * 40)
    assert made_at[1] > 0.8
    assert len(set(made_at)) == 10


def test_a_backlog_does_not_starve_a_round(run_round):
    writes, made_at = run_round(1000, other_work=repeat(0.5))
    assert sum(map(len, writes)) == 1000
    assert made_at[-1] <= 1000 / REPORTS_PER_SECOND + 3
    assert len(set(made_at)) >= 20
