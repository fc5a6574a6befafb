"""The controllers in the table. Each reads only a plant's setpoint, start and number of levels,
except the limit, which is told the plant."""

import msgspec
import numpy as np
from pyadrc import StateSpace
from simple_pid import PID

import trimtab
from benchmarks.control.plant import Floats, Plant, Scores

TURN = 10  # seconds

# One setting each, from a grid search for the least error over the controllable named plants.
BEST_PID = {"Kp": 0.0, "Ki": 0.13, "Kd": 0.0}
BEST_ADRC = {"b0": 12.0, "w_cl": 1.5, "k_eso": 8.0}
# The limit's process noise, searched for each plant on its own.
BEST_WANDER = {
    "step": 3.1e-05,
    "ramp": 1.7e-05,
    "inspection": 3.1e-04,
    "jitter": 3.1e-05,
    "gain_high": 9.9e-05,
    "gain_low": 9.7e-06,
    "windup": 9.9e-05,
    "noisy_lag": 3.1e-05,
    "pass_fail": 9.9e-05,
    "calm": 5.4e-07,
}


class Unsteered:
    def __init__(self, plant: Plant) -> None:
        self.plant, self.scenario = plant, plant.scenario
        self.effort = np.full(plant.runs, plant.scenario.start_effort)

    def act(self) -> Floats:
        return self.effort

    def observe(self, scores: Scores) -> None:
        for run, effort, score in zip(scores.run, scores.effort, scores.score, strict=True):
            self.take(int(run), float(effort), float(score))

    def take(self, run: int, effort: float, score: float) -> None:
        pass


class Trimtab(Unsteered):
    """The whole engine, with one agent for each run."""

    def __init__(self, plant: Plant, **control: object) -> None:
        super().__init__(plant)
        scenario = plant.scenario
        control = {
            "setpoint": scenario.setpoint,
            "start": scenario.start_effort,
            "steps": scenario.levels,
            "knobs": {"notch": {"from": 0, "to": scenario.levels - 1}},
        } | control
        self.engine = trimtab.Engine({"defaults": {"control": control}})

    def take(self, run: int, effort: float, score: float) -> None:
        ts = 1.7e9 + TURN * self.plant.turn
        event = {"type": "score", "agent": str(run), "ts": ts, "value": score, "effort": effort}
        for output in map(msgspec.to_builtins, self.engine.feed(event)):
            if output["type"] == "action":
                self.effort[int(output["agent"])] = output["effort"]


class SimplePid(Unsteered):
    def __init__(self, plant: Plant) -> None:
        super().__init__(plant)
        fixed = {"setpoint": self.scenario.setpoint, "sample_time": None, "output_limits": (0, 1)}
        self.pids = [PID(**BEST_PID, **fixed, starting_output=start) for start in self.effort]

    def take(self, run: int, effort: float, score: float) -> None:
        self.effort[run] = self.pids[run](score, dt=1)


class PyAdrc(Unsteered):
    def __init__(self, plant: Plant) -> None:
        super().__init__(plant)
        rest = (self.scenario.setpoint, -BEST_ADRC["b0"] * self.scenario.start_effort)
        self.adrcs = [
            StateSpace(1, 1.0, **BEST_ADRC, eso_init=rest, m_lim=(0, 1)) for _ in self.effort
        ]

    def take(self, run: int, effort: float, score: float) -> None:
        self.effort[run] = self.adrcs[run](score, self.effort[run], self.scenario.setpoint)


class Limit(Unsteered):
    """Knows the response, lag and noise, and Kalman-filters the disturbance in turn order.

    It is the best linear filter, so it is no bound on others where the disturbance jumps.
    """

    def __init__(self, plant: Plant) -> None:
        super().__init__(plant)
        s = self.scenario
        self.wander = BEST_WANDER[s.name]
        self.noise = s.setpoint * (1 - s.setpoint) if s.noise_sd is None else s.noise_sd**2
        self.notches = np.linspace(0, 1, s.levels)
        self.lift = np.zeros((s.turns + 1, plant.runs))  # row t + 1 belongs to turn t
        self.seen = np.full((s.turns, plant.runs), np.nan)
        first = np.interp(0, *zip(*s.disturbance, strict=True))
        self.settled = np.full(plant.runs, first), np.full(plant.runs, s.wander_sd**2)

    def observe(self, scores: Scores) -> None:
        lift = self.lift[scores.turn + 1, scores.run]
        self.seen[scores.turn, scores.run] = scores.score - self.scenario.setpoint - lift

    def act(self) -> Floats:
        s, turn = self.scenario, self.plant.turn
        options = s.memory * self.lift[turn][:, None] + (1 - s.memory) * s.lift(self.notches)
        best = np.abs(options + self._disturbance()[:, None]).argmin(1)
        self.lift[turn + 1] = options[np.arange(self.plant.runs), best]
        return self.notches[best]

    def _disturbance(self) -> Floats:
        """Filters again from the oldest turn whose score may have been outstanding."""
        mean, variance = self.settled
        oldest = self.plant.turn - 1 - self.scenario.delay[1]
        for turn in range(max(oldest, 0), self.plant.turn):
            variance = variance + self.wander
            share = np.isfinite(self.seen[turn]) * variance / (variance + self.noise)
            mean = mean + share * np.nan_to_num(self.seen[turn] - mean)
            variance = variance * (1 - share)
            if turn == oldest:
                self.settled = mean, variance
        return mean
