"""A simulated agent that follows its actions, for tests of the controller."""

import random

from tests.support.engine import Bench

KNOBS = {"examples": {"from": 0, "to": 14}}
START = 0.2


def steered(control=None, **settings):
    """A config in which agent `a` is held at 0.85."""
    control = {"setpoint": 0.85, "knobs": KNOBS} | (control or {})
    return {"agents": {"a": {"control": control, **settings}}}


class Rig(Bench):
    """Quality is `level + gain * (effort - START)`. A turn takes ten seconds."""

    def __init__(self, config=None, *, level=0.85, gain=0.4, noise=0.04, seed=0):
        super().__init__(config or steered())
        self.level, self.gain, self.noise, self.random = level, gain, noise, random.Random(seed)

    @property
    def action(self):
        """As a client would see it: None if there is none to apply."""
        action = next((o for o in reversed(self.outputs) if hasattr(o, "seq")), None)
        live = action and not action.shadow and self.now < action.ts + action.ttl
        return action if live else None

    @property
    def effort(self):
        action = self.action
        return START if action is None or action.effort is None else action.effort

    @property
    def quality(self):
        return self.level + self.gain * (self.effort - START)

    @property
    def control(self):
        return self.report().control

    def judged(self, quality):
        return min(max(self.random.gauss(quality, self.noise), 0.0), 1.0)

    def run(self, turns, *, bias=0.0, each=None, **fields):
        """Score `turns` turns, calling `each(effort)` in every one. Returns their efforts."""
        efforts = []
        for _ in range(turns):
            efforts.append(effort := self.effort)
            score = self.judged(self.quality + bias)
            if each:
                each(effort)
            self.score(score, **{"effort": effort, **fields})
            self.wait(10)
        return efforts
