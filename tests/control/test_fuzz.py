"""Any mix of events, commands and configs keeps the loops bounded and repeatable."""

import json
import random

import msgspec
import pytest

from tests.support.engine import Bench

KNOBS = {
    "samples": {"from": 1, "to": 5},
    "model": {"values": ["s", "l"], "band": [0.6, 1], "when": "call_errors"},
}


def any_control(rng):
    return {
        "setpoint": rng.choice([None, 0.0, 0.8, 1.0]),
        "law": rng.choice(["adaptive", "adaptive", "pid", "adrc"]),
        "start": rng.choice([0.0, 0.2, 1.0]),
        "steps": rng.choice([2, 15, 1001]),
        "min_interval": rng.choice([0, 30]),
        "min_scores": 1,
        "shadow": rng.random() < 0.2,
        "knobs": rng.choice([{}, KNOBS, KNOBS, {"other": {"from": 1.0, "to": 0.0}}]),
        "ceilings": rng.choice([{}, {"cost": 1, "latency": 2}]),
    }


def any_config(rng):
    names = rng.sample(["x", "y"], rng.randint(0, 2))
    agent = {
        "control": any_control(rng) | {"arms": rng.choice([{}, {"off": {"share": 0.2}}])},
        "members": {name: {"control": any_control(rng)} for name in names},
        "pipeline": names,
        "quality": rng.choice([{}, {"quality": 1, "rules": 2}]),
    }
    return {"agents": {"a": rng.choice([agent] * 5 + [{}])}}


def play(seed, restarts):
    rng = random.Random(seed)
    bench = Bench(any_config(rng))
    for _ in range(1200):
        member, effort = rng.choice([None, None, "x", "y"]), rng.choice([None, 0, 1, rng.random()])
        common = {"member": member, "after": rng.choice([0, 0, 3]), "trace": "t"}
        echo = {"effort": effort, "arm": rng.choice([None, "steered", "unsteered", "off"])}
        if (roll := rng.random()) < 0.6:
            metric = rng.choice(["quality", "quality", "rules"])
            bench.score(rng.choice([0, 1, rng.random()]), metric=metric, **echo, **common)
        elif roll < 0.75:
            bench.send("turn", latency=rng.choice([0, 1e15]), **echo, **common)
        elif roll < 0.9:
            error = rng.choice([None, "rate_limit", "fatal"])
            bench.send("call", cost=rng.choice([0, 5]), error=error, **common)
        elif roll < 0.93:
            op = rng.choice(["pause", "set", "resume", "resume", "accept"])
            knobs = rng.choice([None, {"samples": 2}])
            bench.command(op, member=member, effort=effort, knobs=knobs, duration=40)
        elif roll < 0.935:
            bench.restart(any_config(rng))
        else:
            bench.wait(rng.choice([10] * 9 + [700]))
            bench.outputs.append(bench.report().control if bench.partition.agents else None)
            if restarts:
                bench.restart()
    return bench


@pytest.mark.parametrize("seed", range(3))
def test_nothing_breaks_and_restarts_change_nothing(seed):
    plain, restarted = play(seed, restarts=False), play(seed, restarts=True)
    assert plain.outputs == restarted.outputs
    json.dumps(msgspec.to_builtins(plain.outputs), allow_nan=False)
    for action in plain.actions:
        for setting in (action, *action.members.values()):
            assert setting.effort is None or 0 <= setting.effort <= 1
            assert 1 <= setting.knobs.get("samples", 1) <= 5
