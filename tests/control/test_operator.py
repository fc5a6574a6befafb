"""Shadow mode, overrides, and the way back from each."""

from itertools import pairwise

import msgspec
import pytest

from tests.support.engine import DAY, Bench
from tests.support.steering import START, Rig, steered

NOTCH = 1 / 14 + 1e-9


def largest_move(efforts):
    return max(abs(new - old) for old, new in pairwise(efforts))


def disturbed(control=None):
    rig = Rig(steered(control), level=0.65)
    rig.run(60)
    return rig


def test_every_action_says_what_changed_and_why():
    rig = disturbed()
    assert rig.actions[0].reason.startswith("effort 0.")
    move = next(a.reason for a in rig.actions[1:] if not a.reason.startswith("renewed"))
    for words in ("effort 0.", " to ", "examples", "setpoint of 0.85", "unsteered"):
        assert words in move
    rig.wait(400)
    assert rig.action.reason.count("renewed") == 1
    assert "setpoint" in rig.action.reason


@pytest.mark.parametrize("law", ["adaptive", "pid", "adrc"])
def test_shadow_mode_shows_a_fair_effort_and_goes_live_gently(law):
    rig = Rig(steered({"shadow": True, "law": law}), level=0.65)
    assert set(rig.run(150, effort=None)) == {START}
    assert all(action.shadow for action in rig.actions)
    assert 0.45 < rig.actions[-1].effort < 0.8  # not wound up, though nothing responded
    assert rig.control.status == "shadow"
    seen = len(rig.actions)
    rig.restart(steered({"law": law}))
    rig.run(120)
    first = [START] + [a.effort for a in rig.actions[seen : seen + 4]]
    assert largest_move(first) <= 1.5 * NOTCH  # the start lies between two notches
    assert rig.quality == pytest.approx(0.85, abs=0.035)


@pytest.mark.parametrize("law", ["adaptive", "pid", "adrc"])
def test_a_pause_holds_the_knobs_and_resume_is_bumpless(law):
    rig = disturbed({"law": law})
    *_, audit = rig.command("pause", by="ana", reason="incident")
    assert audit.result == "paused by ana until resumed (incident)"
    held, rig.level = rig.effort, 0.95
    assert set(rig.run(80)) == {held}
    assert (rig.control.status, rig.control.reason) == ("paused", audit.result)
    seen = len(rig.actions)
    rig.command("resume")
    rig.run(80)
    assert largest_move([held] + [a.effort for a in rig.actions[seen : seen + 4]]) <= NOTCH
    assert rig.effort < 0.15


def test_a_set_effort_lasts_for_its_duration_and_the_loop_carries_on_from_it():
    rig = disturbed()
    rig.command("set", effort=0.0, duration=300)
    assert rig.action.knobs == {"examples": 0}
    rig.restart()
    assert set(rig.run(30)) == {0.0}
    ended = next(n for n, a in enumerate(rig.actions) if "run out" in a.reason)
    rig.run(30)
    assert largest_move([a.effort for a in rig.actions[ended : ended + 6]]) <= NOTCH
    assert rig.quality == pytest.approx(0.85, abs=0.03)


def test_a_set_knob_applies_in_shadow_mode_and_leaves_the_others_as_they_really_are():
    knobs = {"examples": {"from": 0, "to": 10}, "model": {"values": ["small", "large"]}}
    rig = disturbed({"shadow": True, "knobs": knobs})
    rig.command("set", knobs={"model": "large"})
    assert rig.action.knobs == {"examples": 2, "model": "large"}
    rig.command("resume")
    assert rig.actions[-1].shadow


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"knobs": {"temperature": 0}}, "'temperature' is not declared; the knobs are examples"),
        ({"knobs": {"examples": 99}}, "a whole number from 0 to 14, not 99"),
        ({"knobs": {"examples": "many"}, "mode": "halted"}, "not 'many'"),
        ({"effort": 1.0, "member": "ghost"}, "'ghost' has no knobs"),
    ],
)
def test_a_bad_set_is_refused_whole(fields, cause):
    (audit,) = disturbed().command("set", **fields)
    assert not audit.applied
    assert cause in audit.result


def test_an_agent_with_no_knobs_can_have_its_mode_set_but_not_be_paused():
    rig = Rig({"agents": {"a": {}}})
    rig.score(0.9)
    assert "no knobs" in rig.command("pause")[-1].result
    rig.command("set", mode="halted", duration=600)
    rig.wait(590)
    assert (rig.action.mode, rig.action.mode_until) == ("halted", rig.now + 10)
    rig.wait(20)
    assert rig.action.mode == "normal"


def test_a_pause_outlasts_a_shorter_set_and_goes_back_to_where_it_held():
    rig = disturbed()
    rig.command("pause", by="ana")
    held = rig.action.knobs
    audit = rig.command("set", effort=0.0, knobs={"examples": 1}, duration=900)[-1]
    assert audit.result.endswith("still in force: paused by ana until resumed")
    assert [(h.kind, h.by, h.until) for h in rig.report().holds] == [
        ("pause", "ana", None),
        ("effort", None, rig.now + 900),
        ("knob", None, rig.now + 900),
    ]
    rig.run(120)
    assert (rig.control.status, rig.action.knobs) == ("paused", held)


