"""The traffic that every speed figure is measured on, and the config that turns everything on.

A task is two model calls, two tool calls, a turn and two scores; every third also has a round of
three votes. That is 25% each of calls, tools and scores, and 12.5% each of turns and votes.
"""

import random
from collections.abc import Iterator
from itertools import count
from typing import Any

from trimtab.core.units import DAY
from trimtab.processors.engine.partition import Partition
from trimtab.wire.config.loader import load_config
from trimtab.wire.outputs import Action
from trimtab.wire.records import encode_event

HISTORY_DAYS, HISTORY_TASKS_PER_DAY = 40, 201
HISTORY_EVENTS = HISTORY_DAYS * HISTORY_TASKS_PER_DAY * 8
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


def live(agents: int, seed: int = 1) -> Iterator[Event]:
    """Without end, and undated. Agents take turns event by event, as busy ones would."""
    rng = random.Random(seed)

    def work(agent: int) -> Iterator[Event]:
        for number in count(agent):
            yield from task(rng, agent_name(agent), number)

    streams = [work(agent) for agent in range(agents)]
    while True:
        for stream in streams:
            yield {name: value for name, value in next(stream).items() if value is not None}


def mature_state(now: float, horizons_full: bool = True) -> dict[str, bytes]:
    """The stored keys of one agent after 40 days of this traffic, ending at `now`.

    Without `horizons_full`, those days had no ids or traces to remember: only baselines are full.
    """
    blank = {} if horizons_full else dict.fromkeys(["id", "turn", "trace"])
    partition, rng = Partition(load_config(CONFIG)), random.Random(0)
    tasks = HISTORY_DAYS * HISTORY_TASKS_PER_DAY
    effort = None
    for number in range(tasks):
        ts = now - (tasks - number) * DAY / HISTORY_TASKS_PER_DAY
        for event in task(rng, agent_name(0), number, effort):
            partition.apply(
                encode_event(event | blank | {"ts": ts}), None, partition.state.offset + 1
            )
        for output in partition.outputs:
            effort = output.effort if isinstance(output, Action) else effort
        partition.outputs.clear()
    partition.state.offset = -1
    return {key: value for key, value in partition.checkpoint().items() if value is not None}


def copied(state: dict[str, bytes], agents: list[str]) -> dict[str, bytes]:
    """That state for each of `agents`: learning it for every one would take hours."""
    original = f"agent/{agent_name(0)}"
    copies = {
        key.replace(original, f"agent/{agent}"): value
        for agent in agents
        for key, value in state.items()
        if key.endswith(original)
    }
    return {"partition": state["partition"], **copies}
