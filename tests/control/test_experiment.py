import re

import pytest

from tests.support.steering import START, Rig, steered
from trimtab.cli._candidates import show_candidates
from trimtab.core.arms import STEERED, arm_of
from trimtab.wire.outputs import Arm

ARMS = {"holdout": {"share": 0.3}, "full": {"share": 0.2, "effort": 1.0}}


def converse(rig, conversations, *, turns=2, mood=0.0):
    """The judge knows only the trace. `mood` is the sd of what a conversation's turns share."""
    for _ in range(conversations):
        talk, shared = f"c{rig.now}", rig.random.gauss(0, mood)
        arms = rig.action.arms if rig.action else {}
        arm = arm_of("a", talk, {name: each.share for name, each in arms.items()})
        for index in range(turns):
            effort = rig.effort if arm == STEERED else arms[arm].effort
            lift, trace = (START if effort is None else effort) - START, f"{talk}-{index}"
            rig.send("call", trace=trace, cost=1 + lift)
            rig.send("turn", trace=trace, conversation=talk, effort=effort, arm=arm)
            rig.score(rig.judged(rig.level + rig.gain * lift + shared), trace=trace, after=2)


def test_the_report_says_what_control_bought():
    rig = Rig(steered({"setpoint": 0.75, "arms": ARMS}), level=0.6)
    converse(rig, 10)
    assert rig.action.arms == {
        "holdout": Arm(share=0.3),
        "full": Arm(share=0.2, effort=1.0, knobs={"examples": 14}),
    }
    assert all(e.low is None for arm in rig.control.arms.values() for e in arm.effects.values())
    converse(rig, 400)
    holdout, full = (rig.control.arms[name] for name in ARMS)
    quality, cost = holdout.effects["quality"], holdout.effects["cost"]
    assert 0.12 < quality.low < 0.15 < quality.high < 0.18
    assert (cost.low, cost.high) == pytest.approx((0.375, 0.375), abs=0.05)
    assert full.effects["quality"].high < 0
    assert "full week" in holdout.warning


def test_long_conversations_do_not_fake_an_effect():
    rig = Rig(steered({"setpoint": 0.6, "arms": ARMS}), level=0.6, gain=0.0, noise=0.01)
    converse(rig, 130, turns=12, mood=0.1)
    quality = rig.control.arms["holdout"].effects["quality"]
    assert quality.low < 0 < quality.high
    assert quality.high - quality.low > 0.09  # counting turns as independent would give 0.04


def test_a_change_of_arms_starts_the_tallies_again_and_other_changes_do_not():
    rig = Rig(steered({"arms": ARMS}))
    converse(rig, 60)
    rig.restart(steered({"arms": ARMS, "max_step": 0.3}))
    rig.wait(30)
    assert rig.control.arms["holdout"].effects
    rig.restart(steered({"arms": {"holdout": {"share": 0.5}}}))
    rig.wait(30)
    assert not rig.control.arms["holdout"].effects
    assert rig.action.arms == {"holdout": Arm(share=0.5)}


def test_an_arm_that_is_surely_harmful_raises_one_ticket_and_is_shown(capsys):
    arms = {"bare": {"share": 0.3, "effort": 0.0}, "full": {"share": 0.3, "effort": 1.0}}
    rig = Rig(steered({"setpoint": 0.75, "arms": arms}), level=0.6)
    converse(rig, 300)
    [ticket] = rig.alerts("RolloutFailed")
    assert (ticket.severity, ticket.labels["arm"]) == ("ticket", "bare")
    assert len(ticket.evidence["traces"]) == 5
    show_candidates(rig.report())
    assert re.search(r"Arm bare: on 30%.*\n  quality .* of -0\.\d+ to -0", capsys.readouterr().out)
    rig.restart(steered({"setpoint": 0.75}))
    rig.wait(30)
    assert rig.states("RolloutFailed") == ["firing", "resolved"]
