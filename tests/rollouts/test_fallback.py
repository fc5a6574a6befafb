import pytest

from tests.support.rollouts import PLAN, SPARE, Talker
from trimtab.wire.config.rollouts import RolloutPlan


def is_usual(knobs):
    return knobs["model"] == "usual"


def quality(usual, spare):
    return lambda knobs, _: usual if is_usual(knobs) else spare


@pytest.fixture
def agent():
    return Talker({"fallback": SPARE, "floor": 0.6}, quality=quality(0.8, 0.77)).talk(100)


def test_an_outage_moves_traffic_until_it_is_over_and_its_page_says_so():
    agent = Talker({"fallback": SPARE}, quality=None, cost=lambda *_: 1).talk(600)
    assert not agent.actions
    agent.failing = lambda knobs, _: 0.8 * is_usual(knobs)
    agent.until("serving", most=100).restart()
    assert sum(map(is_usual, agent.talk(600).turns[-600:])) == pytest.approx(12, abs=10)
    assert set(agent.states("ErrorRateHigh")) == {"firing"}
    page = agent.alerts("ErrorRateHigh")[-1]
    assert "Fallback spare takes 98%, as 0.0% of its" in page.summary
    assert page.evidence["fallback"] in page.summary
    agent.failing = lambda *_: 0
    agent.until(None, most=5000)
    assert agent.states("ErrorRateHigh")[-1] == "resolved"
    assert [step.split()[2] for step in agent.steps] == ["is", "takes", "leaves", "hands"]


def test_a_page_that_is_only_held_for_a_relapse_does_not_keep_traffic_on_the_spare():
    agent = Talker({"fallback": SPARE}, quality=None, cost=lambda *_: 1).talk(600)
    for _ in range(2):
        agent.failing = lambda knobs, _: 0.8 * is_usual(knobs)
        agent.until("serving", most=200)
        agent.failing = lambda *_: 0
        agent.until(None, most=5000)
    assert "eased" in agent.report().alerts[0].evidence


def test_a_silent_fall_moves_traffic_though_safety_has_made_the_agent_read_only():
    agent = Talker({"fallback": SPARE, "floor": 0.6, "read_only": {}}).talk(100)
    agent.quality = quality(0.3, 0.77)
    assert agent.until("serving", most=200).action.mode == "read_only"
    agent.quality = quality(0.8, 0.77)
    agent.until(None)
    assert agent.report().fallback.state == "standby"


def test_a_spare_that_is_no_better_gets_only_probes(agent):
    agent.quality = quality(0.3, 0.3)
    assert (agent.talk(700).state, agent.rollout.share) == ("trying", 0.1)
    assert "serving" not in {a.rollout.state for a in agent.actions}


def test_a_worse_spare_is_tried_ever_more_rarely_and_on_less_traffic(agent):
    agent.quality = quality(0.4, 0.1)
    assert sum(not is_usual(knobs) for knobs in agent.talk(1000).turns) < 50
    assert [step.split()[6] for step in agent.steps if "tried" in step] == ["50%", "10%", "10%"]
    rests = [step.split(",")[0] for step in agent.steps if "set aside" in step]
    assert [rest.split(" for ")[1] for rest in rests] == ["60 minutes", "2 hours", "4 hours"]


def test_a_spare_that_breaks_while_it_serves_gives_the_traffic_back(agent):
    agent.quality = quality(0.5, 0.8)
    agent.until("serving").talk(50)
    agent.failing = lambda knobs, _: not is_usual(knobs)
    agent.until(None, most=150)
    assert "set aside" in agent.steps[-1]


def test_a_fault_that_comes_and_goes_does_not_make_it_flap(agent):
    for _ in range(15):
        for usual in 0.2, 0.8:
            agent.quality = quality(usual, 0.77)
            agent.talk(90)
    assert sum("hands back" in step for step in agent.steps) <= 3


def test_it_suspends_a_rollout_which_then_carries_on(agent):
    agent.order("start", plan=RolloutPlan(**PLAN))
    agent.quality = quality(0.3, 0.77)
    agent.until("serving")
    assert agent.report().rollout.hold == "the fallback has the traffic"
    assert {knobs["prompt"] for knobs in agent.talk(100).turns[-100:]} == {"v1"}
    agent.quality = quality(0.8, 0.77)
    agent.until("promoted", most=5000)


def test_a_promotion_stands_beneath_it(agent):
    agent.order("start", plan=RolloutPlan(**PLAN))
    agent.order("promote")
    agent.quality = quality(0.3, 0.77)
    agent.until("serving").talk(50)
    assert {knobs["prompt"] for knobs in agent.turns[100:]} == {"v2"}


def test_an_operator_can_stop_it_for_this_page(agent):
    agent.quality = quality(0.3, 0.77)
    agent.until("serving")
    assert not agent.order("promote").applied
    assert agent.order("abort", by="ana").result == "fallback spare aborted by ana"
    assert agent.talk(200).rollout is None


def test_a_pause_holds_it_back_and_the_page_says_so(agent):
    agent.order("start", plan=RolloutPlan(**PLAN))
    agent.command("pause", by="ana")
    agent.quality = quality(0.3, 0.77)
    assert agent.talk(100).rollout.name == "next"
    assert "Fallback spare is held back: paused by ana" in agent.alerts("QualityLow")[-1].summary
    agent.command("resume")
    agent.until("serving", most=100)


@pytest.mark.parametrize(("source", "state"), [("model", "serving"), ("judge", None)])
def test_a_shared_cause_starts_it_unless_that_is_a_judge(agent, source, state):
    alerts = agent.partition.agents["a"].alerts
    evidence, labels = {"where": {source: "birch"}}, {"shared": "birch", "signal": "latency"}
    alerts.fire("SharedCause", "It is slow.", evidence, severity="ticket", **labels)
    agent.latency = lambda knobs: agent.random.uniform(1, 2) * (5 if is_usual(knobs) else 1)
    assert agent.talk(100).state == state
