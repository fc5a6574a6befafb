import random

import numpy as np
import pytest

from tests.support.engine import HOUR, Bench
from trimtab.processors.slices.table import Table, TableState, moments


def tallied(bench):
    (slices,) = (each for each in bench.partition.agents["a"].processors if each.key == "slices")
    return slices.state.tallied


def directory(bench):
    return tallied(bench).directory


def send(bench, count, attributes):
    for number in range(count):
        bench.score(0.8, after=HOUR / 10, trace=f"{bench.now}", attributes=attributes(number))


def test_ids_cost_nothing_lasting_and_crowd_nothing_out():
    bench, rng = Bench(), random.Random(0)

    def ids():
        return {f"id{each}": f"{rng.random()}" for each in range(30)}

    send(bench, 1500, lambda number: ids() | {"tenant": f"t{number % 20}"})
    held = {name: len(each.ids) for name, each in directory(bench).dimensions.items() if each.ids}
    assert held == {"tenant": 20}


def test_tenants_come_and_go_within_a_fixed_room():
    bench = Bench({"defaults": {"limits": {"names": 12}}})
    for wave in range(3):
        send(bench, 1200, lambda number, wave=wave: {"tenant": f"{wave}-{number % 10}"})
        assert len(directory(bench).cells) < 20
    assert {row.value[0] for row in bench.report().slices.dimensions["tenant"]} == {"2"}


def test_a_large_tenant_is_found_among_thousands():
    bench, rng = Bench(), random.Random(0)
    send(bench, 300, lambda _: {"tenant": f"t{rng.randrange(5000)}"})
    send(bench, 300, lambda n: {"tenant": "large" if n % 5 == 0 else f"t{rng.randrange(5000)}"})
    assert bench.report().slices.dimensions["tenant"][0].value == "large"


def test_judges_that_came_once_make_room_for_a_real_one():
    bench = Bench()
    for number in range(20):
        bench.score(0.2, judge=f"once{number}", attributes={"tenant": "t"})
    send(bench, 200, lambda _: {"tenant": "t"})
    assert bench.report().slices.dimensions["tenant"][0].quality.now == pytest.approx(0.8)


def test_the_table_agrees_with_numpy_through_merging_and_learning():
    table, rng, seen = Table(TableState(["cost"]), 1), np.random.default_rng(0), []
    for hour in range(200):
        seen.append(values := rng.normal(-6, 0.7, 50))
        tally = np.array([values.size, values.sum(), values @ values]).reshape(3, 1, 1)
        table.add(hour * HOUR, (hour + 1) * HOUR, tally, memory=np.inf)
    learnt = round(table.state.stretches[0].start / HOUR)
    old, new = np.concatenate(seen[:learnt]), np.concatenate(seen[learnt:])
    usual, recent = table.usual(), table.since(0)
    assert np.ravel(usual[:3]) == pytest.approx([old.size, old.mean(), old.var()], rel=0.01)
    assert np.ravel([recent[0], *moments(recent)]) == pytest.approx(
        [new.size, new.mean(), new.var()], rel=0.01
    )


def test_a_late_judge_does_not_make_a_tally_of_every_turn():
    bench = Bench()
    for _ in range(200):
        bench.score(0.8, ts=bench.now - 2 * HOUR)
        bench.send("turn", after=0.01)
    assert tallied(bench).tallies < 5


def test_a_waiting_call_keeps_no_oversized_attribute():
    bench = Bench()
    bench.send("turn")
    bench.send("call", turn="n", attributes={"prompt": "x" * 50_000, "tenant": "t"})
    (step,) = bench.partition.agents["a"].admission.state.open.waiting["n"]
    assert (step.attributes, bench.report().counts.dropped_attributes) == (b'{"tenant":"t"}', 1)
