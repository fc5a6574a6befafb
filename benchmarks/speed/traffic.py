"""The traffic that every speed figure is measured on, and the config that turns everything on.

A task is two model calls, two tool calls, a turn and two scores; every third also has a round of
three votes. That is 25% each of calls, tools and scores, and 12.5% each of turns and votes.

Run as a module, it prints a learnt agent's states. Other releases do that too, each in its format.
"""

import pickle
import random
import sys
import time
from collections.abc import Iterable, Iterator
from itertools import count, groupby
from typing import Any

import trimtab
from trimtab.wire.records import encode_event

HISTORY_DAYS, HISTORY_TASKS_PER_DAY = 40, 201
BUSY_TASKS, BUSY_GAP = 375, 1.6  # the history ends with ten to twenty busy minutes
HISTORY_EVENTS = (HISTORY_DAYS * HISTORY_TASKS_PER_DAY + BUSY_TASKS) * 8
VARIANTS = 20
TENANTS = 60
MEMBERS = ["a", "b", "c"]
SEGMENTS = ["billing", "returns", "shipping", "other"]

CONFIG = {
    "defaults": {
        "floor": 0.6,
        "quality": {"helpfulness": 0.7, "rules": 0.3},
        "control": {"setpoint": 0.8, "knobs": {"examples": {"from": 1, "to": 10}}},
        "budget": {"calls": 30, "tools": 20, "tokens": 200_000, "seconds": 300, "repeats": 3},
        "group": {"members": MEMBERS},
    }
}

Event = dict[str, Any]


def agent_name(number: int) -> str:
    return f"agent-{number:04}"


def attributes(rng: random.Random, tenants: int) -> dict[str, str]:
    tenant = int((tenants + 1) ** rng.random())
    return {
        "tenant": f"t{tenant}",
        "tier": ("enterprise", "pro", "free")[tenant % 3],
        "language": rng.choices(["en", "de", "fr", "es", "ja"], [12, 3, 2, 2, 1])[0],
        "channel": rng.choices(["chat", "voice"], [7, 3])[0],
        "region": rng.choices(["us", "eu", "ap"], [11, 6, 3])[0],
        "user": f"u{rng.randrange(50_000)}",
    }


def task(
    rng: random.Random, agent: str, number: int, effort: float | None = None
) -> Iterator[Event]:
    """Ids are as long as the client's, and each trace id is OpenTelemetry's length."""

    def event(kind: str, **fields: Any) -> Event:
        return {"type": kind, "id": f"{rng.getrandbits(80):020x}", **common, **fields}

    turn = f"{rng.getrandbits(80):020x}"
    common = {"agent": agent, "trace": f"{rng.getrandbits(128):032x}", "version": "1.4.2"}
    common |= {"conversation": f"c-{number // 4}", "segment": rng.choice(SEGMENTS)}
    for _ in range(2):
        yield event(
            "call",
            turn=turn,
            model="small",
            latency=round(rng.lognormvariate(0, 0.4), 3),
            tokens_in=rng.randrange(500, 3000),
            tokens_out=rng.randrange(20, 300),
            cost=round(rng.uniform(0.001, 0.004), 5),
            error="retryable" if rng.random() < 0.01 else None,
        )
        yield event(
            "tool",
            turn=turn,
            tool=rng.choice(["search", "lookup", "refund"]),
            args=f"{rng.getrandbits(64):016x}",
            result=f"{rng.getrandbits(64):016x}",
            status="error" if rng.random() < 0.02 else "ok",
            latency=round(rng.lognormvariate(-2, 0.5), 3),
            size=rng.randrange(100, 5000),
        )
    latency = round(rng.lognormvariate(1, 0.3), 3)
    yield event("turn", id=turn, index=number % 4 + 1, effort=effort, latency=latency)
    quality = 0.8 if effort is None else 0.76 + 0.2 * effort
    helpfulness = round(rng.betavariate(15 * quality, 15 * (1 - quality)), 3)
    rules = float(rng.random() < quality)
    yield event("score", turn=turn, metric="helpfulness", judge="model", value=helpfulness)
    yield event("score", turn=turn, metric="rules", judge="checks", value=rules)
    if number % 3 == 0:
        for member in MEMBERS:
            answer = "yes" if rng.random() < 0.85 else "no"
            yield event("vote", round=turn, member=member, answer=answer, confidence=0.8)


