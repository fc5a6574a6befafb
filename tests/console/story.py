"""Twelve simulated days of a small fleet, which end with something for every view to show."""

import itertools
import random
import time

from tests.support.panel import Panel
from trimtab import Engine
from trimtab.console.recording import Recording
from trimtab.core.units import DAY, HOUR
from trimtab.wire.outputs import Action

KNOBS = {
    "examples": {"from": 1, "to": 10},
    "model": {"values": ["small", "large"], "band": [0, 1]},
}
STEERED = {"defaults": {"floor": 0.7, "control": {"setpoint": 0.85, "knobs": KNOBS}}}
TOKENS = {"TRIMTAB_AGENT_TOKEN": "for-agents", "TRIMTAB_OPERATOR_TOKEN": "for-operators"}
PROMPT = "import trimtab.processors.engine.agent as a; a.BUSY_TICK = a.MUTE = 1.0"
MEMBERS = list("abcdefghi")
CONFIG = {
    "agents": {
        "support": {"control": {"setpoint": 0.85, "knobs": KNOBS}, "floor": 0.7},
        "review-panel": {"group": {"members": MEMBERS}},
    }
}
TROUBLE = 14 * HOUR  # before the end
STEP = 240  # seconds between the turns of each agent


def scores(agent, mean, n=40):
    base = {"type": "score", "agent": agent}
    return [base | {"value": mean + i % 3 / 50, "trace": f"t{i}"} for i in range(n)]


def month_of_scores(agent, fall=0.0):
    """Up to two hours ago. They `fall` for the last two days."""
    draw, now, base = random.Random(1), time.time(), {"type": "score", "agent": agent}
    return [
        base | {"ts": now - age, "value": 0.8 - fall * (age < 2 * DAY) + draw.uniform(-0.1, 0.1)}
        for age in range(30 * DAY, 2 * HOUR, -1200)
    ]


class Story:
    """`support` hides a bad release with effort, `search` shows one, and a panel splits."""

    def __init__(self, end, days=12, seed=0):
        self.start, self.end = end - days * DAY, end
        self.random, self.panel = (
            random.Random(seed),
            Panel(seed, skill=dict.fromkeys(MEMBERS, 0.85)),
        )
        self.effort, self.ids, self.events = 0.2, itertools.count(), []

    def published(self):
        """What a service would publish: every output, and reports along the way."""
        engine = self.engine = Engine(CONFIG)
        for step, ts in enumerate(range(int(self.start), int(self.end), STEP)):
            late = ts > self.end - TROUBLE
            for event in self._events(ts, late):
                self.events.append(event)
                for output in engine.feed(event):
                    if isinstance(output, Action) and output.agent == "support":
                        self.effort = output.effort
                    yield output
            if step % (2 if ts > self.end - 3 * TROUBLE else 30) == 0:
                yield from engine.reports()
        yield from engine.reports()

    def write(self, path, title="story"):
        recording = Recording(title)
        for output in self.published():
            recording.add(output)
        for agent in self.engine._partition.agents.values():
            recording.add_curves(agent)
        recording.write(path)

    def _events(self, ts, late):
        version = "v42" if late else "v41"
        steered = 0.85 + 0.35 * (self.effort - 0.2) - 0.17 * late
        yield from self._turn("support", ts, steered, version=version, effort=self.effort)
        yield from self._turn("search", ts, 0.8 - 0.15 * late, version=version)
        item = self.random.randrange(40)
        anchor = {"anchor": f"item-{item}", "value": self._near(0.4 + item / 100, 400)}
        yield {"type": "score", "agent": "search", "judge": "gpt-judge", "ts": ts, **anchor}
        self.panel.skill["i"] = 0.2 if late else 0.85
        for vote in self.panel.events():
            yield vote | {"agent": "review-panel", "ts": ts}

    def _turn(self, agent, ts, quality, **fields):
        draw, name = self.random, f"t-{next(self.ids)}"
        index, effort = draw.randint(1, 12), fields.get("effort", 0.2)
        common = {"agent": agent, "trace": name, "ts": ts, "version": fields["version"]}
        thinking = draw.lognormvariate(effort, 0.2)
        lookup = {"tool": "lookup", "latency": 0.4, "ts": ts - thinking}
        failed = {"error": "retryable"} if draw.random() < 0.03 else {}
        yield common | {"type": "tool", **lookup, **failed}
        yield common | {"type": "call", "model": "small", "latency": thinking, "cost": effort / 50}
        turn = {"id": name, "index": index, "latency": thinking + 0.5, **fields}
        yield common | {"type": "turn", **turn}
        value = self._near(quality - 0.004 * (index - 6), 14)
        yield common | {"type": "score", "turn": name, "judge": "gpt-judge", "value": value}

    def _near(self, mean, sureness):
        mean = min(mean, 0.97)
        return self.random.betavariate(sureness * mean, sureness * (1 - mean))
