"""Agents whose quality keeps falling and recovering, and a ledger of what Kafka acknowledged.

Events have no ids, so the engine cannot hide a record that the runtime applied twice.
"""

import asyncio
import json
import random
import threading
import time
from collections import Counter
from typing import Any, Self

from trimtab.streams.kafka.cluster import Cluster, send, started

AGENTS = [f"agent-{number}" for number in range(12)]
CONFIG = {
    "defaults": {
        "window": "5s",
        "floor": 0.6,
        "control": {"setpoint": 0.85, "knobs": {"examples": {"from": 1, "to": 10}}},
        "rollout": {"name": "next", "knobs": {"prompt": "v2"}, "margin": 0.2},
    }
}
CANDIDATE_SHARE = 0.25  # of scores, whatever the action says
HARMED = AGENTS[::3]  # their rollouts are rolled back, and the others are promoted
STEP_SECONDS = 0.1
SPELL_SECONDS = 12, 30  # the shortest and the longest that an agent stays good, or bad
BAD_RECORD = b'{"type":"score","agent":"agent-0","value":7}'


class Traffic:
    """Runs in a thread while it is entered. Leaving waits until every record is acknowledged."""

    def __init__(self, cluster: Cluster, seed: int) -> None:
        self.events: Counter[str] = Counter()
        self.bad_records = 0
        self._cluster, self._random = cluster, random.Random(seed)
        self._spells = {agent: (number % 2 == 0, 0.0) for number, agent in enumerate(AGENTS)}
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
        async with started(self._cluster.producer(linger_ms=20)) as producer:
            while not self._done.is_set():
                for agent in AGENTS:
                    acks.append(await send(producer, topic, *self._record(agent)))
                await asyncio.sleep(STEP_SECONDS)
            await asyncio.gather(*acks)
        self._finished = True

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
        if self._random.random() < 0.3:
            return {"type": "call", "agent": agent, "tokens_in": 100, "latency": 0.5}
        value = self._random.uniform(0.8, 1) if is_good else self._random.uniform(0.2, 0.5)
        if self._random.random() < CANDIDATE_SHARE:
            value *= 0.3 if agent in HARMED else 1
            return {"type": "score", "agent": agent, "value": round(value, 3), "arm": "next"}
        return {"type": "score", "agent": agent, "value": round(value, 3)}
