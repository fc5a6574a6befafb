"""`connect`, and the client that it returns."""

import os
from collections.abc import Mapping, Sequence
from typing import Any, Self

from trimtab.client import panel
from trimtab.client.addresses import choose_transport
from trimtab.client.memory import MemoryGate
from trimtab.client.session import PATIENCE, Session
from trimtab.client.turn import Turn
from trimtab.wire.events import MAX_NAME, Answer

QUEUE_SIZE = 100_000  # events; about 30 MB, or over an hour of an agent that sends 25 a second


def connect(
    url: str,
    agent: str | None = None,
    *,
    knobs: Mapping[str, Any] | None = None,
    version: str | None = None,
    env: str | None = None,
    token: str | None = None,
    block: bool = False,
    queue_size: int = QUEUE_SIZE,
    proxy: str | None = None,
) -> "Client":
    """Publish `agent`'s events to Trimtab and follow its actions, both in the background.

    `url` is `kafka://HOST:PORT` or `http://HOST:PORT`, and need not be up yet. `knobs` names the
    settings that Trimtab may move, with the values to use when it does not. When `queue_size`
    events are waiting, more are dropped and counted, or with `block` the caller waits. HTTP goes
    through `proxy` if there is one, and otherwise direct, whatever the environment says.

    Raises ValueError for a bad argument, and never because of the network.
    """
    for name, value in (("agent", agent), ("version", version)):
        if value is not None and not (isinstance(value, str) and 0 < len(value) <= MAX_NAME):
            raise ValueError(f"{name} must be text of 1 to {MAX_NAME} characters, not {value!r}")
    if queue_size < 1:
        raise ValueError(f"queue_size must be at least 1, not {queue_size}")
    transport = choose_transport(url, env, token or os.environ.get("TRIMTAB_AGENT_TOKEN"), proxy)
    return Client(transport, agent, knobs or {}, version, block, queue_size)


class Client(Session):
    """Made by `connect`. Safe to share among threads and tasks, and to use after a fork."""

    def turn(
        self,
        *,
        conversation: str | None = None,
        trace: str | None = None,
        member: str | None = None,
        index: int | None = None,
        segment: str | None = None,
        version: str | None = None,
        case: str | None = None,
        attributes: Mapping[str, Any] | None = None,
    ) -> Turn:
        """Begin one reply, in a `with` or `async with` block. Its knobs are fixed from now on.

        With no `trace`, it takes that of the enclosing turn or the active span, or else a new one.
        `attributes`, such as a tenant or a language, let alerts say where a change is.
        """
        if self.agent is None:
            raise ValueError("a turn needs an agent: pass agent= to connect")
        return Turn(self, trace, conversation, member, index, segment, version, case, attributes)

    def score(
        self,
        value: float,
        *,
        trace: str | None = None,
        judge: str | None = None,
        metric: str | None = None,
        scale: Sequence[float] | None = None,
        **fields: Any,
    ) -> None:
        """Rate some work, from any process and at any time after it."""
        fields.update(type="score", value=value, trace=trace)
        fields.update(judge=judge, metric=metric, scale=scale)
        self.emit(fields)

    def vote(
        self,
        round: str,
        member: str,
        answer: Answer | None = None,
        confidence: float | None = None,
        **fields: Any,
    ) -> None:
        """Record a member's answer in a round. No answer is an abstention."""
        fields.update(type="vote", round=round, member=member, answer=answer, confidence=confidence)
        self.emit(fields)

    fuse = panel.fuse

    def memory(self, *, threshold: float = 0.8, review: float = 0.05) -> MemoryGate:
        """A check that admits items scoring `threshold`, and marks the share `review` of them."""
        return MemoryGate(self, threshold, review)

    def ready(self, timeout: float = PATIENCE) -> bool:
        """Wait until the current action, or that there is none, is known. For short-lived jobs."""
        return self._link().follower.caught_up.wait(timeout)

    def flush(self, timeout: float | None = None) -> bool:
        """Wait for the events queued so far to be acknowledged, and say whether they were."""
        return self._link().outbox.flush(self._patience if timeout is None else timeout)

    def close(self, timeout: float | None = None) -> bool:
        """Flush, then stop. Whatever is still unsent counts as dropped. Runs by itself at exit."""
        self._closed = True
        return self._link().close(self._patience if timeout is None else timeout)

    async def aclose(self, timeout: float | None = None) -> bool:
        """`close`, without blocking the event loop."""
        import asyncio

        return await asyncio.to_thread(self.close, timeout)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.aclose()
