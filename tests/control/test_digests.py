"""What a loop has learnt survives any edit of the config that does not change its meaning."""

import pytest

from tests.control.test_experiment import ARMS, converse
from tests.support.steering import KNOBS, Rig, steered
from trimtab.processors.seams.digests import digest, renewed
from trimtab.wire.config.loader import load_config

RELEASED = {
    "control": {
        "setpoint": 0.8,
        "law": "pid",
        "gain_sets": [{"above": 0.1, "pid": {"ki": 0.2}}],
        "ceilings": {"latency": "2s"},
        "arms": {"off": {"share": 0.1}},
        "knobs": {"examples": {"from": 1, "to": 10}, "model": {"values": ["s", "l"]}},
    },
    "members": {"m": {"control": {}}},
    "pipeline": ["m"],
    "quality": {"q": 1},
    "judges": {"j": {"scale": [1, 5]}},
    "group": {"members": ["a", "b"], "labels": {"y": ["yes", 1]}},
}


def backwards(value):
    if isinstance(value, dict):
        return {name: backwards(value[name]) for name in reversed(value)}
    return value


def test_reordered_keys_keep_an_experiment_and_a_learnt_gain():
    config = steered({"arms": ARMS, "knobs": KNOBS | {"model": {"values": ["s", "l"]}}})
    rig = Rig(config, level=0.6)
    converse(rig, 100)
    before = rig.control
    rig.restart(backwards(config))
    rig.wait(20)
    assert rig.control.gain == pytest.approx(before.gain, rel=0.05)
    assert rig.control.arms["holdout"].effects == before.arms["holdout"].effects


def test_a_digest_follows_the_meaning():
    def of(**knob):
        config = {"defaults": {"control": {"knobs": {"k": {"from": 1} | knob}}}}
        return digest(load_config(config).defaults.control)

    assert of(to=10) == of(to=10, band=[0, 1])
    assert len({of(to=10), of(to=9), of(to=10.0)}) == 3


@pytest.mark.parametrize(
    ("stored", "part"),
    [
        ("a5a51c6372404276", lambda s: (s.control, s.members, s.pipeline, s.quality, s.judges)),
        ("c333895fc8eea0ef", lambda s: s.control.knobs),
        ("2bec9d94dc3b4472", lambda s: s.control.arms),
        ("b20938dc216b0b1d", lambda s: s.group),
    ],
)
def test_the_digests_that_format_1_stored_are_still_known(stored, part):
    config = part(load_config({"defaults": RELEASED}).defaults)
    assert renewed(stored, config) == digest(config)
    assert renewed(stored, [config]) == stored
