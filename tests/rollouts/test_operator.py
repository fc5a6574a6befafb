"""Commands, the config and restarts, and what outranks a rollout."""

import msgspec
import pytest

from tests.support.rollouts import KNOBS, PLAN, SPARE, Talker, config, worse_by
from trimtab.wire.config.loader import ConfigError, load_config
from trimtab.wire.config.rollouts import RolloutPlan

NEXT = RolloutPlan(**PLAN)
CHEAP = RolloutPlan(name="cheap", knobs={"model": "small"})


def test_it_starts_with_no_config_and_each_step_says_who_took_it():
    agent = Talker().talk(3)
    assert "no rollout" in agent.order("promote").result
    assert agent.order("start", plan=NEXT, by="ana").applied
    assert "still ramping" in agent.order("start", plan=CHEAP).result
    assert "no values" in agent.order("abort", value="hard").result
    assert "named 'nxt'" in agent.order("abort", name="nxt").result
    agent.order("promote", by="ben", reason="read by eye")
    agent.order("abort", by="ana")
    assert agent.steps == [
        "rollout next started on 10% of conversations by ana",
        "rollout next promoted by ben (read by eye)",
        "rollout next rolled back by ana",
    ]
    assert not agent.alerts("RolloutFailed")


def test_a_knob_that_the_agent_does_not_have_is_refused():
    agent = Talker()
    agent.send("turn", knob_types={"model": "string"})
    assert "'prompt' is not declared" in agent.order("start", plan=NEXT).result


def test_a_promotion_stands_beneath_the_next_rollout_until_it_is_aborted():
    agent = Talker().talk(3)
    agent.order("start", plan=NEXT)
    agent.order("promote")
    agent.order("start", plan=CHEAP)
    seen = {(knobs["prompt"], knobs["model"]) for knobs in agent.talk(60).turns[3:]}
    assert seen == {("v2", "usual"), ("v2", "small")}
    assert agent.report().promoted == {"next": {"prompt": "v2"}}
    agent.order("abort", name="next")
    assert (agent.talk(1).turns[-1]["prompt"], agent.state) == ("v1", "ramping")


def test_restarts_change_nothing():
    steady, restarted = (Talker({"rollout": PLAN}, cost=lambda *_: 1, lag=300) for _ in "ab")
    for _ in range(12):
        steady.talk(50)
        restarted.talk(50).restart()
    assert steady.state == "promoted"
    assert msgspec.json.encode(restarted.outputs) == msgspec.json.encode(steady.outputs)


def test_only_a_change_of_config_acts():
    agent = Talker({"rollout": PLAN}).talk(5)
    agent.order("abort")
    agent.restart(config(rollout=PLAN | {"margin": 0.1}))
    assert agent.talk(2).state == "rolled_back"
    agent.restart(config(rollout=PLAN | {"knobs": {"prompt": "v3"}}))
    assert (agent.talk(2).state, agent.rollout.knobs) == ("ramping", {"prompt": "v3"})
    agent.restart(config())
    assert agent.talk(2).rollout is None
    assert agent.steps[-1] == "rollout next is withdrawn, as the config has none"


@pytest.mark.parametrize("hold", [{"op": "pause"}, {"op": "set", "mode": "read_only"}])
def test_a_pause_or_a_mode_holds_the_ramp_but_not_a_rollback(hold):
    agent = Talker({"rollout": PLAN}).talk(5)
    agent.command(**hold)
    assert agent.talk(400).rollout.share == 0.1
    assert agent.report().rollout.hold in agent.report().rollout.overall.reason
    agent.failing = lambda knobs, _: knobs["prompt"] == "v2"
    agent.until("rolled_back", most=100)


def test_nothing_is_learnt_while_an_operator_overrides_its_knob():
    agent = Talker({"rollout": PLAN}, quality=worse_by(0.3), lag=600).talk(3)
    agent.command("set", knobs={"prompt": "v1"})
    assert all(knobs == KNOBS for knobs in agent.talk(500).turns[3:])
    agent.command("resume")
    agent.until("promoted", "rolled_back")
    quality = agent.report().rollout.overall.measures["quality"]
    assert quality.difference == pytest.approx(-0.3, abs=0.05)


def test_a_drifting_judge_holds_the_ramp():
    agent = Talker(gap=10)
    for day in range(12):
        for item in range(60):
            value = 0.5 + item / 200 + agent.random.gauss(0, 0.02) - 0.3 * (day >= 10)
            agent.score(value, anchor=str(item), after=1440)
    assert agent.states("JudgeDrift") == ["firing"]
    agent.order("start", plan=NEXT)
    assert agent.talk(400).rollout.share == 0.1
    assert agent.report().rollout.hold == "judge default has drifted"


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"rollout": PLAN | {"name": "steered"}}, "reserved"),
        ({"rollout": PLAN | {"knobs": {}}}, "rollout.knobs"),
        ({"rollout": PLAN | {"margin": 3}}, "rollout.margin"),
        ({"rollout": SPARE, "fallback": SPARE}, "must not share a name"),
    ],
)
def test_a_bad_config_names_its_cause(settings, cause):
    with pytest.raises(ConfigError, match=cause):
        load_config(config(**settings))


def test_a_promotion_by_hand_covers_new_values_but_not_those_that_failed():
    agent = Talker({"rollout": PLAN | {"by": "task"}}, tasks=["easy", "hard"]).talk(10)
    agent.order("abort", value="hard")
    agent.order("promote")
    agent.tasks = ["new"]
    rollout = agent.talk(3).rollout
    assert (rollout.state, rollout.share, rollout.shares) == ("promoted", 1, {"easy": 1, "hard": 0})
