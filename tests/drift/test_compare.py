import json

import numpy as np
import pytest
from click.testing import CliRunner
from scipy import stats

from trimtab.cli.compare import command

START = 1_750_000_000


@pytest.fixture
def compare(tmp_path):
    """Each list of events becomes a file; strings are passed as they are."""

    def run(*given):
        arguments = []
        for index, each in enumerate(given):
            if isinstance(each, list):
                path = tmp_path / f"run{index}.jsonl"
                path.write_text("".join(json.dumps({"agent": "a"} | e) + "\n" for e in each))
            arguments.append(each if isinstance(each, str) else str(path))
        result = CliRunner().invoke(command, arguments, catch_exceptions=False)
        if "--json" in given and result.stdout:
            result.rows = {row["metric"]: row for row in json.loads(result.stdout)["differences"]}
        return result

    return run


def scores(values, cases=True, **fields):
    return [
        {"type": "score", "value": float(value), "case": f"c{index}" if cases else None, **fields}
        for index, value in enumerate(values)
    ]


@pytest.fixture
def runs():
    """Cases that differ a lot, and a small fall in each."""
    rng = np.random.default_rng(0)
    before = rng.uniform(0.2, 0.9, 80)
    return before, before - 0.03 + rng.normal(0, 0.03, 80)


def test_pairing_finds_a_fall_that_the_spread_of_cases_hides(compare, runs):
    paired = compare(scores(runs[0]), scores(runs[1])[::-1], "--json")
    assert (paired.exit_code, paired.rows["quality"]["verdict"]) == (1, "worse")
    expected = stats.ttest_rel(runs[1], runs[0]).confidence_interval()
    assert paired.rows["quality"]["interval"] == pytest.approx(expected, abs=2e-4)

    loose = compare(*(scores(run, cases=False) for run in runs), "--json")
    assert (loose.exit_code, loose.rows["quality"]["verdict"]) == (0, "no clear change")
    expected = stats.ttest_ind(runs[1], runs[0], equal_var=False).confidence_interval()
    assert loose.rows["quality"]["interval"] == pytest.approx(expected)


def test_an_improvement_an_equal_run_and_a_fall_within_the_margin_pass(compare, runs):
    before, after = map(scores, runs)
    assert "better" in compare(after, before).stdout
    for given in (after, before), (before, before), (before, after, "--margin", "0.05"):
        assert compare(*given).exit_code == 0


def test_noise_in_many_metrics_seldom_fails_the_gate(compare):
    rng = np.random.default_rng(1)

    def run():
        return [e for metric in "abcdef" for e in scores(rng.random(25) < 0.8, metric=metric)]

    assert sum(compare(run(), run()).exit_code for _ in range(60)) <= 4


def test_a_few_flips_are_chance_and_more_are_not(compare):
    codes = [
        compare(scores([1] * 100), scores([0] * k + [1] * (100 - k))).exit_code for k in (4, 8)
    ]
    assert codes == [0, 1]


def test_versions_in_one_log_come_from_the_turns(compare, runs):
    log = []
    for day, (version, run) in enumerate(zip(("v9", "v10"), runs, strict=True)):
        for index, value in enumerate(run):
            trace, ts = f"{version}-{index}", START + day * 86_400 + index
            turn = {"type": "turn", "version": version, "case": f"c{index}"}
            log += [{"type": "score", "value": value, "trace": trace, "ts": ts}]
            log += [turn | {"trace": trace, "ts": ts}]
    log += scores([1] * 50, anchor="frozen", version="v10")
    result = compare(log)
    assert result.exit_code == 1
    assert result.stdout.split()[:2] == ["v9", "v10"]
    assert "80 pairs" in result.stdout
    assert compare(log, "--versions", "v10", "v9").exit_code == 0


def test_warnings(compare, runs):
    before = scores(runs[0], judge_version="j1") + scores(runs[0], metric="tone")
    result = compare(before, scores(runs[0][:70], judge_version="j2"))
    assert result.exit_code == 0
    for words in "version j1", "left out: 10", "has tone by default":
        assert words in result.stderr


def test_arms_are_compared_in_quality_cost_and_effort(compare):
    rng, log = np.random.default_rng(2), []
    for index in range(900):
        arm, effort = [("holdout", 0.2), ("steered", 0.7)][index // 3 % 2]
        base = {"turn": f"t{index}", "ts": START + 60 * index}
        own = {"id": f"t{index}", "conversation": f"c{index // 3}", "arm": arm, "effort": effort}
        log += [{"type": "call", "cost": effort / 100, **base}] * 2
        log += [{"type": "turn", "ts": base["ts"], **own}]
        log += [{"type": "score", "value": rng.uniform(0.3, 0.7) + effort / 5, **base}]
    result = compare(log, "--arms", "holdout", "steered", "--json")
    assert result.exit_code == 0
    assert "not a full week" in result.stderr
    low, high = result.rows["quality"]["interval"]
    assert 0 < low < 0.1 < high
    assert result.rows["quality"]["units"] == [150, 150]
    assert result.rows["cost"]["change"] == pytest.approx(0.01)
    assert result.rows["effort"]["verdict"] == "higher"


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        ([scores([1] * 3), scores([0] * 3)], "too few"),
        ([scores([1] * 9, judge="x"), scores([1] * 9, judge="y")], "no metric is scored by one"),
        ([scores([1] * 9)], "no score has a version"),
        ([(scores([0], version="v2") + scores([1], version="v1")) * 30], "start together"),
        ([scores([1] * 9, version="v1"), "--versions", "v1", "v2"], "no score has version v2"),
        ([scores([1], arm="unsteered"), "--arms", "unsteered", "b"], "not a random sample"),
        ([scores([4] * 9), scores([4] * 9)], "line 1: rejected: value: 4 is outside the scale"),
        (["absent.csv", "gone.csv"], "absent.csv"),
    ],
)
def test_what_cannot_be_compared_never_passes(compare, given, cause):
    result = compare(*given)
    assert result.exit_code == 2
    assert cause in result.stderr


def test_a_table_of_ratings(compare, tmp_path):
    for name, rating in ("old", 5), ("new", 3):
        rows = "".join(f"q{index},{rating - index % 2}\n" for index in range(20))
        (tmp_path / f"{name}.csv").write_text("case,value\n" + rows)
    result = compare(str(tmp_path / "old.csv"), str(tmp_path / "new.csv"), "--scale", "1,5")
    assert result.exit_code == 1
    assert "0.875" in result.stdout
