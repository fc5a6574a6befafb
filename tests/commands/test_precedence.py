"""Any sequence of commands, expiries and restarts leaves each conversation as the table says.

The model keeps every command whole, and works the answer out from them afresh at each step.
"""

import math
import random

import pytest

from tests.support.engine import Bench
from trimtab.client.control import apply_action
from trimtab.client.rollouts import apply_rollout
from trimtab.processors.actions.arbiter import Proposal
from trimtab.wire.outputs import Rollout

DEFAULTS = {"examples": -1, "prompt": "own", "depth": -1, "model": "own"}
KNOBS = {"examples": {"from": 0, "to": 10}, "prompt": {"values": ["p0", "p1", "p2"]}}
MEMBER = {"control": {"knobs": {"depth": {"from": 0, "to": 10}}}}
LOOP_OF = {"examples": "", "prompt": "", "depth": "m", "model": None}
VALUES = {"examples": range(11), "prompt": ["p0", "p1"], "depth": range(11), "model": ["a", "b"]}
START = 0.2
STEPS = 60


def mapped(loop, effort):
    if loop:
        return {"depth": round(10 * effort)}
    return {"examples": round(10 * effort), "prompt": f"p{min(int(3 * effort), 2)}"}


class Model:
    def __init__(self, shadow):
        self.shadow, self.safety, self.rollout = shadow, "normal", False
        self.given = []  # [thing, value, loops, end, by], oldest first
        self.efforts = {"": START, "m": START}  # the controller's

    def take(self, op, now, by, member=None, duration=None, **asked):
        loops, end = {member} if member else {"", "m"}, now + (duration or math.inf)
        if op == "resume":
            left = [[t, v, on - loops, e, b] for t, v, on, e, b in self.given]
            self._change([each for each in left if member and (each[2] or not self._had(each))])
            return
        things = {"pause": None} if op == "pause" else asked.pop("knobs", {}) | asked
        for thing, value in things.items():
            on = loops if thing in ("pause", "effort") else loops & {LOOP_OF.get(thing)}
            self.given.append([thing, value, on, end, by])

    def expire(self, now):
        self._change([each for each in self.given if each[3] > now])

    def latest(self, thing, loop=None):
        found = [v for t, v, on, *_ in self.given if t == thing and (loop is None or loop in on)]
        return found[-1] if found else None

    def is_held(self, loop, by_set=False):
        return any(loop in on and not (by_set and t == "pause") for t, _, on, *_ in self.given)

    def effort(self, loop):
        if (effort := self.latest("effort", loop)) is not None:
            return effort
        return START if self.shadow and self.is_held(loop, by_set=True) else self.efforts[loop]

    def knobs(self):
        """What a member's turn runs outside arms and rollouts."""
        knobs = dict(DEFAULTS)
        for loop in self.efforts:
            if not self.shadow or self.is_held(loop, by_set=True):
                knobs |= mapped(loop, self.effort(loop))
        return knobs | {k: self.latest(k) for k in DEFAULTS if self.latest(k) is not None}

    def _had(self, given):
        """Whether it was ever on a loop."""
        return given[0] in ("pause", "effort") or LOOP_OF.get(given[0]) is not None

    def _change(self, given):
        """A controller that gets its loop back carries on from the effort in force."""
        was = {loop: self.effort(loop) for loop in self.efforts}
        self.given = given
        self.efforts |= {loop: effort for loop, effort in was.items() if not self.is_held(loop)}


def a_command(rng):
    op = rng.choice(["pause", "set", "set", "set", "set", "resume"])
    fields = {"member": "m"} if rng.random() < 0.25 else {}
    if op != "resume" and rng.random() < 0.7:
        fields["duration"] = 4 * rng.randint(1, 90)
    if op == "set":
        things = ["effort", "depth"] if "member" in fields else ["effort", "mode", *DEFAULTS]
        for thing in rng.sample(things, rng.randint(1, 2)):
            if thing in VALUES:
                fields.setdefault("knobs", {})[thing] = rng.choice(VALUES[thing])
            else:
                modes = ["normal", "read_only", "halted"]
                fields[thing] = rng.choice(modes) if thing == "mode" else rng.randint(0, 10) / 10
    return op, fields


