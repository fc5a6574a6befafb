import json
import random
import re
from collections import deque

import pytest
import yaml
from click.testing import CliRunner

from benchmarks.control import peers
from benchmarks.control.plant import SCENARIOS, simulate
from tests.support.steering import KNOBS, Rig
from trimtab.cli.tune import command
from trimtab.offline.tune.fit import fit


def log(turns, efforts=(0.1, 0.7), gain=0.3, **fields):
    """The level wanders about 0.55, and the judge knows only the trace, four turns late."""
    rng, level, waiting = random.Random(5), 0.55, deque()
    for turn in range(turns):
        level += 0.01 * (0.55 - level) + rng.gauss(0, 0.004)
        effort = rng.choice(efforts)
        base = {"agent": "a", "trace": f"t{turn}", **fields}
        yield base | {"type": "turn", "ts": 1.7e9 + 10 * turn, "effort": effort}
        waiting.append(
            base | {"type": "score", "value": rng.gauss(level + gain * (effort or 0), 0.05)}
        )
        if len(waiting) > 4:
            yield waiting.popleft()


@pytest.fixture
def tune(tmp_path):
    def run(events, *flags):
        path = tmp_path / "log.jsonl"
        path.write_text("\n".join(map(json.dumps, events)))
        return CliRunner().invoke(command, [str(path), *flags], catch_exceptions=False)

    return run


def figure(label, text):
    return float(re.search(rf"{label} ([\d.]+)", text)[1])


def test_it_fits_the_agent_and_prints_a_config_that_does_what_was_predicted(tune):
    result = tune(log(500), "--setpoint", "0.75")
    assert result.exit_code == 0
    assert figure("gain:", result.stdout) == pytest.approx(0.3, abs=0.03)
    assert figure("noise:", result.stdout) == pytest.approx(0.05, abs=0.006)
    assert "delay: 4 turns" in result.stdout
    config = yaml.safe_load(result.stdout)
    config["agents"]["a"]["control"]["knobs"] = KNOBS
    rig = Rig(config, level=0.61, gain=0.3, noise=0.05)
    rig.run(150)
    assert rig.quality == pytest.approx(figure(" steered: quality", result.stdout), abs=0.03)
    assert figure("unsteered: quality", result.stdout) == pytest.approx(0.61, abs=0.03)


def test_a_steered_log_gives_the_gain_that_a_plain_regression_misses():
    plant = simulate(SCENARIOS["inspection"], peers.SimplePid, runs=1, seed=3)
    efforts, scores = plant.effort[:, 0], plant.score[:, 0]
    fitted = fit(efforts, scores)
    assert 0.2 < fitted.low < 0.45 < fitted.high
    assert ((efforts - efforts.mean()) @ scores) / (efforts.var() * efforts.size) < 0.2


@pytest.mark.parametrize(
    ("events", "cause"),
    [
        (log(50), "cannot tell: it has 46 scores"),
        (log(300, efforts=[0.4]), "cannot tell: the effort hardly moves"),
        (log(300, efforts=[None]), "cannot tell: no score carries an `effort`"),
        (log(150, efforts=[0.4, 0.45]), "cannot tell: the gain could be anything"),
        (log(300, gain=0.0), "buys no quality"),
    ],
)
def test_it_prints_no_config_where_the_log_supports_none(tune, events, cause):
    result = tune(events)
    assert cause in result.stdout
    assert (result.exit_code, yaml.safe_load(result.stdout)) == (1, None)


def test_names_stay_text_and_a_bad_score_is_named(tune):
    member = "x\nsetpoint: 0 # \x1b[2J"
    result = tune([*log(120, member=member), {"type": "score", "agent": "a", "value": 7}])
    assert list(yaml.safe_load(result.stdout)["agents"]["a"]["members"]) == [member]
    assert "\x1b" not in result.output
    assert "value: 7 is outside the scale" in result.stderr
    assert result.exit_code == 1


def test_a_log_with_no_scores_cannot_be_tuned(tune):
    result = tune([{"type": "turn", "agent": "a"}])
    assert (result.exit_code, "holds no scores" in result.stderr) == (2, True)
