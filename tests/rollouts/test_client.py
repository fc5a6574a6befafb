import time
from hashlib import sha256

import pytest

from trimtab.wire.outputs import Arm, Rollout, Split

TALKS = [f"c{number}" for number in range(200)]


def rollout(state="ramping", share=0.3, **fields):
    return Rollout(
        **{"name": "next", "knobs": {"model": "large"}} | fields, state=state, share=share
    )


def seen(wire, **options):
    turns = (wire.tab.turn(conversation=talk, **options) for talk in TALKS)
    return {(turn.knobs["model"], turn.knobs["examples"], turn.arm) for turn in turns}


def test_a_conversation_takes_the_knobs_by_the_documented_rule(wire):
    wire.act(rollout=rollout())
    for talk in TALKS:
        point = int.from_bytes(sha256(f"support/next/{talk}".encode()).digest()[:4], "big") / 2**32
        turn = wire.tab.turn(conversation=talk)
        expected = ("large", "next") if point < 0.3 else ("small", "steered")
        assert (turn.knobs["model"], turn.arm) == expected


def test_shares_go_by_the_value_as_the_engine_reads_it(wire):
    wire.act(rollout=rollout(share=0, by="tier", shares={"3": 1.0}))
    assert seen(wire, attributes={"tier": 3.0}) == {("large", 3, "next")}
    assert seen(wire, attributes={"tier": 4}) == seen(wire) == {("small", 3, "steered")}


def test_it_outranks_the_controller_and_an_experiment_and_applies_in_shadow(wire):
    steered = {"effort": 0.5, "knobs": {"examples": 5, "model": "medium"}}
    wire.act(**steered, arms={"holdout": Arm(share=0.5)}, rollout=rollout())
    assert seen(wire) == {("large", 5, "next"), ("medium", 5, "steered"), ("small", 3, "holdout")}
    wire.act(**steered, arms={"holdout": Arm(share=0.5)}, rollout=rollout("promoted", 1))
    assert seen(wire) == {("large", 5, "next"), ("large", 3, "holdout")}
    wire.act(**steered, shadow=True, rollout=rollout())
    assert seen(wire) == {("large", 3, "next"), ("small", 3, "steered")}


@pytest.mark.parametrize(
    ("state", "share", "models"),
    [
        ("ramping", 0.5, {"small"}),
        ("trying", 0.5, {"small"}),
        ("promoted", 1, {"large"}),
        ("serving", 0.9, {"small", "large"}),
    ],
)
def test_only_what_was_decided_outlives_the_service(wire, state, share, models):
    beneath = [Split(name="earlier", knobs={"examples": 7}, share=1)]
    wire.act(ts=time.time() - 3600, rollout=rollout(state, share, beneath=beneath))
    assert {knobs[:2] for knobs in seen(wire)} == {(model, 7) for model in models}


def test_a_client_without_the_knobs_warns_and_stays_out_of_the_comparison(wire, caplog):
    wire.act(rollout=rollout(knobs={"modle": "large"}))
    assert seen(wire) == {("small", 3, "unsteered")}
    assert caplog.text.count("modle") == 1