def check(bench, model):
    arbiter = bench.partition.agents["a"].arbiter
    action = arbiter.state.action
    things = {thing for thing, *_ in model.given}
    assert bench.now < action.ts + action.ttl
    assert action.mode == (model.latest("mode") or model.safety)
    assert bool(action.arms) == (not things - {"mode"})
    assert bool(arbiter.pause()) == ("pause" in things)
    assert bool(arbiter.ramp_hold()) == ("pause" in things or action.mode != "normal")

    by_effort = {k for k, loop in LOOP_OF.items() if model.latest("effort", loop) is not None}
    fixed = (things | by_effort - {"model"}) & DEFAULTS.keys()
    moved = {"prompt": "p9", "model": "new"} if model.rollout else {}
    moved = {name: value for name, value in moved.items() if name not in fixed}
    assert (action.rollout.knobs if action.rollout else {}) == moved
    arms = set()
    for conversation in map(str, range(12)):
        if action.rollout:
            knobs, _, arm = apply_rollout(action, True, DEFAULTS, "m", conversation, {})
        else:
            knobs, _, arm = apply_action(action, DEFAULTS, "m", conversation)
        arms.add(arm)
        if arm != "try":
            assert knobs == model.knobs() | (moved if arm == "next" else {})
    assert ("try" in arms) == (bool(action.arms) and not model.shadow)
    assert ("next" in arms) == bool(moved)

    for hold in bench.report().holds:
        thing = hold.knob or hold.kind
        (own_end,) = [end for t, _, _, end, by in model.given if (t, by) == (thing, hold.by)]
        ends = [end for t, value, _, end, _ in model.given if (t, value) == (thing, hold.value)]
        assert own_end <= (hold.until or math.inf) <= max(ends)
    assert {hold.knob or hold.kind for hold in bench.report().holds} == things


@pytest.mark.parametrize("shadow", [False, True])
@pytest.mark.parametrize("seed", range(12))
def test_the_action_follows_the_table(seed, shadow):
    arms = {"try": {"share": 0.3, "knobs": {"prompt": "p2"}}}
    control = {"knobs": KNOBS, "arms": arms, "shadow": shadow, "steps": 11}
    bench = Bench({"agents": {"a": {"control": control, "members": {"m": MEMBER}}}})
    rng, model = random.Random(seed), Model(shadow)
    bench.send("turn", knob_types={"model": "string"})

    def propose(loop, effort):
        arbiter = bench.partition.agents["a"].arbiter
        assert bool(arbiter.hold_on(loop)) == model.is_held(loop)
        if not model.is_held(loop):
            model.efforts[loop] = effort
            arbiter.propose_effort(loop, Proposal(effort, mapped(loop, effort), shadow), "a test")

    for loop in model.efforts:
        propose(loop, 0.5)
    for step in range(STEPS):
        arbiter, draw = bench.partition.agents["a"].arbiter, rng.random()
        if draw < 0.45:
            op, fields = a_command(rng)
            audit = bench.command(op, by=f"u{step}", **fields)[-1]
            assert audit.applied or op == "resume", audit.result
            model.take(op, bench.now, f"u{step}", **fields)
        elif draw < 0.7:
            for _ in range(rng.randint(1, 30)):
                bench.wait(4)
                model.expire(bench.now)
        elif draw < 0.8:
            bench.partition.agents["a"].dirty = True  # the test's own proposals pass no event
            bench.restart()
        elif draw < 0.9:
            propose(rng.choice(["", "m"]), rng.randint(0, 10) / 10)
        elif draw < 0.95:
            model.safety = rng.choice(["normal", "read_only"])
            arbiter.propose_mode(model.safety, bench.now + 3600, "a test")
        else:
            model.rollout = not model.rollout
            knobs = {"prompt": "p9", "model": "new"}
            rollout = Rollout(name="next", knobs=knobs, share=0.4, state="ramping")
            arbiter.propose_rollout(rollout if model.rollout else None, "a test")
        check(bench, model)
