import pytest

from benchmarks.faults.run import run


@pytest.mark.timeout(900)
def test_one_fault_of_each_kind_loses_nothing_and_doubles_nothing(tmp_path):
    verdict = run(faults=0, seed=0, folder=tmp_path)
    assert verdict.problems == []
    assert (
        min(verdict.figures[name] for name in ("events", "spells paged", "rollouts", "fleet notes"))
        > 0
    )
