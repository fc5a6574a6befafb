"""A controller pins the live scores, so only anchors can show that their judge has drifted."""

from itertools import count
from statistics import mean

import pytest

from tests.support.steering import Rig, steered


class Anchored(Rig):
    def __init__(self, level):
        super().__init__(steered({"setpoint": 0.8}), level=level)
        self.turns = count()

    def work(self, turns, bias):
        """Returns the true quality of each turn. One in four also re-scores an anchor."""
        qualities = []

        def each(_):
            qualities.append(self.quality)
            if (turn := next(self.turns)) % 4 == 0:
                item = turn // 4 % 40
                self.score(self.judged(0.4 + item / 120 + bias), anchor=f"item-{item}")

        self.run(turns, bias=bias, each=each)
        return qualities


def flagged(bias):
    rig = Anchored(level=0.68)
    rig.work(400, 0.0)
    before = []
    while not rig.alerts("JudgeDrift") and len(before) < 1000:
        before += rig.work(10, bias)
    assert rig.states("JudgeDrift") == ["firing"]
    return rig, before


def test_a_kinder_judge_does_not_lower_true_quality_once_flagged():
    rig, before = flagged(0.1)
    assert min(before) < 0.74  # the harm that was done unseen
    after = rig.work(300, 0.1)
    assert min(after) > min(before) + 0.04
    assert mean(after[-100:]) == pytest.approx(0.8, abs=0.035)
    assert (rig.control.status, "drifted" in rig.control.reason) == ("holding", True)

    assert rig.command("accept", judge="default")[-1].applied
    assert mean(rig.work(200, 0.1)) == pytest.approx(0.8, abs=0.025)
    assert rig.control.status == "steering"


def test_a_harsher_judge_neither_steers_nor_pages_about_a_disturbance():
    rig, _ = flagged(-0.1)
    effort = rig.effort
    rig.work(100, -0.2)
    assert rig.effort == effort
    assert "DisturbanceHigh" not in [alert.name for alert in rig.report().alerts]
