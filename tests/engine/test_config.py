import re

import pytest

from trimtab.wire.config.loader import ConfigError, load_config


@pytest.fixture
def load(tmp_path):
    def load(text, encoding="utf-8"):
        (tmp_path / "trimtab.yaml").write_bytes(text.encode(encoding))
        return load_config(tmp_path / "trimtab.yaml")

    return load


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (
            "defaults:\n  windw: 5m",
            "line 2: defaults.windw: unknown key; the nearest valid one is `window`",
        ),
        ("agents:\n  a:\n    window: 1m\n    floor: 70", "line 4: agents.a.floor: "),
        ("agents:\n  a:\n    window: soon", "line 3: agents.a.window: 'soon' is not a duration"),
        ("agents:\n  a:\n\n    window: 8d", "line 4: agents.a.window: `window` must be between"),
        ("agents:\n  a:\n    alerts: {ScoreDrft: {}}", "the nearest valid one is `ScoreDrift`"),
        ("agents:\n  a:\n    labels: {my-team: x}", "'my-team' may hold only letters"),
        (
            "agents:\n  a:\n    control:\n      setpoint: 0.8\n      law: pdi",
            "line 5: agents.a.control.law: 'pdi' is not one of adaptive",
        ),
        ("agents:\n  a: {}\n  a: {}", "line 3: `a` is given twice"),
        ("agents:\n\ta: {}", "line 2: "),
        ("defaults:\n  windw:", "line 2: defaults.windw: unknown key"),
        ("defaults: {members: {m: {control: {arms: {off: {share: 0.1}}}}}}", "for a whole agent"),
        (
            "defaults:\n  control:\n    gain_sets:\n      - above: 0.1\n        pid: {kii: 1}",
            "line 5: defaults.control.gain_sets.0.pid.kii: unknown key; the nearest valid",
        ),
        ("- a list", "Expected `object`"),
    ],
)
def test_a_fault_is_named_with_its_key_and_line(load, text, message):
    with pytest.raises(ConfigError, match=re.escape(message)):
        load(text)


def test_a_mapping_and_a_missing_file_are_explained_too(tmp_path):
    with pytest.raises(ValueError, match=r"defaults\.flor: unknown key.*`floor`"):
        load_config({"defaults": {"flor": 1}})
    with pytest.raises(ConfigError, match=r"absent\.yaml: No such file"):
        load_config(tmp_path / "absent.yaml")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_agents_inherit_the_defaults_key_by_key(load, encoding):
    config = load(
        "defaults: {window: 10m, floor: 0.5, labels: {team: a, tier: b}, quality: {x: 1}}\r\n"
        "agents:\r\n"
        "  no: {floor: null, labels: {team: 客服}, quality: {y: 2}}\r\n"
        "  2024:\r\n",
        encoding,
    )
    own = config.of("no")
    assert (own.window, own.floor, own.labels) == (600, None, {"team": "客服", "tier": "b"})
    assert own.metric_weights == {"y": 1}
    assert config.agents["2024"] == config.of("unlisted")
