"""Agents whose quality keeps falling and recovering, and a ledger of what Kafka acknowledged.

Events have no ids, so the engine cannot hide a record that the runtime applied twice. Agents share
two models, one of which keeps failing, so partitions exchange tallies and verdicts. Some agents
always have a rollout under way.
"""

import asyncio
import itertools
import json
import random
import threading
import time
from collections import Counter
from typing import Any, Self

import msgspec

from trimtab.core.arms import STEERED, rollout_point
from trimtab.streams.kafka.cluster import Cluster, fetch, send, started
from trimtab.wire.commands import Command, sign
from trimtab.wire.config.rollouts import RolloutPlan
from trimtab.wire.outputs import Action, Rollout

AGENTS = [f"agent-{number}" for number in range(12)]
CONFIG = {
    "defaults": {
        "window": "5s",
        "floor": 0.6,
        "control": {"setpoint": 0.85, "knobs": {"examples": {"from": 1, "to": 10}}},
        "rollout": {"name": "next", "knobs": {"prompt": "v2"}, "margin": 0.2},
    }
}
HARMED = AGENTS[::3]  # their rollouts are rolled back, and the others are promoted
SECRET = "operator-secret"
RELEASING = AGENTS[:4]  # these start another whenever one has ended
ROLLOUT_SECONDS = 20  # between tries to start one, which are refused while another is under way
MODEL_CYCLE, MODEL_DOWN = 300, 60  # seconds
STEP_SECONDS = 0.3
SPELL_SECONDS = 12, 30  # the shortest and the longest that an agent stays good, or bad
BAD_RECORD = b'{"type":"score","agent":"agent-0","value":7}'


class Traffic:
    """Runs in a thread while it is entered. Leaving waits until every record is acknowledged."""

    def __init__(self, cluster: Cluster, seed: int) -> None:
        self.events: Counter[str] = Counter()
        self.bad_records = 0
        self._cluster, self._random = cluster, random.Random(seed)
        self._spells = {agent: (number % 2 == 0, 0.0) for number, agent in enumerate(AGENTS)}
        self._rollouts: dict[str, Rollout | None] = {}
        self._began = time.monotonic()
        self._done = threading.Event()
        self._finished = False
        self._thread = threading.Thread(target=lambda: asyncio.run(self._run()), daemon=True)

    def __enter__(self) -> Self:
        self._thread.start()
        return self

    def __exit__(self, error_type: type | None, *_: object) -> None:
        self._done.set()
        if error_type is None:
            self._thread.join(120)
            assert self._finished, "Kafka did not acknowledge all of the traffic"

    async def _run(self) -> None:
        topic, acks = self._cluster.topics.events, []
        roster = asyncio.create_task(self._cluster.roster.run())
        async with started(self._cluster.producer(linger_ms=20)) as producer:
            operating = asyncio.gather(self._follow(), self._release(producer))
            while not self._done.is_set():
                for agent in AGENTS:
                    acks.append(await send(producer, topic, *self._record(agent)))
                await asyncio.sleep(STEP_SECONDS)
            if operating.done():
                operating.result()
            operating.cancel()
            await asyncio.gather(*acks)
        roster.cancel()
        self._finished = True

    async def _follow(self) -> None:
        async with started(self._cluster.consumer(self._cluster.topics.control)) as consumer:
            while True:
                for records in (await fetch(consumer)).values():
                    actions = (msgspec.json.decode(each.value, type=Action) for each in records)
                    self._rollouts |= {action.agent: action.rollout for action in actions}

    async def _release(self, producer: Any) -> None:
        for number in itertools.count():
            await asyncio.sleep(ROLLOUT_SECONDS if number else 2)
            plan = RolloutPlan(name=f"release-{number}", knobs={"prompt": f"r{number}"}, margin=0.2)
            for agent in RELEASING:
                order = {"op": "rollout", "step": "start", "id": plan.name, "ts": time.time()}
                record = sign(Command(agent=agent, plan=plan, **order), SECRET)
                await send(producer, self._cluster.topics.events, record, agent.encode())

    def _record(self, agent: str) -> tuple[bytes, bytes | None]:
        """A value and a key. Half of the keys are wrong or missing, so forwarding is busy."""
        key = self._random.choice([agent, agent, "someone else", None])
        if self._random.random() < 0.005:
            self.bad_records += 1
            return BAD_RECORD, None
        events = [self._event(agent) for _ in range(self._random.choice([1, 1, 4]))]
        self.events[agent] += len(events)
        return json.dumps(events if events[1:] else events[0]).encode(), key and key.encode()

    def _event(self, agent: str) -> dict[str, Any]:
        is_good, until = self._spells[agent]
        if (now := time.monotonic()) > until:
            self._spells[agent] = not is_good, now + self._random.uniform(*SPELL_SECONDS)
        event: dict[str, Any] = {"agent": agent}
        if (kind := self._random.random()) < 0.3:
            model = f"model-{AGENTS.index(agent) % 2}"
            event |= {"type": "call", "model": model, "tokens_in": 100, "latency": 0.5}
            is_down = model == "model-0" and (self._began - now) % MODEL_CYCLE < MODEL_DOWN
            return event | {"error": "retryable"} if is_down else event
        event["conversation"] = conversation = f"c{self._random.getrandbits(32)}"
        rollout, event["arm"] = self._rollouts.get(agent), STEERED
        if rollout and rollout_point(agent, rollout.name, conversation) < rollout.share:
            event["arm"] = rollout.name
        if kind < 0.4:
            return event | {"type": "turn"}
        value = self._random.uniform(0.8, 1) if is_good else self._random.uniform(0.2, 0.5)
        value *= 0.3 if agent in HARMED and event["arm"] != STEERED else 1
        return event | {"type": "score", "value": round(value, 3)}
