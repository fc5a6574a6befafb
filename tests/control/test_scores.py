"""Which scores steer, and how."""

import random
from collections import deque
from functools import partial
from statistics import mean

import pytest

from tests.support.engine import DAY, HOUR, Bench
from tests.support.steering import START, Rig, steered
from trimtab import Engine


def test_one_failure_moves_nothing_at_the_start_or_after_a_silence():
    rig = Rig()
    rig.score(0.0)
    assert not rig.actions
    rig.run(60)
    rig.wait(2 * HOUR)
    assert "have stopped" in rig.control.reason
    effort = rig.effort
    rig.score(0.0)
    rig.wait(60)
    assert (rig.effort, rig.control.status) == (effort, "holding")


def test_the_tail_of_a_burst_is_acted_on_soon_and_a_lone_failure_long_after_is_not():
    rig = Rig()
    for value in [0.85] * 10 + [0.6] * 20:
        rig.score(value, effort=START)
    rig.wait(10)
    assert (effort := rig.effort) > START
    rig = Rig()
    for _ in range(6):
        rig.score(0.85)
    rig.wait(HOUR)
    rig.score(0.0)
    assert rig.effort == START < effort


def test_undated_events_steer_too():
    engine, effort = Engine(steered()), START
    for _ in range(60):
        value = 0.7 + 0.4 * (effort - START)
        for output in engine.feed({"type": "score", "agent": "a", "value": value}):
            effort = getattr(output, "effort", effort)
    assert value == pytest.approx(0.85, abs=0.02)


def test_history_does_not_steer():
    rig = Rig()
    for n in range(200):
        rig.score(0.4, ts=rig.now - DAY + n)
    assert not rig.actions


def test_without_knobs_the_disturbance_is_estimated_and_nothing_else_happens():
    rig = Rig({"agents": {"a": {}}})
    rig.run(300)
    rig.level = 0.65
    rig.run(200)
    assert rig.report().disturbance == pytest.approx(0.2, abs=0.03)
    assert not rig.actions
    assert not rig.alerts("DisturbanceHigh")


def test_without_a_setpoint_the_usual_quality_is_held():
    rig = Rig(steered({"setpoint": None}), level=0.75)
    rig.run(220)
    rig.level = 0.6
    rig.run(60)
    assert rig.quality == pytest.approx(0.75, abs=0.03)


def test_two_judges_hold_the_loop_until_config_chooses():
    rig = Rig(level=0.65)
    run = partial(rig.run, 40, judge="fair", each=lambda _: rig.score(0.99, judge="soft"))
    run()
    assert not rig.actions
    assert "'soft' and 'fair' both score" in rig.control.reason
    rig.restart(steered(judges={"fair": {"steer": True}}))
    run()
    assert rig.quality == pytest.approx(0.85, abs=0.03)


def test_a_judge_that_replaces_a_silent_one_takes_over():
    rig = Rig(level=0.6)
    rig.run(30, judge="old")
    assert min(rig.run(120, judge="new")) > 0.6
    assert rig.quality == pytest.approx(0.85, abs=0.03)


def test_only_the_busiest_version_steers():
    rig = Rig()
    for _ in range(40):
        rig.run(3, version="main")
        rig.score(0.2, version="canary")
    assert max(action.effort for action in rig.actions) < 0.35


def test_scores_for_a_replaced_version_do_not_steer():
    rig = Rig()
    rig.send("turn", id="t", version="old")
    rig.run(370, version="new", each=lambda _: rig.send("turn", version="new"))
    effort = rig.effort
    for _ in range(50):
        rig.score(0.1, version="old", effort=effort, after=2)
    assert rig.effort == effort


def test_an_unjoined_score_steers_only_with_its_effort():
    rig = Rig(level=0.6)
    rig.send("turn", trace="known")
    rig.run(30, trace="unknown", effort=None)
    assert not rig.actions
    rig.run(30, trace="unknown")
    assert rig.effort > 0.6


def test_a_late_score_with_no_echo_is_credited_to_the_effort_of_its_time():
    rig, waiting, qualities = Rig(level=0.7), deque(), []
    for _ in range(250):
        waiting.append((rig.judged(rig.quality), rig.now + 1))
        qualities.append(rig.quality)
        rig.wait(10)
        if len(waiting) > 30:
            value, ts = waiting.popleft()
            rig.score(value, ts=ts)
    assert max(qualities) < 0.9
    assert mean(qualities[-100:]) == pytest.approx(0.85, abs=0.015)


def test_weighted_metrics_may_arrive_at_their_own_rates_and_be_lost():
    rig, qualities = Rig(steered(quality={"rules": 0.3, "helpful": 0.7})), []
    for turn in range(600):
        lift = rig.effort - START
        rules, helpful = 0.95, 0.66 + 0.5 * lift
        qualities.append(0.3 * rules + 0.7 * helpful)
        rig.score(float(rig.random.random() < rules), metric="rules", effort=rig.effort)
        rig.score(0.0, metric="unweighted")
        if turn == 20:
            assert "'helpful'" in rig.control.reason
        if turn > 20 and rig.random.random() < 0.2:
            rig.score(rig.judged(helpful), metric="helpful", effort=rig.effort)
        rig.wait(10)
    assert mean(qualities[200:]) == pytest.approx(0.85, abs=0.02)


@pytest.mark.parametrize(("law", "gain"), [("adaptive", 0.4), ("adaptive", 1.2), ("pid", 0.4)])
def test_a_thousand_scores_a_second_from_a_judge_30_s_late_do_not_oscillate(law, gain):
    bench, rng = Bench(steered({"law": law})), random.Random(1)
    effort, efforts = START, deque([START] * 30)
    qualities = []
    for second in range(150):
        level = 0.85 if second < 35 else 0.7
        efforts.append(effort)
        qualities.append(level + gain * (effort - START))
        ran, was = efforts.popleft(), 0.85 if second < 65 else 0.7
        batch = ",".join(
            f'{{"type":"score","agent":"a","effort":{ran},"ts":{bench.now - 30},'
            f'"value":{min(rng.gauss(was + gain * (ran - START), 0.05), 1):.3f}}}'
            for _ in range(100)
        )
        for _ in range(10):
            bench.now += 0.1
            bench.append(f"[{batch}]".encode())
        effort = bench.actions[-1].effort if bench.actions else START
    assert bench.report().counts.scores == 150_000
    assert qualities[-15:] == pytest.approx([0.85] * 15, abs=gain / 14)
    assert not bench.alerts("ControlOscillating")
