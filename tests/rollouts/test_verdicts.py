"""What a rollout decides, and on what evidence."""

import pytest

from tests.support.engine import DAY, HOUR, START
from tests.support.rollouts import PLAN, Talker, worse_by

ENDED = ("promoted", "rolled_back")


def is_new(knobs):
    return knobs["prompt"] == "v2"


def test_a_candidate_that_is_as_good_ramps_and_is_promoted():
    agent = Talker({"rollout": PLAN}).talk(80)
    waiting = agent.report().rollout.overall
    assert (waiting.share, waiting.state) == (0.1, "ramping")
    assert waiting.reason.startswith("waiting for 20 scored conversations on each side; it has ")
    assert 0 < waiting.eta < 3 * HOUR
    agent.until(*ENDED)
    assert list(dict.fromkeys(a.rollout.share for a in agent.actions)) == [0.1, 0.25, 0.5, 1]
    assert "promoted as it is surely within its limits: its quality was 0." in agent.steps[-1]
    quality = agent.report().rollout.overall.measures["quality"]
    assert quality.limit == -0.03 < quality.low < 0 < quality.high


def test_a_worse_one_is_rolled_back_with_a_ticket_that_shows_its_traces():
    agent = Talker({"rollout": PLAN}, quality=worse_by(0.3)).until(*ENDED)
    assert (agent.state, agent.rollout.share) == ("rolled_back", 0)
    assert sum(map(is_new, agent.turns)) < 15
    [ticket] = agent.alerts("RolloutFailed")
    assert (ticket.severity, ticket.labels["rollout"]) == ("ticket", "next")
    assert ticket.evidence["measures"]["quality"]["high"] < -0.2
    assert [is_new(agent.turns[int(trace[1:])]) for trace in ticket.evidence["traces"]] == [
        True
    ] * 5
    assert agent.command("accept", alert="RolloutFailed")[-1].applied
    assert agent.states("RolloutFailed") == ["firing", "resolved"]


def test_a_sure_loss_that_is_within_the_margin_is_promoted():
    plan = PLAN | {"margin": 0.15}
    assert Talker({"rollout": plan}, quality=worse_by(0.06)).until(*ENDED).state == "promoted"


def test_failures_roll_it_back_within_a_few_turns_and_need_no_judge():
    agent = Talker({"rollout": PLAN}, quality=None, failing=lambda knobs, _: is_new(knobs))
    assert agent.until(*ENDED).state == "rolled_back"
    assert sum(map(is_new, agent.turns)) <= 4
    assert agent.alerts("RolloutFailed")[0].evidence["measure"] == "failed_turns"


def test_with_no_judge_it_is_promoted_only_once_a_late_one_would_have_come():
    agent = Talker({"rollout": PLAN}, quality=None, gap=60).talk(800)
    assert "a judge that may only be late" in agent.report().rollout.overall.reason
    assert agent.until(*ENDED).state == "promoted"
    assert agent.now - START == pytest.approx(DAY, rel=0.05)


def test_two_settings_that_both_fail_are_not_taken_to_be_as_good():
    agent = Talker({"rollout": PLAN}, quality=None, failing=lambda *_: 1, gap=120).talk(900)
    assert agent.state == "ramping"
    assert "ErrorRateHigh" in agent.report().rollout.overall.reason


@pytest.mark.parametrize(("dearer", "ending"), [(1.1, "promoted"), (1.5, "rolled_back")])
def test_a_limit_on_cost(dearer, ending):
    agent = Talker({"rollout": PLAN | {"cost_ratio": 1.25}})
    agent.cost = lambda knobs, _: agent.random.uniform(1, 2) * (dearer if is_new(knobs) else 1)
    assert agent.until(*ENDED).state == ending
    assert "its cost was" in agent.steps[-1]


def test_a_limit_on_latency():
    agent = Talker({"rollout": PLAN | {"latency_ratio": 1.5}})
    agent.latency = lambda knobs: agent.random.expovariate(0.25 if is_new(knobs) else 1)
    assert agent.until(*ENDED).state == "rolled_back"
    assert agent.steps[-1].endswith("over 1.5 times as much")


def test_a_constant_cost_is_within_a_ratio_of_one():
    agent = Talker({"rollout": PLAN | {"cost_ratio": 1}}, cost=lambda *_: 0.07)
    assert agent.until(*ENDED).state == "promoted"


def test_a_limit_that_cannot_be_checked_never_promotes_and_says_why():
    agent = Talker({"rollout": PLAN | {"latency_ratio": 1.2}}).talk(400)
    assert agent.report().rollout.overall.reason == "waiting for turns that give their latency"


def test_a_few_long_conversations_are_little_evidence():
    agent = Talker({"rollout": PLAN}, length=40, mood=0.15, gap=5).talk(60)
    assert (agent.state, agent.rollout.share) == ("ramping", 0.1)


def test_a_rising_tide_and_a_late_judge_do_not_flatter_the_candidate():
    agent = Talker({"rollout": PLAN | {"margin": 0.2}}, lag=HOUR, noise=0.02)
    agent.quality = lambda knobs, _: 0.2 + 1.2 * agent.rollout.share - 0.05 * is_new(knobs)
    agent.wait(4)
    agent.send("turn")
    agent.wait(4)
    quality = agent.until(*ENDED).report().rollout.overall.measures["quality"]
    assert quality.difference == pytest.approx(-0.05, abs=0.015)


@pytest.mark.parametrize(("bonus", "loss", "ending"), [(-0.3, 0.1, 1), (0.15, 0.0, 0)])
def test_clients_that_ignore_the_rollout_do_not_bias_it(bonus, loss, ending):
    """Against all the other turns, the first would look better and the second worse."""
    plan = PLAN | {"margin": 0.05}
    agent = Talker({"rollout": plan}, quality=worse_by(loss), old_clients=0.4, old_bonus=bonus)
    assert agent.until(*ENDED, most=6000).state == ENDED[ending]


def test_with_only_such_clients_it_says_what_is_missing():
    agent = Talker({"rollout": PLAN}, old_clients=1).talk(300)
    assert "a client that follows rollouts" in agent.report().rollout.overall.reason


def test_each_value_is_decided_apart_and_the_saving_is_reported():
    agent = Talker({"rollout": PLAN | {"by": "task"}}, tasks=["easy", "hard"])
    agent.quality = lambda knobs, task: 0.8 - 0.4 * (is_new(knobs) and task == "hard")
    agent.cost = lambda knobs, _: 1 if is_new(knobs) else 3
    agent.talk(5).send("turn", arm="unsteered")  # an older client's, with no attributes
    agent.until(*ENDED).talk(100)
    rollout, report = agent.rollout, agent.report().rollout
    assert (rollout.state, rollout.shares, rollout.share) == ("promoted", {"easy": 1, "hard": 0}, 0)
    assert report.saved == pytest.approx(2 * sum(map(is_new, agent.turns)), abs=4)
    assert agent.alerts("RolloutFailed")[0].evidence["where"] == {"task": "hard"}
    agent.tasks = ["new"]
    assert agent.talk(3).rollout.shares == {"easy": 1, "hard": 0, "new": 0.1}


def test_a_flood_of_values_is_bounded_and_counted():
    agent = Talker({"rollout": PLAN | {"by": "task"}}, tasks=list(map(str, range(500)))).talk(150)
    assert len(agent.rollout.shares) == 32
    assert agent.report().counts.overflow > 0
