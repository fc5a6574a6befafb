"""The real client on an in-memory transport, for tests of what it publishes and obeys."""

import json
import queue
import time

import pytest

from trimtab.client.client import Client
from trimtab.wire.outputs import Action
from trimtab.wire.records import read_event


def action(seq=1, agent="support", ttl=300.0, ts=None, **fields):
    ts = time.time() if ts is None else ts
    return Action(agent=agent, ts=ts, id=str(seq), seq=seq, ttl=ttl, reason="test", **fields)


class Wire:
    """Stands where the network would. `tab` is a client of the agent `support`."""

    def __init__(self, knobs=None, version=None, agent="support"):
        self._sent = []
        self._actions = queue.Queue()
        self._seq = 0
        self.tab = Client(lambda: self, agent, knobs or {}, version, False, 100_000)

    def events(self, kind=None):
        """Everything published so far, in order. Each is checked against the wire types."""
        assert self.tab.flush(60)
        for raw in self._sent:
            read_event(raw)
        return [event for event in map(json.loads, self._sent) if kind in (None, event["type"])]

    def act(self, **fields):
        """Hand the client the next action, and wait until it has taken it."""
        self._seq += 1
        self.deliver(action(**{"seq": self._seq, "agent": self.tab.agent} | fields))

    def deliver(self, action):
        self._actions.put(action)
        self._actions.join()

    def send(self, batch):
        self._sent.extend(event for _, event in batch)

    def stop_sending(self):
        pass

    def follow(self, agent):
        while True:
            yield self._actions.get()
            self._actions.task_done()

    def interrupt(self):
        self._actions.put(None)


@pytest.fixture
def wire():
    wire = Wire(knobs={"examples": 3, "model": "small"}, version="v1")
    with wire.tab:
        yield wire
