"""The part of a client that turns, panels and memory gates build on."""

import os
import time
from collections.abc import Callable, Mapping
from typing import Any

from trimtab.client.link import Link
from trimtab.client.outbox import Stats
from trimtab.client.transport import Transport
from trimtab.wire.commands import Mode
from trimtab.wire.outputs import Action

PATIENCE = 5.0  # seconds that a flush, a close or an exit waits
BLOCKING_PATIENCE = 60.0  # the same, for a job that would rather wait than drop


class Session:
    """One agent's name, knobs and action, and its link in whichever process is running."""

    def __init__(
        self,
        transport: Callable[[], Transport],
        agent: str | None,
        knobs: Mapping[str, Any],
        version: str | None,
        block: bool,
        queue_size: int,
    ) -> None:
        self.agent, self.version = agent, version
        self._defaults = dict(knobs)
        self._transport, self._block, self._queue_size = transport, block, queue_size
        self._patience = BLOCKING_PATIENCE if block else PATIENCE
        self._closed = self._warned_of_late_work = False
        self._links: dict[int, Link] = {}  # by process id
        self._link()

    @property
    def action(self) -> Action | None:
        """The action in force; None before the first and once it has expired."""
        return self._link().follower.action()

    @property
    def mode(self) -> Mode:
        return self._link().follower.mode()

    @property
    def stats(self) -> Stats:
        return self._link().outbox.stats()

    def emit(self, event: Mapping[str, Any]) -> None:
        """Publish any event. It is copied at once; `agent`, `id`, `ts` and `version` are filled in.

        A verdict on earlier work keeps the time and version of that work, which the engine knows.
        """
        fields = {name: value for name, value in event.items() if value is not None}
        kind, agent = fields.get("type"), fields.setdefault("agent", self.agent)
        in_hindsight = kind in ("score", "outcome") and ("trace" in fields or "turn" in fields)
        if self.version is not None and agent == self.agent and not in_hindsight:
            fields.setdefault("version", self.version)
        if "ts" not in fields and not (in_hindsight and kind == "score"):
            fields["ts"] = time.time()
        self._link().publish(fields)

    def _link(self) -> Link:
        return self._links.get(os.getpid()) or self._new_link()

    def _new_link(self) -> Link:
        """Takes no lock, since a fork may copy one that is held."""
        inherited = [link for link in list(self._links.values()) if link.pid != os.getpid()]
        action = inherited[0].follower.newest if inherited else None
        link = Link(self._transport(), self.agent, self._queue_size, self._block, action)
        winner = self._links.setdefault(link.pid, link)
        if winner is link:
            for ancestor in inherited:
                del self._links[ancestor.pid]  # its process id may be given out again
            if self._closed:
                link.close(0)
            else:
                link.start(self._patience)
        return winner