def test_a_shorter_repeat_does_not_end_a_hold_early_and_the_report_gives_the_real_end():
    rig = disturbed()
    rig.command("set", mode="halted", duration=3600, by="ana")
    audit = rig.command("set", mode="halted", duration=60, by="bob")[-1]
    assert "afterwards: mode set to halted by ana until 15 Jun" in audit.result
    assert [hold.until for hold in rig.report().holds] == [rig.now + 3600] * 2
    assert rig.action.mode_until == rig.now + 3600


def test_set_knobs_stay_when_the_effort_is_set_and_the_result_says_so():
    knobs = {name: {"from": 0, "to": 10} for name in "xyz"}
    rig = disturbed({"knobs": knobs})
    rig.command("set", knobs={"x": 1, "y": 2}, by="ana")
    audit = rig.command("set", effort=1.0)[-1]
    assert rig.action.knobs == {"x": 1, "y": 2, "z": 10}
    assert "still in force: x set to 1 by ana until resumed, y set to 2" in audit.result


def test_a_suspended_experiment_learns_nothing():
    def turns(arm, value):
        for _ in range(20):
            rig.score(value, arm=arm, after=1)

    rig = disturbed({"arms": {"off": {"share": 0.1}}})
    turns("steered", 0.8), turns("off", 0.6)
    assert "experiment is suspended meanwhile (off)" in rig.command("pause")[-1].result
    turns("steered", 0.1)
    assert rig.control.arms["off"].effects["quality"].steered == pytest.approx(0.8)


def test_a_small_idle_agent_stays_halted_until_it_is_resumed():
    bench = Bench()
    bench.score(0.9)
    bench.command("set", mode="halted")
    for _ in range(9):
        bench.now += DAY
        bench.wait(4)
    assert (bench.actions[-1].mode, bench.actions[-1].ts) == ("halted", bench.now)


def test_a_knob_outside_the_config_can_be_set_if_the_agent_may_have_it():
    bench = Bench()
    bench.send("turn")
    assert "only if it gave model to" in bench.command("set", knobs={"model": "b"})[-1].result
    bench.send("turn", knob_types={"model": "string"})
    assert "the knobs are model" in bench.command("set", knobs={"modle": "b"})[-1].result
    assert "takes a string, not 4" in bench.command("set", knobs={"model": 4})[-1].result
    action, audit = bench.command("set", knobs={"model": "backup"})
    assert audit.result == "model set to backup by an operator until resumed"
    assert (action.knobs, action.shadow) == ({"model": "backup"}, False)
    assert [(k.name, k.type, k.value) for k in bench.report().knobs] == [
        ("model", "string", "backup")
    ]


def test_the_report_and_the_alert_say_that_safety_is_overridden():
    bench = Bench({"agents": {"a": {"read_only": {}}}})
    for _ in range(60):
        bench.send("gate", gate="schema", verdict="blocked", after=1)
    audit = bench.command("set", mode="normal", by="ana", duration=60)[-1]
    assert audit.result.endswith("this overrides safety's read_only")
    bench.wait(4)
    report = bench.report()
    assert (bench.actions[-1].mode, report.holds[0].overrides) == ("normal", "read_only")
    assert "overridden: mode set to normal by ana" in report.alerts[0].summary
    bench.wait(60)
    assert bench.actions[-1].mode == "read_only"
    assert bench.report().alerts[0].summary.startswith("a is read-only, as the schema gate")


def test_a_field_that_means_nothing_to_a_command_is_named():
    audit = disturbed().command("pause", mode="halted")[-1]
    assert audit.result.endswith("`mode` means nothing to `pause`")


@pytest.mark.parametrize(
    "change",
    [{"law": "pid"}, {"law": "adrc"}, {"steps": 29}, {"knobs": {"depth": {"from": 1, "to": 8}}}],
)
def test_a_change_of_config_keeps_the_effort_and_what_was_learnt(change):
    rig = disturbed()
    effort = rig.effort
    rig.restart(steered(change))
    assert rig.run(40) == pytest.approx([effort] * 40, abs=2 * NOTCH)
    assert rig.report().disturbance == pytest.approx(0.2, abs=0.04)
    assert rig.action.knobs.keys() == change.get("knobs", {"examples": 0}).keys()


def test_a_set_knob_is_dropped_when_a_new_config_no_longer_allows_its_value():
    rig = disturbed()
    rig.command("set", knobs={"examples": 2})
    rig.restart(steered({"knobs": {"examples": {"from": 5, "to": 10}}}))
    rig.wait(20)
    assert 5 <= rig.action.knobs["examples"] <= 10


def test_removing_the_config_gives_the_knobs_back_and_resolves_the_alerts():
    rig = disturbed()
    rig.restart({"agents": {"a": {}}})
    rig.wait(60)
    assert (rig.action.effort, rig.action.knobs) == (None, {})
    assert rig.states("DisturbanceHigh") == ["firing", "resolved"]


@pytest.mark.parametrize("law", ["adaptive", "pid", "adrc"])
def test_a_restart_anywhere_changes_no_output(law):
    def outputs(restart):
        config = steered({"law": law, "ceilings": {"cost": 2}, "arms": {"off": {"share": 0.1}}})
        rig = Rig(config, level=0.55)

        def each(effort):
            rig.send("call", cost=3 * effort, trace="t")
            rig.send("turn", effort=effort, arm="steered", trace="t")
            if restart:
                rig.restart()

        rig.run(50, each=each)
        rig.command("set", effort=0.1, duration=55)
        rig.run(30, each=each)
        return msgspec.json.encode([rig.outputs, rig.report()])

    assert outputs(restart=True) == outputs(restart=False)
