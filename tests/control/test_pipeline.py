import math
from statistics import mean, pstdev

import pytest

from tests.support.steering import KNOBS, START, Rig

STAGES = ("extract", "reason", "write")


def pipeline(**whole):
    members = {name: {"control": {"setpoint": 0.8, "knobs": KNOBS}} for name in STAGES}
    agent = {"pipeline": STAGES, "members": members, "control": {"setpoint": 0.8, **whole}}
    return {"agents": {"a": agent}}


def efforts(rig):
    members = rig.action.members if rig.action else {}
    return {name: members[name].effort if name in members else START for name in STAGES}


def run(rig, turns, handoff, levels=None):
    """The whole is its stages' mean, plus `handoff(turn, efforts)`, which no stage's judge sees."""
    overall = []
    for turn in range(turns):
        ran = efforts(rig)
        stages = {n: (levels or {}).get(n, 0.75) + 0.4 * (ran[n] - START) for n in STAGES}
        overall.append(mean(stages.values()) + handoff(turn, ran))
        for name, quality in stages.items():
            rig.score(rig.judged(quality), member=name, effort=ran[name])
        rig.score(rig.judged(overall[-1]), after=1)
        rig.wait(9)
    return overall


def test_a_pipeline_is_steadier_with_the_coordinator():
    def wander(turn, _):
        return -0.03 + 0.07 * math.sin(turn / 40)

    alone, together = (run(Rig(pipeline(coordinate=on)), 600, wander)[50:] for on in (False, True))
    assert pstdev(together) < 0.6 * pstdev(alone)
    assert mean(together) == pytest.approx(0.8, abs=0.01)


def test_low_quality_is_mended_upstream_and_still_reported():
    rig = Rig(pipeline())
    assert mean(run(rig, 300, lambda *_: -0.12)[-100:]) == pytest.approx(0.8, abs=0.015)
    setpoints = [rig.control.members[name].setpoint for name in STAGES]
    assert setpoints[0] > setpoints[1] > setpoints[2] > 0.8
    assert [alert.labels.get("member") for alert in rig.alerts("DisturbanceHigh")] == [None]


def test_a_member_that_works_against_the_whole_is_backed_off():
    def harm(_, ran):
        return -0.45 * (ran["reason"] - START)

    rig = Rig(pipeline())
    overall = run(rig, 900, harm, {"reason": 0.6})
    (alert,) = rig.alerts("ControlIneffective")
    assert (alert.labels["member"], alert.evidence["cause"]) == ("reason", "harmful")
    assert efforts(rig)["reason"] == START
    assert mean(overall[-100:]) > mean(overall[30:60]) + 0.08
    assert rig.command("resume", member="reason")[-1].applied
    run(rig, 20, harm, {"reason": 0.6})
    assert efforts(rig)["reason"] > 0.5


def test_members_that_try_hard_and_help_are_left_alone():
    rig = Rig(pipeline())
    run(rig, 900, lambda *_: -0.35)
    assert not rig.alerts("ControlIneffective")
    assert efforts(rig)["extract"] > 0.7


def test_one_member_can_be_paused():
    rig = Rig(pipeline())
    run(rig, 30, lambda *_: 0.0)
    rig.command("pause", member="write")
    before = efforts(rig)
    run(rig, 40, lambda *_: 0.0, dict.fromkeys(STAGES, 0.6))
    assert efforts(rig)["write"] == before["write"]
    assert efforts(rig)["extract"] > before["extract"] + 0.2
