"""What one task has spent, and whether that is too much. The guard and the engine share it."""

from dataclasses import dataclass
from typing import Literal, Protocol

from trimtab.core.loops import Cycles

Overrun = Literal["calls", "tools", "tokens", "seconds", "loop"]


class Limits(Protocol):
    """None is no limit."""

    @property
    def calls(self) -> int | None: ...
    @property
    def tools(self) -> int | None: ...
    @property
    def tokens(self) -> int | None: ...
    @property
    def seconds(self) -> float | None: ...
    @property
    def repeats(self) -> int | None: ...


@dataclass(slots=True)
class Spending(Cycles):
    began: float
    latest: float
    calls: int = 0
    tools: int = 0
    tokens: int = 0
    waited: float = 0.0  # seconds paused for a person, which are not the task's
    paused: bool = False

    def work(self, start: float, end: float) -> None:
        """Note that the task was busy over this stretch, which may be reported out of order."""
        if self.paused:
            self.paused = False
            self.waited += max(0.0, start - self.latest)
        if start < self.began:
            self.began = start
        if end > self.latest:
            self.latest = end

    def overrun(self, limits: Limits) -> Overrun | None:
        """A task may use all of an amount, and no more."""
        if limits.repeats is not None and self.rounds >= limits.repeats:
            return "loop"
        if limits.calls is not None and self.calls > limits.calls:
            return "calls"
        if limits.tools is not None and self.tools > limits.tools:
            return "tools"
        if limits.tokens is not None and self.tokens > limits.tokens:
            return "tokens"
        if limits.seconds is not None and self.latest - self.began - self.waited > limits.seconds:
            return "seconds"
        return None
