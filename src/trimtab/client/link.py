"""One process's threads and connections. A forked child makes its own."""

import atexit
import contextlib
import functools
import os
import random
import threading
import time
from collections.abc import Callable
from typing import Any, Protocol

from trimtab.client.attributes import without_bad_attributes
from trimtab.client.control import Follower
from trimtab.client.outbox import Outbox
from trimtab.client.service_time import time_at
from trimtab.client.transport import Transport
from trimtab.wire.outputs import Action
from trimtab.wire.records import MAX_EVENT_BYTES, encode_event, oversized

# Closing a parent's connections in a child would disturb the parent, so inherited links stay here
# and are never collected.
_unclosed: list["Link"] = []


class OpenTurn(Protocol):
    def _client_closed(self) -> None: ...

    def _hold(self, score: bytes) -> bool: ...


class Link:
    def __init__(
        self,
        transport: Transport,
        agent: str | None,
        capacity: int,
        block: bool,
        inherited: Action | None,
    ) -> None:
        self._agent = agent
        self.pid = os.getpid()
        # Until a close or a fork; it spares a turn's events the system call for the process id.
        # A new turn still makes that call, since a server written in C may fork without the hooks.
        self.is_running = False
        self.clock = time_at(str(transport))
        self.outbox = Outbox(transport, capacity, block)
        self.follower = Follower(transport, inherited)
        self.open_turns: dict[str, OpenTurn] = {}  # by id, and the latest of each trace by trace
        self.random_bits = random.Random().getrandbits  # the global one may be seeded alike
        self.declare_at = 0.0  # when a turn next names the knobs
        self.patience = 0.0  # seconds for which the process may still be kept from exiting

    def start(self, patience: float) -> None:
        self.patience = patience
        _unclosed.append(self)
        self.is_running = True
        _hook_into_exit()
        _spawn("trimtab-send", self.outbox.run)
        if self._agent is None:
            self.follower.caught_up.set()
        else:
            _spawn("trimtab-follow", functools.partial(self.follower.run, self._agent))

    def publish(self, fields: dict[str, Any]) -> None:
        """Queue an event, or count it as rejected. A score of an open turn waits for its end."""
        agent = fields["agent"]
        if "id" not in fields:
            fields["id"] = self.random_bits(64).to_bytes(8).hex()
        if not isinstance(agent, str):
            self.outbox.reject("agent: must be text, given in the event or to connect")
            return
        ts, clock = fields.get("ts"), self.clock
        if type(ts) is float and not clock.right_from < ts < clock.right_until:
            clock.correct(fields)
        try:
            event = encode_event(fields)
            if len(event) > MAX_EVENT_BYTES:
                raise oversized(event)
        except Exception as error:  # a value's own `tolist` or `items` may raise anything
            if not (event := without_bad_attributes(fields)):
                self.outbox.reject(str(error))
                return
            self.outbox.trim(str(error))
        if self.open_turns and fields.get("type") == "score" and agent == self._agent:
            turn = self.open_turns.get(str(fields.get("turn") or fields.get("trace")))
            if turn is not None and turn._hold(event):
                return
        self.outbox.put(agent, event)

    def close(self, timeout: float) -> bool:
        deadline = time.monotonic() + timeout
        if self.open_turns:  # make room for them, since waiting for it later would have no bound
            self.outbox.flush(timeout)
            self.outbox.block = False
        for turn in list(self.open_turns.values()):
            turn._client_closed()
        flushed = self.outbox.flush(max(0.0, deadline - time.monotonic()))
        self.outbox.close()
        self.follower.close()
        self.is_running = False
        with contextlib.suppress(ValueError):
            _unclosed.remove(self)
        return flushed


def _after_fork() -> None:
    for link in _unclosed:
        link.is_running = False


if hasattr(os, "register_at_fork"):  # Windows has no fork
    os.register_at_fork(after_in_child=_after_fork)


def _spawn(name: str, work: Callable[[], None]) -> None:
    with contextlib.suppress(RuntimeError):  # Python is exiting; what is unsent will be logged
        threading.Thread(target=work, name=name, daemon=True).start()


@functools.cache
def _hook_into_exit() -> None:
    atexit.register(_wind_up, closing=True)  # after the last thread that could emit has ended
    # This earlier hook also runs in children of `multiprocessing`, which skip atexit, and while
    # Kafka's client may still start a thread.
    with contextlib.suppress(RuntimeError):
        threading._register_atexit(_wind_up, closing=False)  # type: ignore[attr-defined]


def _wind_up(closing: bool) -> None:
    """All links drain at once, so the wait is the longest patience and not their sum."""
    began = time.monotonic()
    links = [link for link in _unclosed if link.pid == os.getpid()]
    for link in links:
        wait = link.close if closing else link.outbox.flush
        wait(max(0.0, began + link.patience - time.monotonic()))
    for link in links:
        link.patience -= time.monotonic() - began
