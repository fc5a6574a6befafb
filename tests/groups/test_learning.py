import random
from collections import Counter

import pytest
from pytest import approx

import trimtab
from tests.support.engine import Bench
from tests.support.panel import MEMBERS, Panel
from trimtab.wire.outputs import Action, Decision

UNEVEN = {"a": 0.95, "b": 0.4, "c": 0.4, "d": 0.4, "e": 0.4}


def engine(**settings):
    return trimtab.Engine({"agents": {"a": {"group": {"members": MEMBERS, **settings}}}})


def accuracies(panel, ours, rounds, truth):
    right = majority = 0
    for _ in range(rounds):
        events = panel.events(truth=truth)
        outputs = [output for event in events for output in ours.feed(event)]
        right += any(isinstance(o, Decision) and o.answer == panel.truth for o in outputs)
        counts = Counter(event["answer"] for event in events[:5])
        leaders = [answer for answer in counts if counts[answer] == max(counts.values())]
        majority += (panel.truth in leaders) / len(leaders)
    return right / rounds, majority / rounds


@pytest.mark.parametrize("fusion", ["log_odds", "elastic_net"])
def test_true_answers_let_the_strong_outweigh_the_weak(fusion):
    ours, majority = accuracies(Panel(1, skill=UNEVEN), engine(fusion=fusion), 600, truth=True)
    assert ours > majority + 0.1


def test_agreement_alone_finds_the_strong():
    skill = {"a": 0.9, "b": 0.9, "c": 0.3, "d": 0.3, "e": 0.3}
    ours, majority = accuracies(Panel(2, skill=skill), engine(), 600, truth=False)
    assert ours > majority + 0.04


@pytest.mark.parametrize("truth", [True, False])
def test_even_members_do_as_well_as_a_majority(truth):
    panel = Panel(3, skill=dict.fromkeys(MEMBERS, 0.75), choices=2)
    ours, majority = accuracies(panel, engine(), 800, truth)
    assert ours > majority - 0.015


def test_confidence_counts_only_for_a_member_whose_confidence_means_something():
    draw, bench = random.Random(4), Bench({"defaults": {"group": {"members": ["wise", "loud"]}}})
    for number in range(500):
        for member in "wise", "loud":
            confidence = draw.choice([0.5, 0.99])
            right = draw.random() < (confidence if member == "wise" else 0.75)
            answer = "A" if right else draw.choice("BCD")
            bench.send(
                "vote", round=str(number), member=member, answer=answer, confidence=confidence
            )
        bench.send("outcome", round=str(number), answer="A")
    wise, loud = (bench.actions[-1].fusion["calibration"][name] for name in ("wise", "loud"))
    assert wise[-1] > 2 * wise[0]
    assert loud[-1] == approx(loud[0], rel=0.4)


def test_settled_weights_are_seldom_published():
    ours, panel = engine(), Panel(5, gap=0.01)
    list(panel.play(ours, 500, truth=True))
    assert sum(isinstance(o, Action) for _, o in panel.play(ours, 2000, truth=True)) < 30


def kept(ours):
    return sum(member.weight > 0 for member in ours.reports()[0].group.members.values())


def test_the_elastic_net_keeps_all_when_calm_and_a_few_when_split():
    ours, panel = engine(fusion="elastic_net"), Panel(6, skill=dict.fromkeys(MEMBERS, 0.97))
    list(panel.play(ours, 200))
    assert (ours.reports()[0].group.regime, kept(ours)) == ("low", 5)
    panel.skill, panel.choices = dict.fromkeys(MEMBERS, 0.15), "ABCDEFGH"
    list(panel.play(ours, 100))
    assert (ours.reports()[0].group.regime, kept(ours)) == ("high", 3)


def test_a_breached_target_keeps_only_the_best():
    ours = engine(fusion="elastic_net", success_target=0.99)
    list(Panel(7, skill=UNEVEN | {"a": 0.8}).play(ours, 200, truth=True))
    assert ours.reports()[0].group.members["a"].weight == 1


def pipeline(**feedback):
    return Bench({"defaults": {"pipeline": ["x", "y", "z"], "feedback": feedback}})


def alpha(bench, member="x"):
    return bench.report().group.members[member].alpha


def test_alpha_is_frozen_for_300_calls_then_follows_the_worked_values():
    bench = pipeline()
    for number in range(300):
        assert number == 0 or alpha(bench) is None
        bench.send("outcome", trace="t", success=False)
        bench.send("call", member="x", trace="t", error="fatal" if number < 54 else None)
    alphas = [alpha(bench)]
    for success in False, False, True:
        bench.send("outcome", trace="t", success=success)
        alphas.append(alpha(bench))
    assert alphas == approx([0.982, 0.903440, 0.831165, 0.843232], abs=1e-6)
    bench.wait(4)
    assert bench.actions[-1].members["x"].alpha == approx(0.843232, abs=1e-6)


def test_outcomes_stand_in_for_the_calls_of_a_member_that_reports_none():
    bench = pipeline(freeze=10)
    bench.send("turn", member="x", trace="t")
    for number in range(10):
        bench.send("outcome", trace="t", success=number < 8)
    assert alpha(bench) == approx(0.98)


@pytest.mark.parametrize(
    ("action", "cycle", "expected"),
    [("refund", "1d", 0.92), ("refund", "4d", 0.98), ("skim", "1d", 0.99), ("other", "1d", None)],
)
def test_an_action_reaches_just_the_members_on_its_trace(action, cycle, expected):
    actions = {"refund": {"strayed": 1}, "skim": {"strayed": 0.5, "strength": "weak"}}
    bench = pipeline(freeze=0, actions=actions, cycle=cycle)
    bench.send("turn", member="x", trace="t")
    bench.send("tool", tool="search", member="y", trace="t")
    bench.send("turn", member="z", trace="another")
    bench.send("outcome", trace="t", action=action)
    assert [alpha(bench, member) for member in "xyz"] == approx([expected, expected, None])


def test_overlapping_traces_each_take_one_place_in_the_horizon():
    bench = pipeline(freeze=0)
    for member in "xyzyzyz":
        for trace in range(490):
            bench.send("turn", member=member, trace=str(trace))
    bench.send("outcome", trace="0", success=False)
    assert [alpha(bench, member) for member in "xyz"] == approx([0.92] * 3)


def test_junk_members_leave_room_for_those_in_the_config():
    bench = pipeline(freeze=0)
    for member in [*map(str, range(500)), "x"]:
        bench.send("turn", member=member, trace="t")
    bench.send("outcome", trace="t", success=False)
    assert alpha(bench) == approx(0.92) and len(bench.report().group.members) == 65


def test_alpha_scales_a_voters_weight():
    settings = {"group": {"members": ["x", "y"], "fusion": "majority"}, "feedback": {"freeze": 0}}
    bench = Bench({"defaults": settings})
    bench.send("turn", member="x", trace="t")
    bench.send("outcome", trace="t", success=False)
    bench.wait(4)
    weights = bench.actions[-1].weights
    assert weights["x"] / weights["y"] == approx(0.92, abs=1e-4)
    assert bench.report().group.weight_variance == approx((weights["y"] - 0.5) ** 2)
