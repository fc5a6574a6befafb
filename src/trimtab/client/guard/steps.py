"""What a running tool can learn of its call."""

from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any


@dataclass
class Step:
    idempotency_key: str | None  # the same for every attempt at one write; None for a read
    state: Any  # a copy of the task's, which replaces it only if this attempt succeeds
    _task: object = field(repr=False)


running: ContextVar[Step | None] = ContextVar("trimtab.step", default=None)


def current_step() -> Step:
    """For use inside a tool."""
    if (step := running.get()) is None:
        raise RuntimeError("current_step() works only inside a tool that a Task is running")
    return step
