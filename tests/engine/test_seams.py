"""What a processor may touch, and the order that they run in."""

import pytest

from tests.support.engine import Bench
from tests.support.steering import Rig, steered
from trimtab.processors.drift.processor import Drift
from trimtab.processors.engine.lineup import EVERY_KIND, check_order
from trimtab.processors.seams.processor import Processor


def processors():
    bench = Bench()
    bench.score(1)
    return {each.key: each for each in bench.partition.agents["a"].processors}


def test_a_misspelt_handler_fails_when_its_class_is_made():
    with pytest.raises(TypeError, match="on_scores would never be called"):
        type("Typo", (Processor,), {"on_scores": lambda self, score, ts: None})


def test_the_lineup_is_checked_against_what_each_processor_reads():
    with pytest.raises(TypeError, match="which nothing before it writes"):
        check_order(EVERY_KIND[::-1])
    with pytest.raises(TypeError, match="second writer"):
        check_order([*EVERY_KIND, Drift])


def test_a_processor_has_only_the_readings_that_it_declared():
    readings = processors()["outcomes"].context.readings
    assert readings.baseline_means == {}
    with pytest.raises(AttributeError):
        readings.baseline_means = {}
    with pytest.raises(AttributeError):
        _ = readings.effort


def test_only_a_proposer_reaches_the_arbiter():
    found = processors()
    assert hasattr(found["control"].context, "arbiter")
    assert not hasattr(found["drift"].context, "arbiter")


def test_a_refused_command_changes_nothing():
    rig = Rig(steered({"knobs": {"samples": {"from": 1, "to": 10}}}), level=0.6)
    rig.run(60)
    rig.run(20, each=lambda _: rig.send("call", error="rate_limit"))
    before, knobs = rig.partition.agents["a"], rig.action.knobs
    states = repr([each.state for each in before.processors])
    (audit,) = rig.command("set", knobs={"sampels": 2})
    assert not audit.applied
    assert repr([each.state for each in before.processors]) == states
    rig.wait(10)
    assert rig.action.knobs == knobs
