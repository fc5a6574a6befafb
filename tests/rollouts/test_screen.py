"""Who hears a candidate's turns."""

import pytest

from tests.support.engine import HOUR
from tests.support.rollouts import PLAN, Talker, worse_by
from trimtab.processors.engine.lineup import EVERY_KIND
from trimtab.wire.config.rollouts import RolloutPlan
from trimtab.wire.outputs import Alert


@pytest.fixture
def agent():
    control = {"setpoint": 0.8, "knobs": {"examples": {"from": 1, "to": 10}}}
    return Talker({"rollout": PLAN, "floor": 0.6, "control": control}, gap=5).talk(40)


def stored(agent, hearing):
    """The state of the processors that do or do not hear candidates, but for the arbiter's."""
    processors = agent.partition.agents["a"].processors
    return {p.key: repr(p.state) for p in processors if p.hears_candidates == hearing}


def bad_turn(agent, name, arm):
    agent.send("call", trace=name, error="fatal", cost=9, latency=9)
    agent.send("tool", trace=name, tool="search", status="error")
    agent.send("turn", id=name, trace=name, arm=arm, error="fatal", latency=9)
    agent.score(0.0, turn=name)


def test_nothing_of_a_candidates_turn_reaches_a_processor_that_has_not_asked(agent):
    agent.wait(4)
    before = stored(agent, hearing=False)
    for number in range(50):
        bad_turn(agent, f"bad{number}", "next")
    assert stored(agent, hearing=False) == before
    counts = agent.report().counts
    assert (counts.turns, counts.call_errors, counts.tool_errors) == (90, 50, 50)


def test_the_processors_that_ask_are_those_that_count_restrain_or_compare():
    asking = {kind.key for kind in EVERY_KIND if kind.hears_candidates}
    assert {"admission", "tasks", "safety", "traffic", "silence", "rollouts"} <= asking
    assert not asking & {"windows", "drift", "errors", "control"}


def test_a_usual_turns_calls_are_heard_as_it_ends_even_after_a_restart(agent):
    for number in range(40):
        agent.send("call", trace=f"bad{number}", error="rate_limit", model="birch", after=3)
    agent.restart()
    assert not agent.alerts("ErrorRateHigh")
    for number in range(40):
        agent.send("turn", trace=f"bad{number}", arm="steered")
    assert "mostly with rate_limit in birch" in agent.alerts("ErrorRateHigh")[0].summary


def test_late_scores_of_a_candidate_that_was_rolled_back_page_nobody():
    agent = Talker({"rollout": PLAN, "floor": 0.78}, quality=worse_by(0.8), lag=HOUR / 2, gap=2)
    agent.until("rolled_back").talk(1000)
    assert {o.name for o in agent.outputs if isinstance(o, Alert)} == {"Watchdog", "RolloutFailed"}
    assert agent.report().quality == pytest.approx(0.8, abs=0.02)


def test_once_promoted_it_is_watched_like_any_setting():
    agent = Talker({"rollout": PLAN, "floor": 0.6}, gap=60).talk(5)
    agent.order("promote")
    agent.talk(1500)
    agent.quality = worse_by(0.4)
    agent.talk(150)
    assert agent.states("QualityLow") == ["firing"]
    assert "Rollout next was promoted by" in agent.alerts("ScoreDrift")[0].summary


def test_a_loss_that_the_rollout_had_shown_is_a_ticket_and_a_further_one_is_a_page():
    agent = Talker(quality=worse_by(0.1), gap=900).talk(800)
    agent.order("start", plan=RolloutPlan(**PLAN, margin=0.2))
    agent.until("promoted").talk(100)
    assert {alert.severity for alert in agent.alerts("ScoreDrift")} == {"ticket"}
    agent.quality = worse_by(0.4)
    assert agent.talk(100).alerts("ScoreDrift")[-1].severity == "page"


def test_only_the_promoted_values_are_watched():
    agent = Talker({"rollout": PLAN | {"by": "task"}}, tasks=["easy", "hard"]).talk(10)
    agent.order("promote", value="easy")
    for task, heard in ("hard", False), ("easy", True):
        before = stored(agent, hearing=False)
        agent.score(0.1, arm="next", attributes={"task": task})
        assert (stored(agent, hearing=False) != before) == heard


def test_a_call_that_comes_after_its_turn_is_billed_to_its_own_side():
    agent = Talker({"rollout": PLAN | {"cost_ratio": 1.5}}).talk(2)
    for number in range(300):
        arm = "next" if number % 3 == 0 else "steered"
        agent.send("turn", id=f"late{number}", arm=arm, after=5)
        agent.send("call", turn=f"late{number}", cost=9 if arm == "next" else 1)
    assert agent.alerts("RolloutFailed")[0].evidence["measure"] == "cost"
    assert agent.report().cost.mean == pytest.approx(1, abs=0.05)
