"""What the client needs from a way of reaching the service."""

import logging
from collections.abc import Generator
from typing import NamedTuple, Protocol, TypeAlias

from trimtab.wire.outputs import Action

log = logging.getLogger("trimtab")

Queued: TypeAlias = tuple[str, bytes]  # an agent, and one of its events as JSON


class Refusal(NamedTuple):
    """Events that the service will never take, and the first reason that it gave."""

    events: int
    reason: str


class Transport(Protocol):
    """One thread sends and another follows. Either may block, and any exception means "retry"."""

    def send(self, batch: list[Queued]) -> Refusal | None:
        """Return once the batch is durable."""

    def stop_sending(self) -> None:
        """Release the sender's connection. `send` opens another."""

    def follow(self, agent: str) -> Generator[Action | None, None, None]:
        """The agent's current action and each later one; None whenever there is no news."""

    def interrupt(self) -> None:
        """Make `follow` yield or raise soon. Called from any thread."""


def json_array(events: list[bytes]) -> bytes:
    return b"[%b]" % b",".join(events)


class Outage:
    """Paces the retries of one activity, and logs when it fails and when it works again."""

    FIRST_PAUSE = 0.05  # seconds; a connection that only went stale is replaced at once
    LONGEST_PAUSE = 2.0  # seconds
    FAILURES_PER_REMINDER = 30  # about a minute

    def __init__(self, activity: str) -> None:
        self._activity = activity
        self._failures = 0

    def failed(self, error: Exception) -> float:
        """Give the seconds to wait before the next try."""
        self._failures += 1
        if self._failures % self.FAILURES_PER_REMINDER == 2:
            log.warning("cannot %s, and will keep trying: %r", self._activity, error)
        return min(self.FIRST_PAUSE * 2.0 ** min(self._failures - 1, 10), self.LONGEST_PAUSE)

    def ended(self) -> None:
        if self._failures > 1:
            log.warning("can %s again", self._activity)
        self._failures = 0
