from statistics import mean

import pytest

from tests.support.engine import DAY
from tests.support.steering import Rig, steered


def names(rig):
    return {o.name for o in rig.outputs if hasattr(o, "severity")} - {"Watchdog"}


def test_a_hidden_regression_pages_once_and_resolves():
    rig = Rig()
    rig.run(100)
    assert not names(rig)
    rig.level = 0.7
    rig.run(150)
    assert rig.quality == pytest.approx(0.85, abs=0.03)
    (alert,) = rig.alerts("DisturbanceHigh")
    assert alert.severity == "page"
    assert alert.evidence["disturbance"] == pytest.approx(0.15, abs=0.04)
    rig.level = 0.85
    rig.run(100)
    assert rig.states("DisturbanceHigh") == ["firing", "resolved"]
    assert names(rig) == {"DisturbanceHigh"}


def test_the_page_names_the_release_that_came_with_the_disturbance():
    rig = Rig()
    rig.run(60, version="v1")
    rig.level, released = 0.7, rig.now
    rig.run(150, version="v2", trace="t-2")
    (alert,) = rig.alerts("DisturbanceHigh")
    assert "near version v2" in alert.summary
    assert alert.evidence["onset"] > released
    assert alert.evidence["traces"] == ["t-2"]


def test_a_release_long_after_the_onset_is_not_blamed():
    rig = Rig()
    rig.run(60, version="v1")
    rig.level = 0.7
    rig.run(100, version="v1")
    rig.now += 13 * DAY
    rig.run(60, version="v2")
    (alert,) = [each for each in rig.report().alerts if each.name == "DisturbanceHigh"]
    assert (alert.evidence["version_changes"], "v2" in alert.summary) == ([], False)


@pytest.mark.parametrize("gain", [0.0, 0.05])
def test_a_healthy_agent_whose_knobs_do_little_is_never_paged(gain):
    for seed in range(4):
        rig = Rig(steered({"setpoint": 0.8}), level=0.8, gain=gain, noise=0.12, seed=seed)
        for _ in range(1500):
            rig.score(rig.judged(rig.quality), effort=rig.effort, after=60)
        assert "page" not in {alert.severity for alert in rig.alerts("DisturbanceHigh")}


def test_a_slide_so_slow_that_no_score_shows_it_still_pages():
    rig = Rig(noise=0.06)
    for turn in range(3000):
        rig.level = 0.85 - 0.15 * min(max(turn - 500, 0) / 2000, 1)
        rig.score(rig.judged(rig.quality), effort=rig.effort, after=60)
    assert rig.quality == pytest.approx(0.85, abs=0.04)
    (alert,) = [each for each in rig.report().alerts if each.name == "DisturbanceHigh"]
    assert (alert.severity, alert.evidence["cause"]) == ("page", "fell")


def test_a_new_loop_sees_a_fall_from_the_baseline():
    rig = Rig()
    for turn in range(1000):
        rig.score(rig.judged(0.85), ts=rig.now - DAY - (1000 - turn) * 900)
    rig.wait(60)
    rig.level = 0.7
    rig.run(100)
    assert [alert.evidence["cause"] for alert in rig.alerts("DisturbanceHigh")] == ["fell"]


def test_a_fall_from_a_setpoint_that_was_never_met_turns_the_ticket_into_a_page():
    rig = Rig(level=0.73)
    rig.run(150)
    rig.level = 0.55
    rig.run(150)
    firing = [each for each in rig.alerts("DisturbanceHigh") if each.state == "firing"]
    assert [alert.severity for alert in firing] == ["ticket", "page"]


@pytest.mark.parametrize("shadow", [False, True])
def test_a_setpoint_that_was_never_met_is_not_called_a_change(shadow):
    rig = Rig(steered({"shadow": shadow}), level=0.7)
    rig.run(90)
    (alert,) = rig.alerts("DisturbanceHigh")
    assert (alert.severity, "no change was seen" in alert.summary) == ("ticket", True)


def test_a_small_steady_shortfall_does_not_page_however_the_gain_is_misjudged():
    rig = Rig(level=0.8, noise=0.06)
    rig.run(2500)
    assert not names(rig)


def test_a_brief_dip_does_not_page():
    rig = Rig(level=0.6)
    rig.run(25)
    rig.level = 0.85
    rig.run(80)
    assert not names(rig)


def test_healthy_pass_fail_scores_raise_nothing():
    rig = Rig()
    rig.judged = lambda quality: float(rig.random.random() < quality)
    rig.run(3000)
    assert not names(rig) - {"ScoreDrift"}


def test_accept_adopts_the_disturbance_and_a_further_one_pages_again():
    rig = Rig(level=0.72)
    rig.run(80)
    assert rig.command("accept")[-1].applied
    rig.run(80)
    assert rig.states("DisturbanceHigh") == ["firing", "resolved"]
    rig.level = 0.58
    rig.run(150)
    assert rig.states("DisturbanceHigh")[-1] == "firing"


def test_pinned_effort_is_a_ticket_until_it_is_enough():
    rig = Rig(level=0.4)
    rig.run(120)
    rig.level = 0.75
    rig.run(100)
    assert rig.states("ControlSaturated") == ["firing", "resolved"]
    assert not rig.alerts("ControlIneffective")


def test_useless_effort_is_given_back_under_one_steady_ticket():
    rig = Rig(level=0.7, gain=0.0)
    efforts = rig.run(1000)
    assert mean(efforts[200:]) < 0.3
    assert [alert.evidence["cause"] for alert in rig.alerts("ControlIneffective")] == ["no_gain"]
    assert not rig.alerts("ControlOscillating")
    rig.gain = 0.4
    assert "tried again" in rig.command("resume")[-1].result
    rig.run(200)
    assert rig.quality == pytest.approx(0.85, abs=0.03)
    assert rig.states("ControlIneffective") == ["firing", "resolved"]


def test_the_report_and_a_ticket_show_that_actions_are_not_applied():
    rig = Rig(level=0.7)
    rig.run(60, each=lambda effort: rig.send("turn", effort=effort, arm="steered"))
    assert rig.control.applied > 0.95
    rig.run(120, each=lambda _: rig.send("turn", arm="unsteered"))
    assert rig.control.applied < 0.2
    assert rig.alerts("ControlIneffective")[0].evidence["cause"] == "not_applied"


def test_an_agent_that_ignores_its_actions_gets_one_steady_ticket():
    rig = Rig(level=0.83, gain=0.0)
    rig.run(800, effort=0.2, each=lambda _: rig.send("turn", effort=0.2))
    assert [a.evidence["cause"] for a in rig.alerts("ControlIneffective")] == ["not_applied"]


def test_a_badly_tuned_law_is_reported_as_swinging():
    rig = Rig(steered({"law": "pid", "pid": {"kp": 4.0, "ki": 2.0}}), level=0.7)
    rig.run(100)
    assert rig.alerts("ControlOscillating")[0].evidence["cause"] == "swings"
    rig.restart(steered())
    rig.run(300)
    assert rig.states("ControlOscillating") == ["firing", "resolved"]


def test_scores_too_noisy_for_the_tolerance_are_reported():
    rig = Rig(steered({"setpoint": 0.5, "tolerance": 0.02}), level=0.5)
    rig.judged = lambda quality: float(rig.random.random() < quality)
    rig.run(100)
    assert rig.alerts("ControlOscillating")[0].evidence["cause"] == "noise"
