"""Calls and tools are joined to their own turn."""

import pytest

from tests.support.engine import HOUR, Bench
from tests.support.steering import Rig, steered
from trimtab.wire.attributes import read_attributes

NAMINGS = {
    "turn": lambda name: ({"turn": name}, {"id": name}),
    "trace": lambda name: ({"trace": name}, {"trace": name}),
    "member": lambda name: ({"trace": "t", "member": name}, {"trace": "t", "member": name}),
}


def overlap(bench, naming, at_once, rounds, turn_first=False):
    for round in range(rounds):
        calls, turns = zip(*(naming(f"{round}-{each}") for each in range(at_once)), strict=True)
        events = [("call", fields | {"cost": 0.005}) for fields in calls * 2]
        ends = [("turn", fields) for fields in turns]
        for kind, fields in ends + events if turn_first else events + ends:
            bench.send(kind, after=0.01, **fields)
    return bench


@pytest.mark.parametrize("at_once", [1, 2, 10])
@pytest.mark.parametrize("naming", NAMINGS)
def test_cost_per_turn_is_right_however_turns_overlap(naming, at_once):
    cost = overlap(Bench(), NAMINGS[naming], at_once, rounds=5).report().cost
    assert (cost.n, cost.mean, cost.sd) == pytest.approx((5 * at_once, 0.01, 0), abs=1e-8)


@pytest.mark.parametrize("turn_first", [False, True])
@pytest.mark.parametrize("naming", [NAMINGS["turn"], lambda name: ({}, {"id": name})])
def test_the_mean_is_right_when_calls_are_late_or_name_nothing(naming, turn_first):
    cost = overlap(Bench(), naming, 10, 20, turn_first).report().cost
    assert cost.mean == pytest.approx(0.01)


def test_an_open_turn_keeps_its_calls_through_a_restart():
    bench = Bench()
    bench.send("call", turn="a", cost=2)
    bench.send("call", turn="b", cost=5)
    bench.restart()
    bench.send("turn", id="a")
    assert bench.report().cost.mean == 2


def test_calls_whose_turn_never_ends_are_bounded_and_still_billed():
    bench = Bench({"defaults": {"limits": {"traces": 10}}})
    bench.send("turn")
    for number in range(50):
        bench.send("call", turn=f"lost{number}", cost=1)
    assert len(bench.partition.agents["a"].admission.state.open.waiting) == 10
    bench.wait(HOUR + 400)
    bench.send("turn", id="next")
    assert bench.report().cost.mean == 50


def test_a_ceiling_is_not_breached_by_turns_that_are_still_open():
    rig = Rig(steered({"ceilings": {"cost": 0.011}}), level=0.55)
    rig.run(30)
    overlap(rig, NAMINGS["turn"], at_once=100, rounds=6)
    assert rig.control.ceiling is None


@pytest.mark.parametrize(
    ("raw", "kept", "dropped"),
    [
        (b'{"a":"x","n":3.0,"m":0.5,"b":true}', {"a": "x", "n": "3", "m": "0.5", "b": "true"}, 0),
        (b'{"a":"x","none":null,"empty":""}', {"a": "x"}, 0),
        (b'{"a":"x","b":[1],"c":{},"d":1e999,"e":"%b"}' % (b"y" * 200), {"a": "x"}, 4),
        (b"null", {}, 0),
        (b'"text"', {}, 1),
        (b"[1,2]", {}, 1),
    ],
)
def test_unusable_attributes_are_dropped_and_counted(raw, kept, dropped):
    assert read_attributes(raw) == (kept, dropped)
    bench = Bench()
    bench.append(b'{"type":"turn","agent":"a","attributes":%b}' % raw)
    counts = bench.report().counts
    assert (counts.turns, counts.dropped_attributes, bench.rejects) == (1, dropped, [])


def test_only_the_first_32_attributes_are_kept():
    bench = Bench()
    bench.send("turn", attributes={f"k{each}": "v" for each in range(40)})
    assert bench.report().counts.dropped_attributes == 8
