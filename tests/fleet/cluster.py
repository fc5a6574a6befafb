"""Several partitions that pass forwards to each other, and simulated agents to feed them."""

import random

import msgspec

from tests.support.engine import SECRET, START
from trimtab.processors.engine.partition import Partition
from trimtab.wire.commands import Command, sign
from trimtab.wire.config.loader import load_config
from trimtab.wire.export import Logged
from trimtab.wire.outputs import Alert, Reject
from trimtab.wire.records import TICK_RECORD
from trimtab.wire.topics import home_partition

# Each agent's model and judge. Every model meets both judges.
CROSSED = {f"a{n}": ("birch" if n < 4 else "alder", ("critic", "referee")[n % 2]) for n in range(8)}


def healthy(agent, model, judge):
    """A fault gives the fields that it changes: `quality`, `failing`, `seconds`, `tool_failing`."""
    return {}


class Cluster:
    def __init__(self, agents=CROSSED, partitions=1, config=None, copies=1):
        self.agents, self.now, self.outputs = agents, START, []
        self.logs = [[] for _ in range(partitions)]
        self._stored = [{} for _ in range(partitions)]
        self._config, self._copies, self._random = load_config(config), copies, random.Random(0)
        self.partitions = [self._open(number) for number in range(partitions)]

    def run(self, seconds, every, fault=healthy, turns=1):
        """Each agent takes so many turns at each step, and then every partition ticks."""
        for _ in range(round(seconds / every)):
            self.now += every
            for agent, (model, judge) in self.agents.items():
                state = fault(agent, model, judge)
                events = [e for _ in range(turns) for e in self._turn(agent, model, judge, **state)]
                self.append(self.home(agent), msgspec.json.encode(events))
            for number in range(len(self.partitions)):
                self.append(number, TICK_RECORD)
        return self

    def append(self, number, record):
        partition, log = self.partitions[number], self.logs[number]
        log.append(Logged.of(number, len(log), self.now, record))
        partition.apply(record, self.now, len(log) - 1)
        assert not [o for o in partition.outputs if type(o) is Reject and "internal" in o.reason]
        self.outputs += partition.outputs
        partition.outputs.clear()
        forwards = partition.forwards.copy()
        partition.forwards.clear()
        for forward in forwards * self._copies:
            self.append(forward.partition, forward.record)

    def command(self, op, agent, **fields):
        command = Command(op=op, agent=agent, id=f"c{len(self.outputs)}", ts=self.now, **fields)
        self.append(self.home(agent), sign(command, SECRET))

    def restart(self):
        for number, stored in enumerate(self._stored):
            stored |= self.partitions[number].checkpoint()
            self.partitions[number] = self._open(number)

    def home(self, agent):
        return home_partition(agent, len(self.partitions))

    def report(self, agent):
        return self.partitions[self.home(agent)].report(agent)

    def alerts(self, name="SharedCause", state="firing"):
        return [o for o in self.outputs if type(o) is Alert and (o.name, o.state) == (name, state)]

    def firing(self, name="SharedCause"):
        return {a.agent: a for p in self.partitions for a in p.firing() if a.name == name}

    def named(self):
        return {agent: alert.labels["shared"] for agent, alert in self.firing().items()}

    def _open(self, number):
        stored = {key: value for key, value in self._stored[number].items() if value is not None}
        return Partition(self._config, stored, number=number, of=len(self.logs), secret=SECRET)

    def _turn(self, agent, model, judge, quality=0.8, failing=0.01, seconds=1, tool_failing=None):
        draw = self._random
        name = f"{draw.getrandbits(48):x}"
        base = {"agent": agent, "turn": name}
        error = {"error": "retryable"} if draw.random() < failing else {}
        latency = seconds * draw.lognormvariate(0, 0.4)
        yield base | {"type": "call", "model": model, "latency": latency} | error
        if tool_failing is not None:
            status = "error" if draw.random() < tool_failing else "ok"
            yield base | {"type": "tool", "tool": "search", "status": status}
        if judge and not error:
            yield {"type": "turn", "agent": agent, "id": name}
            value = min(max(draw.gauss(quality, 0.1), 0), 1)
            yield base | {"type": "score", "judge": judge, "value": value}
