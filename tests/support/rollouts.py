"""An agent that follows its actions as the real client does, in simulated time."""

import random
from collections import deque

from tests.support.engine import Bench
from trimtab.client.control import apply_action
from trimtab.client.rollouts import apply_rollout
from trimtab.wire.outputs import Action

KNOBS = {"prompt": "v1", "model": "usual", "examples": 3}
PLAN = {"name": "next", "knobs": {"prompt": "v2"}}
SPARE = {"name": "spare", "knobs": {"model": "cedar"}}


def config(**settings):
    return {"agents": {"a": settings}}


def worse_by(loss):
    return lambda knobs, task: 0.8 - loss * (knobs["prompt"] == "v2")


class Talker(Bench):
    """`quality`, `failing` and `cost` take the knobs and the task. A judge is `lag` late."""

    def __init__(self, settings=None, seed=0, **habits):
        super().__init__(config(**settings or {}))
        self.random, self.action, self.turns, self._unjudged = (
            random.Random(seed),
            None,
            [],
            deque(),
        )
        self.quality, self.failing, self.cost = worse_by(0), lambda *_: 0, None
        self.tasks, self.gap, self.lag, self.noise, self.mood = ["any"], 20, 0, 0.05, 0.0
        self.length, self.old_clients, self.old_bonus = 1, 0.0, 0.0
        self.latency = lambda knobs: None
        vars(self).update(habits)

    def append(self, record):
        new = super().append(record)
        self.action = next((o for o in reversed(new) if isinstance(o, Action)), self.action)
        return new

    @property
    def rollout(self):
        return self.action and self.action.rollout

    @property
    def state(self):
        return self.rollout and self.rollout.state

    @property
    def steps(self):
        return [a.reason for a in self.actions if not a.reason.startswith("renewed")]

    def order(self, step, **fields):
        return self.command("rollout", step=step, **fields)[-1]

    def talk(self, conversations):
        for _ in range(conversations):
            name, task = f"c{len(self.turns)}", self.random.choice(self.tasks)
            is_old, mood = self.random.random() < self.old_clients, self.random.gauss(0, self.mood)
            for _ in range(self.length):
                self._turn(name, task, is_old, mood + self.old_bonus * is_old)
        return self

    def until(self, *states, most=3000):
        for _ in range(most):
            if self.talk(1).state in states:
                return self
        raise AssertionError(f"still {self.state} after {self.steps}")

    def _turn(self, conversation, task, is_old, lift):
        turn, attributes = f"t{len(self.turns)}", {"task": task}
        if self.rollout and not is_old:
            chosen = apply_rollout(self.action, True, KNOBS, None, conversation, attributes)
        else:
            chosen = apply_action(self.action, KNOBS, None, conversation)
        knobs, effort, arm = chosen
        self.turns.append(knobs)
        error = "retryable" if self.random.random() < self.failing(knobs, task) else None
        self.now += self.gap
        if self.cost:
            self.send("call", trace=turn, cost=self.cost(knobs, task), error=error)
        echo = {"arm": "steered" if is_old else arm, "effort": effort, "attributes": attributes}
        echo["latency"] = self.latency(knobs)
        self.send("turn", id=turn, trace=turn, conversation=conversation, error=error, **echo)
        if self.quality and not error:
            value = self.random.gauss(self.quality(knobs, task) + lift, self.noise)
            self._unjudged.append((self.now + self.lag, turn, min(max(value, 0), 1)))
        while self._unjudged and self._unjudged[0][0] <= self.now:
            _, turn, value = self._unjudged.popleft()
            self.score(value, turn=turn, ts=self.now)
