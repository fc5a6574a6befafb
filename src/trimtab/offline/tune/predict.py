"""Runs the real engine against the fitted agent, under the disturbance that the log saw."""

from collections import deque
from typing import Any, NamedTuple

import numpy as np

from trimtab.offline.tune.fit import Fit
from trimtab.processors.engine.library import Engine
from trimtab.wire.outputs import Action

TURNS = 1500  # a longer log is thinned to this many
TURN = 10.0  # seconds; far enough apart that each score is a step of its own
INTEGRAL_RATES = (0.02, 0.05, 0.12, 0.3)  # candidates for ki times the gain
CLEARLY_BETTER = 0.85  # of adaptive's error; pid does not follow a change of gain, so ties lose

Settings = dict[str, Any]  # of a `control` section, as they are written


class Prediction(NamedTuple):
    quality: float
    error: float  # mean distance from the setpoint
    effort: float


def unsteered(fit: Fit, control: Settings) -> Prediction:
    qualities = np.clip(fit.levels + fit.gain * control["start"], 0, 1)
    error = np.abs(qualities - control["setpoint"]).mean()
    return Prediction(float(qualities.mean()), float(error), control["start"])


def choose(fit: Fit, control: Settings, delay: int) -> tuple[Settings, Prediction]:
    """The law and gains to use, and what they give on noise other than they were chosen on."""
    laws: list[Settings] = [{"law": "adaptive", "adaptive": {"gain": min(round(fit.gain, 2), 10)}}]
    laws += [{"law": "pid", "pid": {"ki": round(r / fit.gain, 3)}} for r in INTEGRAL_RATES]
    errors = [simulate(fit, control | law, delay, seed=0).error for law in laws]
    errors[0] *= CLEARLY_BETTER
    best = laws[errors.index(min(errors))]
    return best, simulate(fit, control | best, delay, seed=1)


def simulate(fit: Fit, control: Settings, delay: int, seed: int) -> Prediction:
    stride = -(-fit.levels.size // TURNS)
    knobs = {"knobs": {"effort": {"from": 0.0, "to": 1.0}}}
    engine, rng = Engine({"defaults": {"control": control | knobs}}), np.random.default_rng(seed)
    effort, qualities, efforts = control["start"], [], []
    waiting: deque[dict[str, float]] = deque()
    for turn, level in enumerate(fit.levels[::stride].tolist()):
        qualities.append(quality := min(max(level + fit.gain * effort, 0.0), 1.0))
        efforts.append(effort)
        waiting.append({"effort": effort, "value": _judge(quality, fit, stride, rng)})
        if len(waiting) > delay // stride:
            event = {"type": "score", "agent": "a", "ts": 1e9 + TURN * turn, **waiting.popleft()}
            for output in engine.feed(event):
                if isinstance(output, Action) and output.effort is not None:
                    effort = output.effort
    error = np.abs(np.array(qualities) - control["setpoint"]).mean()
    return Prediction(float(np.mean(qualities)), float(error), float(np.mean(efforts)))


def _judge(quality: float, fit: Fit, scores: int, rng: np.random.Generator) -> float:
    """The mean of the `scores` that one simulated turn stands for."""
    if fit.pass_fail:
        return int(rng.binomial(scores, quality)) / scores
    # A beta distribution stays on the scale without bias, as a clipped normal would not.
    mean = min(max(quality, 1e-3), 1 - 1e-3)
    size = max(mean * (1 - mean) * scores / fit.noise**2 - 1, 1.0)
    return float(rng.beta(mean * size, (1 - mean) * size))
