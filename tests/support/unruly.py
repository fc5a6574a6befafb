"""A seeded, unruly log that exercises every processor and most alerts."""

import random

import msgspec

from tests.support.engine import DAY, SECRET, START
from trimtab.wire.commands import Command, sign
from trimtab.wire.records import TICK_RECORD

KNOBS = {
    "examples": {"from": 1, "to": 10},
    "temperature": {"from": 0.9, "to": 0.2, "band": [0, 0.5]},
    "model": {"values": ["small", "large"], "band": [0.6, 1]},
}
CONFIG = {
    "defaults": {"floor": 0.6, "limits": {"ids": 200, "turns": 100}},
    "agents": {
        "steered": {
            "control": {"setpoint": 0.8, "knobs": KNOBS},
            "budget": {"calls": 5, "repeats": 3},
        },
        "classical": {"control": {"setpoint": 0.8, "law": "pid", "knobs": KNOBS}},
        "panel": {"group": {"members": ["a", "b", "c"], "timeout": "20s"}},
    },
}
AGENTS = ["steered", "classical", "panel", "unconfigured 客服"]


def task(rng, agent, name, sick):
    common = {"agent": agent, "trace": name, "turn": name, "conversation": f"c{rng.randrange(300)}"}
    common |= {"segment": rng.choice("xyz"), "version": "v2" if sick else "v1"}
    error = "rate_limit" if rng.random() < (0.3 if sick else 0.02) else None
    yield "call", common | {"tokens_in": 900, "cost": 0.01, "latency": rng.random(), "error": error}
    for _ in range(4 if sick and rng.random() < 0.3 else 1):
        cut = "silent" if sick and rng.random() < 0.5 else None
        yield "tool", common | {"tool": "search", "args": "q", "size": 90, "truncated": cut}
    yield "gate", common | {"gate": "form", "verdict": "blocked" if error else "pass"}
    yield "memory", common | {"op": rng.choice(["admit", "cite"]), "item": f"m{rng.randrange(9)}"}
    yield "turn", common | {"id": name, "index": rng.randint(1, 12), "latency": rng.random()}
    yield "score", common | {"value": rng.betavariate(*((4, 6) if sick else (12, 3)))}
    yield "score", {"agent": agent, "anchor": f"a{rng.randrange(30)}", "value": 0.6 - 0.2 * sick}
    for member in rng.sample("abc", rng.choice([2, 3, 3, 3])):
        answer = "right" if rng.random() < (0.4 if sick and member == "c" else 0.9) else member
        yield "vote", common | {"round": name, "member": member, "answer": answer}
    if rng.random() < 0.5:
        success = rng.random() < (0.4 if sick else 0.8)
        yield "outcome", common | {"success": success, "round": name, "answer": "right"}


def log(seed, tasks=1600):
    """Pairs of arrival and record. The first half is backfilled; then all fall sick and recover."""
    rng, now = random.Random(seed), START
    for number in range(tasks):
        progress, agent = number / tasks, rng.choice(AGENTS)
        history = {"ts": START - (0.5 - progress) * 20 * DAY} if progress < 0.5 else {}
        now += 0.01 if history else rng.expovariate(1 / 3)
        for kind, fields in task(rng, agent, f"t{number}", 0.6 < progress < 0.85):
            record = msgspec.json.encode({"type": kind, **history, **fields})
            for _ in range(2 if rng.random() < 0.02 else 1):
                yield now, record[:-2] if rng.random() < 0.002 else record
        if rng.random() < 0.2:
            yield now + 0.001, TICK_RECORD
        if not history and rng.random() < 0.01:
            op = rng.choice(["pause", "resume", "set", "accept"])
            more = {"effort": rng.random(), "duration": 60.0} if op == "set" else {}
            command = Command(op=op, agent=agent, id=f"command{number}", ts=now, **more)
            yield now, sign(command, SECRET)
