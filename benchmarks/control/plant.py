"""A simulated agent whose output quality responds to one effort setting.

    quality = clip(setpoint + gain * (curve(effort) - curve(start)) + disturbance)

Effort is quantised and has diminishing returns. Each turn is scored once by a
noisy judge, whose score may arrive late and out of order. Independent runs are
simulated side by side, so every array has one entry per run.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]
Profile = tuple[tuple[int, float], ...]  # (turn, value) corners, joined by straight lines

FLAT: Profile = ((0, 0.0),)
RECOVERY_BAND = 0.03  # recovered: this close to the best reachable error ...
RECOVERY_HOLD = 5  # ... for this many turns in a row


def pulse(size: float, start: int = 150, end: int = 400) -> Profile:
    """A disturbance that appears at `start` and vanishes at `end`."""
    return ((start - 1, 0.0), (start, size), (end - 1, size), (end, 0.0))


@dataclass(frozen=True)
class Scenario:
    name: str
    disturbance: Profile = FLAT
    shocks: tuple[int, ...] = ()  # turns from which recovery is timed
    spread: float = 0.2  # each run scales the disturbance by 1 +/- spread
    wander_sd: float = 0.01  # slow AR(1) disturbance on top of the profile
    wander_turns: float = 100.0
    gain: float = 0.4  # quality gained from effort 0 to effort 1
    bend: float = 1.2  # diminishing returns; near 0 is a straight line
    memory: float = 0.0  # share of the previous turn's effort that lingers
    levels: int = 15  # few-shot 1-10 and retries 0-5, raised one notch at a time
    noise_sd: float | None = 0.05  # None means pass/fail scores
    delay: tuple[int, int] = (0, 2)  # 0 means known before the next turn
    setpoint: float = 0.85
    start_effort: float = 3 / 14
    turns: int = 600

    def curve(self, effort: Floats | float) -> Floats:
        return np.asarray(np.expm1(-self.bend * effort) / np.expm1(-self.bend))

    def lift(self, effort: Floats | float) -> Floats:
        """Settled quality at `effort`, relative to the starting effort."""
        return self.gain * (self.curve(effort) - self.curve(self.start_effort))


SCENARIOS: dict[str, Scenario] = {
    s.name: s
    for s in (
        Scenario("step", pulse(-0.15), (150, 400)),
        Scenario(  # uncontrolled quality slides 0.92 -> 0.78 -> 0.61
            "ramp",
            ((100, 0.02), (300, -0.12), (500, -0.29)),
            spread=0.0,
            setpoint=0.90,
            start_effort=1 / 14,
        ),
        Scenario(  # uncontrolled scores have mean 0.74 and sd 0.08
            "inspection",
            ((0, -0.11),),
            spread=0.0,
            wander_sd=0.074,
            wander_turns=50.0,
            noise_sd=0.03,
            start_effort=2 / 14,
        ),
        Scenario("jitter", pulse(-0.15), (150, 400), noise_sd=0.08, delay=(0, 10)),
        Scenario("gain_high", pulse(-0.15), (150, 400), gain=1.2, delay=(2, 6)),
        Scenario("gain_low", pulse(-0.06), (150, 400), gain=0.4 / 3),
        Scenario("windup", pulse(-0.40, 100, 400), (400,), spread=0.0),
        Scenario("noisy_lag", pulse(-0.15), (150, 400), noise_sd=0.15, memory=0.7),
        Scenario("pass_fail", pulse(-0.20), (150, 400), noise_sd=None),
        Scenario("calm", noise_sd=0.08),
        Scenario("no_authority", ((99, 0.0), (100, -0.15)), gain=0.0),
        Scenario("reversed", ((99, 0.0), (100, -0.15)), gain=-0.2),
    )
}


def random_scenario(seed: int) -> Scenario:
    """A controllable plant drawn from the whole operating range, for held-out checks."""
    rng = np.random.default_rng(seed)
    gain = 0.4 * 3 ** rng.uniform(-1, 1)
    corners, value = [(0, 0.0)], 0.0
    for turn in np.sort(rng.choice(np.arange(60, 900, 80), rng.integers(1, 6), replace=False)):
        corners.append((int(turn), value))
        value = -rng.uniform(0, min(0.6 * gain, 0.35))
        corners.append((int(turn + rng.choice([1, 1, 20, 70])), value))
    longest = int(rng.integers(0, 11))
    return Scenario(
        f"random_{seed}", tuple(corners), gain=gain, turns=1000,
        wander_sd=rng.uniform(0, 0.04), wander_turns=rng.uniform(30, 200),
        bend=rng.uniform(0.1, 2.5), memory=float(rng.choice([0, 0, 0.4, 0.7])),
        noise_sd=None if rng.random() < 0.2 else rng.uniform(0.03, 0.15),
        delay=(int(rng.integers(0, longest // 2 + 1)), longest), setpoint=rng.uniform(0.7, 0.9),
    )  # fmt: skip


class Scores(NamedTuple):
    """Scores that have just arrived, at most one per run."""

    run: Ints
    turn: Ints  # the turn that was scored
    effort: Floats  # the quantised effort that turn ran under
    score: Floats


class Controller(Protocol):
    def act(self) -> Floats:
        """The effort for the next turn of every run."""

    def observe(self, scores: Scores) -> None:
        """Take in newly arrived scores."""


class Plant:
    """Call `step` once per turn. The histories are indexed [turn, run]."""

    def __init__(self, scenario: Scenario, runs: int = 1, seed: int = 0) -> None:
        self.scenario, self.runs = scenario, runs
        s, shape = scenario, (scenario.turns, runs)
        rng = self._rng = np.random.default_rng(seed)
        keep = np.exp(-1 / s.wander_turns)
        wander = rng.normal(0, s.wander_sd, shape)
        for t in range(1, s.turns):
            wander[t] = keep * wander[t - 1] + np.sqrt(1 - keep**2) * wander[t]
        scale = 1 + s.spread * rng.uniform(-1, 1, self.runs)
        profile = np.interp(np.arange(s.turns), *zip(*s.disturbance, strict=True))
        self.disturbance = profile[:, None] * scale + wander
        self._due = np.arange(s.turns)[:, None] + rng.integers(s.delay[0], s.delay[1] + 1, shape)
        self._lift = np.zeros(self.runs)
        self.quality, self.effort, self.score = np.zeros((3, *shape))
        self.turn = 0

    def step(self, effort: Floats | float) -> list[Scores]:
        """Run one turn; return the scores that arrive before the next, oldest first."""
        s, t = self.scenario, self.turn
        if not np.all(np.isfinite(effort)):
            raise ValueError("effort must be finite")
        self.effort[t] = np.round(np.clip(effort, 0, 1) * (s.levels - 1)) / (s.levels - 1)
        self._lift = s.memory * self._lift + (1 - s.memory) * s.lift(self.effort[t])
        self.quality[t] = np.clip(s.setpoint + self._lift + self.disturbance[t], 0.01, 0.99)
        self.score[t] = self._judge(self.quality[t])
        self.turn += 1
        arrived = []
        for past in range(max(0, t - s.delay[1]), t - s.delay[0] + 1):
            run = np.flatnonzero(self._due[past] == t)
            if run.size:
                turn = np.full(run.size, past)
                arrived.append(Scores(run, turn, self.effort[past, run], self.score[past, run]))
        return arrived

    def metrics(self) -> dict[str, Floats]:
        """Per-run results of a finished simulation, on the true (noise-free) quality."""
        error = np.abs(self.quality - self.scenario.setpoint)
        return {
            "iae": error.sum(0),
            "recovery": self._recovery(error),
            "effort": self.effort.mean(0),
            "travel": np.abs(np.diff(self.effort, axis=0)).sum(0),
        }

    def _judge(self, mean: Floats) -> Floats:
        """Unbiased scores in [0, 1]: Beta-distributed, or Bernoulli for pass/fail."""
        sd = self.scenario.noise_sd
        if sd is None:
            return (self._rng.random(self.runs) < mean).astype(float)
        size = np.maximum(mean * (1 - mean) / max(sd, 1e-6) ** 2 - 1, 1.0)
        return self._rng.beta(mean * size, (1 - mean) * size)

    def _recovery(self, error: Floats) -> Floats:
        """Mean turns from a shock to recovery, capped at the next shock; NaN without shocks."""
        s = self.scenario
        if not s.shocks:
            return np.full(self.runs, np.nan)
        floor = np.full_like(error, np.inf)
        for lift in s.lift(np.linspace(0, 1, s.levels)):
            np.minimum(floor, np.abs(self.disturbance + lift), out=floor)
        good = error <= floor + RECOVERY_BAND
        windows = np.lib.stride_tricks.sliding_window_view(good, RECOVERY_HOLD, axis=0)
        held = np.asarray(windows.all(-1))
        spans = zip(s.shocks, (*s.shocks[1:], s.turns), strict=True)
        waits = [np.where(held[a:b].any(0), held[a:b].argmax(0), b - a) for a, b in spans]
        return np.asarray(np.mean(waits, axis=0))


def simulate(
    scenario: Scenario, make: Callable[[Plant], Controller], runs: int = 100, seed: int = 0
) -> Plant:
    """Close the loop around a fresh plant and return it, finished.

    A fair controller reads only `runs` and the scenario's `setpoint`,
    `start_effort` and `levels` from the plant it is given.
    """
    plant = Plant(scenario, runs, seed)
    controller = make(plant)
    for _ in range(scenario.turns):
        for scores in plant.step(controller.act()):
            controller.observe(scores)
    return plant
