from itertools import pairwise
from statistics import mean

import pytest

from tests.support.steering import Rig, steered
from trimtab.processors.actions.knobs import approach, notch, setting
from trimtab.wire.config.control import Knob
from trimtab.wire.config.loader import ConfigError, load_config

EFFORTS = (0.0, 0.25, 0.5, 0.7, 0.9, 1.0)


@pytest.mark.parametrize(
    ("knob", "values"),
    [
        (Knob(first=1, last=10), [1, 3, 6, 7, 9, 10]),
        (Knob(first=0.9, last=0.2, band=(0, 0.5)), [0.9, 0.55, 0.2, 0.2, 0.2, 0.2]),
        (Knob(values=("s", "l"), band=(0.6, 1)), ["s", "s", "s", "s", "l", "l"]),
        (Knob(values=(False, True)), [False, False, True, True, True, True]),
    ],
)
def test_effort_maps_to_settings_of_the_declared_type(knob, values):
    assert [repr(setting(knob, effort)) for effort in EFFORTS] == list(map(repr, values))


def test_effort_moves_by_whole_notches_and_not_on_a_near_tie():
    assert [notch(wanted, 0.5, 11) for wanted in (0.555, 0.58, 7.0, -1.0)] == [0.5, 0.6, 1.0, 0.0]
    assert [approach(1.0, 0.23, step, 11) for step in (0.0, 0.3, 1.0)] == [0.3, 0.5, 1.0]


@pytest.mark.parametrize(
    ("control", "cause"),
    [
        ({"knobs": {"k": {"from": 1}}}, "either `from` and `to`, or `values`"),
        ({"knobs": {"k": {"from": 1, "to": 2, "values": [1, 2]}}}, "either"),
        ({"knobs": {"k": {"values": ["only"]}}}, "two different settings"),
        ({"knobs": {"k": {"from": 0, "to": float("inf")}}}, "to"),
        ({"knobs": {"k": {"from": 1, "to": 2, "band": [0.6, 0.2]}}}, "band"),
        ({"knobs": {"k": {"from": 1, "to": 2, "when": "tuesday"}}}, "tuesday"),
        ({"setpoint": 85}, "setpoint"),
        ({"arms": {"x": {"share": 0.6}, "y": {"share": 0.4}}}, "leave some traffic"),
        ({"arms": {"unsteered": {"share": 0.1}}}, "reserved"),
        ({"arms": {"x": {"share": 0.1, "knobs": {"typo": 1}}}}, "typo"),
        ({"gain_sets": [{"above": 0.2, "pid": {}}]}, "law: pid"),
        ({"law": "adrc", "gain_sets": [{"above": 0.2, "pid": {}}]}, "`adrc` section"),
    ],
)
def test_a_bad_config_names_its_cause(control, cause):
    with pytest.raises(ConfigError, match=cause):
        load_config(steered(control))


def test_moves_keep_to_the_rate_limits():
    rig = Rig(steered({"min_interval": "1m", "max_step": 0.15}), level=0.55)
    rig.run(80)
    moves = [a for a in rig.actions if not a.reason.startswith("renewed")]
    assert moves[-1].effort > 0.8
    for old, new in pairwise(moves):
        assert new.ts - old.ts >= 60
        assert abs(new.effort - old.effort) <= 0.15


def test_a_knob_with_when_moves_only_during_its_trouble():
    knobs = {
        "examples": {"from": 0, "to": 9},
        "retries": {"from": 0, "to": 5, "when": "tool_errors"},
    }
    rig = Rig(steered({"knobs": knobs}), level=0.99)
    assert rig.run(20)[-1] == 0
    rig.level = 0.6
    rig.run(40, each=lambda _: rig.send("tool", tool="t", status="paused"))
    assert rig.effort > 0.7
    assert {action.knobs["retries"] for action in rig.actions} == {1}
    rig.run(20, each=lambda _: rig.send("tool", tool="t", status="error"))
    assert rig.action.knobs["retries"] >= 4
    rig.run(100, each=lambda _: rig.send("tool", tool="t", status="ok"))
    assert rig.action.knobs["retries"] == 1


def test_a_shift_in_the_mix_frees_its_knob():
    rig = Rig(steered({"knobs": {"k": {"from": 0, "to": 10, "when": "mix"}}}), level=0.7)
    assert max(rig.run(200, segment="easy")) == 0.2
    assert rig.run(130, segment="hard")[-1] > 0.4


def test_calls_are_not_multiplied_while_they_are_rate_limited():
    knobs = {name: {"from": 1, "to": 9} for name in ("examples", "samples", "max_retries")}
    rig = Rig(steered({"knobs": knobs}))
    rig.run(30)
    rig.send("call", error="rate_limit")
    before, seen, rig.level = rig.action.knobs, len(rig.actions), 0.6
    rig.run(40, each=lambda _: rig.send("call", error="rate_limit"))
    assert rig.action.knobs["examples"] > before["examples"]
    for name in ("samples", "max_retries"):
        assert max(action.knobs[name] for action in rig.actions[seen:]) <= before[name]
    rig.run(70)
    assert rig.action.knobs["samples"] == rig.action.knobs["examples"] > before["samples"]


@pytest.mark.parametrize("kind", ["cost", "latency"])
def test_a_ceiling_caps_effort_until_there_is_room_again(kind):
    rig, price = Rig(steered({"ceilings": {kind: 3}}), level=0.55), 4

    def spend(effort):
        rig.send("call", cost=1 + price * effort)
        rig.send("turn", latency=1 + price * effort, effort=effort)

    efforts = rig.run(400, each=spend)
    assert 2.6 < 1 + price * mean(efforts[100:]) < 3.05
    assert kind in rig.alerts("ControlSaturated")[0].summary
    assert rig.control.ceiling < 0.6
    price = 0.2
    assert rig.run(220, each=spend)[-1] > 0.8


def test_the_objective_weighs_quality_with_the_room_under_each_ceiling():
    rig = Rig(steered({"ceilings": {"cost": 4, "latency": "10s"}}), noise=0)
    rig.run(40, each=lambda _: (rig.send("call", cost=1), rig.send("turn", latency=5)))
    assert rig.control.objective == pytest.approx(0.6 * 0.85 + 0.3 * 0.5 + 0.1 * 0.75, abs=0.01)
