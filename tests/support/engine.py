"""Drives a partition as a runtime would, with arrival times and ticks."""

import msgspec

from trimtab.core.units import DAY, HOUR
from trimtab.processors.engine.partition import TICK, Partition
from trimtab.wire.commands import Command, sign
from trimtab.wire.config.loader import load_config
from trimtab.wire.outputs import Action, Alert, Reject
from trimtab.wire.records import TICK_RECORD

__all__ = ["DAY", "HOUR", "SECRET", "START", "Bench"]

START = 1_750_000_000.0
SECRET = "operators-only"


class Bench:
    """Events are for agent `a` unless they say otherwise. An internal error fails the test."""

    def __init__(self, config=None, **partition):
        self.now, self.outputs, self.stored = START, [], {}
        self.config, self._options = load_config(config), {"secret": SECRET, **partition}
        self.partition = Partition(self.config, **self._options)

    def append(self, record):
        partition = self.partition
        partition.apply(record, self.now, partition.state.offset + 1)
        new = partition.outputs.copy()
        partition.outputs.clear()
        faults = [o.reason for o in new if isinstance(o, Reject) and "internal error" in o.reason]
        assert not faults
        self.outputs += new
        return new

    def send(self, type, *, after=0.0, **fields):
        """Log one event. Only `wait` counts as time for which the service was up."""
        self.now += after
        return self.append(msgspec.json.encode({"type": type, "agent": "a", **fields}))

    def score(self, value, **fields):
        return self.send("score", value=value, **fields)

    def wait(self, seconds):
        end = self.now + seconds
        while self.now < end:
            self.now = min(self.now + 2 * TICK, end)
            self.append(TICK_RECORD)

    def command(self, op, agent="a", **fields):
        name = f"c{self.partition.state.offset}"
        return self.append(
            sign(Command(op=op, agent=agent, id=name, ts=self.now, **fields), SECRET)
        )

    def restart(self, config=...):
        """Checkpoint, and carry on from what was stored, perhaps under another config."""
        self.stored |= self.partition.checkpoint()
        self.stored = {key: value for key, value in self.stored.items() if value is not None}
        if config is not ...:
            self.config = load_config(config)
        self.partition = Partition(self.config, self.stored, **self._options)

    def report(self, agent="a"):
        return self.partition.report(agent)

    def alerts(self, name):
        return [o for o in self.outputs if isinstance(o, Alert) and o.name == name]

    def states(self, name):
        return [alert.state for alert in self.alerts(name)]

    @property
    def actions(self):
        return [o for o in self.outputs if isinstance(o, Action)]

    @property
    def rejects(self):
        return [o for o in self.outputs if isinstance(o, Reject)]
