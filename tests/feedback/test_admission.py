import time

import pytest
from pytest import approx

from tests.support.traffic import Traffic


def test_the_threshold_decides_and_each_step_is_reported_on_its_turn(wire):
    memory = wire.tab.memory(threshold=0.7)
    assert memory.admit("good", 0.7) and memory.admit("poor", 0.69).reason == "low_score"
    with wire.tab.turn() as turn:
        memory.cite("good")
    memory.evict("good")
    events = wire.events("memory")
    assert [event["op"] for event in events] == ["admit", "reject", "cite", "evict"]
    assert events[2]["trace"] == turn.trace


def test_a_stable_share_is_marked_for_review(wire):
    memory = wire.tab.memory(review=0.1)
    first, again = ([memory.admit(f"m{n}", 1).review for n in range(2000)] for _ in range(2))
    assert first == again and sum(first) / 2000 == approx(0.1, abs=0.025)


def test_a_drifting_judge_admits_nothing_even_once_the_action_has_expired(wire):
    wire.act(drifting_judges=["kind"], ts=time.time() - 1000)
    memory = wire.tab.memory()
    assert memory.admit("m", 1.0, judge="kind").reason == "drifting_judge"
    assert memory.admit("m", 1.0, judge="other")


def test_an_off_scale_score_is_refused(wire):
    with pytest.raises(ValueError, match="score must be from 0 to 1, not 4"):
        wire.tab.memory().admit("m", 4)


def test_an_unconfigured_agent_with_a_memory_hears_of_a_drifting_judge():
    bench = Traffic()
    bench.send("memory", op="admit", item="m")
    bench.scores(4, 0.7, anchors=0.0)
    bench.scores(2, 0.85, anchors=0.15)
    bench.wait(30)
    assert bench.actions[-1].drifting_judges == ["default"]
