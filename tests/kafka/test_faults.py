from datetime import UTC, datetime

import pytest

from benchmarks.faults.run import run
from benchmarks.faults.verify import Verdict, check_pages
from tests.support.engine import Bench


@pytest.mark.timeout(900)
def test_one_fault_of_each_kind_loses_nothing_and_doubles_nothing(tmp_path):
    verdict = run(faults=0, seed=0, folder=tmp_path)
    assert verdict.problems == []
    assert (
        min(verdict.figures[name] for name in ("events", "spells paged", "rollouts", "fleet notes"))
        > 0
    )


@pytest.mark.parametrize(
    ("statuses", "cut_off", "passes"),
    [
        ("firing firing", {0}, True),
        ("firing firing", {1}, False),
        ("firing firing firing", {0}, False),
        ("firing resolved firing", {0, 1}, False),
    ],
)
def test_the_only_repeat_excused_is_of_a_page_that_a_stop_cut_off(statuses, cut_off, passes):
    bench, verdict = Bench({"defaults": {"floor": 0.6}}), Verdict()
    for _ in range(60):
        bench.score(0.1, after=1)
    (alert,) = bench.alerts("QualityLow")
    page = {"labels": alert.labels, "startsAt": str(datetime.fromtimestamp(alert.since, UTC))}
    check_pages(verdict, [page | {"status": each} for each in statuses.split()], cut_off, [alert])
    assert (not verdict.problems) == passes
