"""The client's helper, and how surely the engine reads what it sends."""

import asyncio

import numpy as np
import pytest

from tests.support.engine import DAY
from tests.support.processes import wait_until
from trimtab.client.anchors import Anchors
from trimtab.processors.drift import anchors as engine

ITEMS = {"short": "ok", "long": "fine", "broken": None}


def test_score_all_skips_what_the_judge_cannot_score(wire, caplog):
    assert Anchors(wire.tab, ITEMS, len, judge="length", scale=[0, 10]).score_all() == 2
    sent = [(e["anchor"], e["value"], e["judge"], e["scale"]) for e in wire.events("score")]
    assert sent == [("short", 2, "length", [0, 10]), ("long", 4, "length", [0, 10])]
    assert "could not score anchor 'broken'" in caplog.text


def test_a_schedule_goes_round_the_set_and_outlives_failures(wire):
    anchors = Anchors(wire.tab, ITEMS, len, scale=[0, 10]).start("30ms")
    wait_until(lambda: len(wire.events("score")) >= 6, "three rounds")
    anchors.stop()
    assert sorted(e["anchor"] for e in wire.events("score")[:6]) == ["long"] * 3 + ["short"] * 3


def test_an_async_judge_runs_in_the_callers_loop_until_stopped(wire):
    async def rate(item):
        anchors.stop()
        return 0.5

    anchors = Anchors(wire.tab, ITEMS, rate)
    with pytest.raises(TypeError, match="async"):
        anchors.start()
    asyncio.run(anchors.run("3ms"))
    assert [event["value"] for event in wire.events("score")] == [0.5]


def test_bad_arguments(wire):
    with pytest.raises(ValueError, match="at least one"):
        Anchors(wire.tab, {}, len)
    for every in 0, "daily":
        with pytest.raises(ValueError, match=r"zero|duration"):
            Anchors(wire.tab, ITEMS, len).start(every)


def verdicts(judge, items, days, order=iter):
    """Whether the judge is drifting, after each 25 scores."""
    anchors, found = engine.AnchorScores(), []
    for turn, index in enumerate(order(range(items * days))):
        anchors.add(f"i{index % items}", index / items * DAY, judge(index % items, index // items))
        if turn % 25 == 24:
            anchors.check()
            found.append(anchors.onset is not None)
    return found


@pytest.mark.parametrize("items", [10, 100])
@pytest.mark.parametrize("order", [iter, reversed])
def test_a_noisy_pass_fail_judge_that_has_not_changed_is_quiet(items, order):
    rng = np.random.default_rng(items)
    assert not any(verdicts(lambda *_: float(rng.random() < 0.9), items, 3_000 // items, order))


@pytest.mark.parametrize("items", [10, 100])
def test_a_lasting_change_fires_without_flapping(items):
    rng = np.random.default_rng(items)

    def judge(item, day):
        return np.clip(round(2 + item % 2 - 0.7 * (day >= 5) + rng.normal(0, 0.5)), 0, 4) / 4

    found = verdicts(judge, items, 3_000 // items)
    assert found[-1]
    assert found == sorted(found)


def test_the_first_alert_has_the_size_of_the_shift():
    def first_shift(seed):
        rng, anchors = np.random.default_rng(seed), engine.AnchorScores()
        for n in range(1000):
            level = 0.5 + 0.4 * (n % 60) / 60 - 0.15 * (n >= 600)
            anchors.add(f"i{n % 60}", 600.0 * (n + 1), rng.normal(level, 0.05))
            if n % 10 == 9 and not anchors.check() and anchors.onset and anchors.shift:
                return anchors.shift[0]
        return None

    assert [first_shift(seed) for seed in range(10)] == pytest.approx([-0.15] * 10, abs=0.05)


def test_junk_items_are_capped_and_do_not_evict_the_set():
    anchors = engine.AnchorScores()
    for day, value in enumerate([0.8, 0.8, None, 0.6]):
        for item in range(3_000 if value is None else 50):
            anchors.add(f"{value is None}{item}", day * DAY + item, value or 0.5)
        anchors.check()
    assert anchors.items == engine.MAX_ITEMS
    assert anchors.shift[0] == pytest.approx(-0.2)
