"""Following an agent's actions, and what the one in force means for a turn."""

import contextlib
import threading
import time
from collections.abc import Mapping
from typing import Any

from trimtab.client.service_time import time_at
from trimtab.client.transport import Outage, Transport
from trimtab.core.arms import STEERED, UNSTEERED, arm_of
from trimtab.wire.commands import Mode
from trimtab.wire.outputs import Action, Setting

EMPTY_POLL = 0.25  # seconds; the least time between two polls that bring nothing new


class Follower:
    """Keeps the action with the highest `seq`."""

    def __init__(self, transport: Transport, newest: Action | None) -> None:
        self.newest = newest
        self.caught_up = threading.Event()
        self._transport = transport
        self._now = time_at(str(transport)).now
        self._closed = threading.Event()

    def action(self) -> Action | None:
        """The newest, unless it has expired."""
        action = self.newest
        return action if action is not None and self._now() < action.ts + action.ttl else None

    def mode(self) -> Mode:
        """A restriction outlives its action: losing the service must not lift it."""
        action = self.newest
        if action is None:
            return "normal"
        until = action.ts + action.ttl if action.mode_until is None else action.mode_until
        return action.mode if self._now() < until else "normal"

    def close(self) -> None:
        self._closed.set()
        self._transport.interrupt()

    def run(self, agent: str) -> None:
        outage = Outage(f"follow the actions of {agent!r} from {self._transport}")
        while not self._closed.is_set():
            try:
                self._follow(agent, outage)
            except Exception as error:
                if not self._closed.is_set():
                    self._closed.wait(outage.failed(error))

    def _follow(self, agent: str, outage: Outage) -> None:
        asked = 0.0
        with contextlib.closing(self._transport.follow(agent)) as actions:
            for action in actions:
                is_news = action is not None and (not self.newest or action.seq > self.newest.seq)
                if is_news:
                    self.newest = action
                self.caught_up.set()
                outage.ended()
                if self._closed.wait(0 if is_news else asked + EMPTY_POLL - time.monotonic()):
                    return
                asked = time.monotonic()


def apply_action(
    action: Action | None, defaults: Mapping[str, Any], member: str | None, conversation: str
) -> tuple[dict[str, Any], float | None, str]:
    """One turn's knobs, which have exactly the keys of `defaults`, and its effort and arm."""
    if action is None or action.shadow:
        return dict(defaults), None, UNSTEERED
    arm = STEERED
    if action.arms:
        arm = arm_of(action.agent, conversation, {k: v.share for k, v in action.arms.items()})
    own: Setting | None = action.members.get(member) if member else None
    if arm != STEERED:
        effort, wanted = action.arms[arm].effort, action.arms[arm].knobs
    elif own is not None and (own.effort is not None or own.knobs):
        effort, wanted = own.effort, action.knobs | own.knobs
    else:
        effort, wanted = action.effort, action.knobs
        if effort is None and not wanted and not action.arms:
            arm = UNSTEERED  # an action that only carries a mode, weights or stops
    return {name: wanted.get(name, value) for name, value in defaults.items()}, effort, arm