def batches(
    rng: random.Random, agent: str, number: int, effort: float | None = None
) -> Iterator[list[Event]]:
    """A task as the client sends it, with six attributes on each event.

    Each call and tool call ends alone, a turn ends with its scores, and votes come together.
    """
    six = {"attributes": attributes(random.Random(number // 4), TENANTS)}  # by conversation
    events = (
        {name: value for name, value in event.items() if value is not None} | six
        for event in task(rng, agent, number, effort)
    )
    for _, together in groupby(events, lambda event: event["type"].replace("score", "turn")):
        yield list(together)


def record(events: Iterable[Event], ts: float) -> bytes:
    return b"[%b]" % b",".join(encode_event(event | {"ts": ts}) for event in events)


def live(agents: list[str], seed: int = 1) -> Iterator[list[Event]]:
    """Without end, and undated. Agents take turns batch by batch, each at its own step."""
    rng = random.Random(seed)

    def work(agent: str) -> Iterator[list[Event]]:
        for number in count(rng.randrange(10**6)):
            yield from batches(rng, agent, number)

    streams = [work(agent) for agent in agents]
    for stream in streams:
        for _ in range(rng.randrange(16)):  # the batches of three tasks
            next(stream)
    while True:
        yield from map(next, streams)


def mature_states(now: float) -> list[dict[str, bytes]]:
    """The stored keys of one agent after 40 days of this traffic, ending at `now`, in VARIANTS.

    Their last minutes differ, or a fleet of copies would do all its periodic work at one moment.
    """
    model, rng = trimtab.Engine(CONFIG)._partition, random.Random(0)
    kind = type(model)  # its module differs between releases
    tasks, gap = HISTORY_DAYS * HISTORY_TASKS_PER_DAY, 86_400 / HISTORY_TASKS_PER_DAY
    quiet = (now - 2 * BUSY_TASKS * BUSY_GAP - left * gap for left in range(tasks, 0, -1))
    learnt, effort = _learn(kind(model.config), rng, enumerate(quiet), None, is_busy=False)
    states = []
    for variant in range(VARIANTS):
        gap = BUSY_GAP * (1 + variant / VARIANTS)
        busy = enumerate((now - left * gap for left in range(BUSY_TASKS, 0, -1)), tasks)
        changes, _ = _learn(kind(model.config, learnt), rng, busy, effort, is_busy=True)
        states.append({k: v for k, v in (learnt | changes).items() if v is not None})
    return states


def _learn(
    partition: Any,
    rng: random.Random,
    tasks: Iterable[tuple[int, float]],
    effort: float | None,
    is_busy: bool,
) -> tuple[dict[str, Any], float | None]:
    for number, ts in tasks:
        for events in batches(rng, agent_name(0), number, effort):
            if is_busy and events[-1].get("metric") == "rules":
                # Or its luck, copied to many agents, would look like a cause that they share.
                events[-1]["value"] = float(number % 5 > 0)
            partition.apply(record(events, ts), None, partition.state.offset + 1)
        for output in partition.outputs:
            effort = getattr(output, "effort", effort)
        partition.outputs.clear()
    partition.state.offset = -1
    return partition.checkpoint(), effort


def copied(states: list[dict[str, bytes]], agents: list[str]) -> dict[str, bytes]:
    """One of those states for each of `agents`: learning it for every one would take hours."""
    original = f"agent/{agent_name(0)}"
    copies = {
        key.replace(original, f"agent/{agent}"): value
        for agent in agents
        for key, value in states[int(agent.rpartition("-")[2]) % VARIANTS].items()
        if key.endswith(original)
    }
    return {"partition": states[0]["partition"], **copies}


if __name__ == "__main__":
    pickle.dump(mature_states(time.time()), sys.stdout.buffer)
