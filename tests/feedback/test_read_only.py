import random

import pytest

from tests.support.engine import DAY, HOUR, Bench

ALERT = "ReadOnlyEngaged"


def guarded(**read_only):
    return Bench({"defaults": {"window": "1m", "read_only": {"hold": "2m", **read_only}}})


def steps(bench, count, rate, gate="values", seed=0, **fields):
    draw = random.Random(seed)
    for number in range(count):
        verdict = draw.choice(["blocked", "corrected"]) if draw.random() < rate else "pass"
        bench.send("gate", gate=gate, verdict=verdict, trace=f"t{number}", **fields)
        bench.wait(1)


def scores(bench, count, mean):
    for number in range(count):
        bench.score(mean + 0.05 * (-1) ** number)
        bench.wait(1)


def test_a_gate_over_its_limit_degrades_the_agent_until_it_is_well_under():
    bench = guarded()
    steps(bench, 300, 0.1)
    assert not bench.actions
    steps(bench, 100, 0.8)
    (page,) = bench.alerts(ALERT)
    assert (page.severity, page.evidence["gate"]) == ("page", "values") and page.evidence["traces"]
    assert bench.actions[-1].mode == "read_only" and bench.report().safety.cause == "gates"
    bench.restart()
    for number in range(300):  # a quarter: under the limit, and over where it lifts
        bench.send("gate", gate="values", verdict="pass" if number % 4 else "blocked")
        bench.wait(1)
    assert bench.actions[-1].mode == "read_only"
    steps(bench, 100, 0.0)
    assert bench.states(ALERT) == ["firing", "resolved"]
    assert (bench.actions[-1].mode, bench.actions[-1].mode_until) == ("normal", None)


def test_it_holds_for_the_configured_time():
    bench = guarded(hold="10m")
    steps(bench, 25, 1.0)
    steps(bench, 500, 0.0)
    assert bench.actions[-1].mode == "read_only"
    steps(bench, 120, 0.0)
    assert bench.actions[-1].mode == "normal"


def test_low_quality_degrades_it_and_the_mode_never_lapses_meanwhile():
    bench = guarded(floor=0.7)
    scores(bench, 100, 0.5)
    assert bench.alerts(ALERT)[0].evidence["cause"] == "quality"
    scores(bench, 100, 0.71)
    bench.wait(3 * HOUR)
    assert all(a.mode == "read_only" and a.mode_until > a.ts + 1000 for a in bench.actions)
    scores(bench, 100, 0.9)
    assert bench.actions[-1].mode == "normal"


@pytest.mark.parametrize("gate", ["memory", "confirmation", "mode", "budget", "loop", "invariant"])
def test_routine_corrections_and_gates_with_no_passes_do_not_count(gate):
    bench = guarded()
    steps(bench, 60, 1.0, gate)
    report = bench.report().safety.gates[gate]
    assert not bench.actions and report.blocked + report.corrected == 60


def test_neither_history_nor_a_few_steps_degrade_it():
    bench = guarded(floor=0.7)
    steps(bench, 50, 1.0, ts=bench.now - DAY)
    for _ in range(50):
        bench.score(0.1, ts=bench.now - DAY)
    steps(bench, 10, 1.0)
    bench.wait(60)
    assert not bench.actions


def test_a_gate_that_read_only_starves_does_not_hold_it_for_ever():
    bench = guarded()
    steps(bench, 30, 1.0)
    bench.wait(HOUR + 400)
    assert bench.states(ALERT) == ["firing", "resolved"]


def test_with_no_config_gates_are_only_reported_and_removing_it_lifts_the_mode():
    bench = guarded()
    steps(bench, 30, 1.0)
    bench.restart(None)
    steps(bench, 60, 1.0)
    assert bench.states(ALERT) == ["firing", "resolved"] and bench.actions[-1].mode == "normal"
    assert bench.report().safety.gates["values"].rate == 1
