"""What can forbid a call whatever its arguments: the budget, a loop, the mode, and a stop."""

import threading
import time
from dataclasses import dataclass

from trimtab.client.guard.arguments import Reporter
from trimtab.client.guard.results import Halt
from trimtab.client.guard.tools import Effect
from trimtab.client.hashing import fingerprint
from trimtab.client.turn import Turn
from trimtab.core.budgets import Spending
from trimtab.core.loops import USUAL_REPEATS, signature


@dataclass(frozen=True, kw_only=True)
class Budget:
    """What one task may spend. None is no limit."""

    calls: int | None = None  # to a model
    tools: int | None = None  # calls that a gate turns back count too
    tokens: int | None = None
    seconds: float | None = None
    repeats: int | None = USUAL_REPEATS  # times running that a cycle of tool calls may be made

    def __post_init__(self) -> None:
        if self.repeats is not None and self.repeats < 2:
            raise ValueError("repeats must be at least 2, or every tool call is a loop")


def check_mode(turn: Turn | None, effect: Effect, report: Reporter) -> None:
    """Raises Halt."""
    mode = turn.mode if turn else "normal"
    if mode == "halted" or (mode == "read_only" and effect != "read"):
        report("mode", "blocked")
        allowed = "No tool can run" if mode == "halted" else "Nothing can be changed"
        raise Halt("blocked", f"{allowed} for now: the agent is in {mode} mode. Tell the user.")


class Meter:
    """One task's spending. Its tools may run in several threads. A stop is for good."""

    def __init__(self, budget: Budget, turn: Turn | None, report: Reporter) -> None:
        self.stopped: str | None = None
        self._budget, self._turn, self._report = budget, turn, report
        self._spent = Spending(time.monotonic(), time.monotonic())
        self._lock = threading.Lock()

    def spend(self, calls: int = 0, tools: int = 0, tokens: int = 0) -> None:
        with self._lock:
            self._spent.calls += calls
            self._spent.tools += tools
            self._spent.tokens += tokens

    def note(self, tool: str, args: object, outcome: object) -> None:
        call = signature(None, tool, fingerprint(args), fingerprint(outcome))
        with self._lock:
            self._spent.add(call)

    def pause(self) -> None:
        """The call waits for a person: it will be made again, and the clock stops till then."""
        with self._lock:
            self._spent.tools -= 1
            self._spent.paused = True

    def check(self) -> None:
        """Raises Halt."""
        with self._lock:
            now = time.monotonic()
            self._spent.work(now, now)
            if self.stopped is None and (cause := self._cause()):
                gate, self.stopped = cause
                self._report(gate, "blocked")
        if self.stopped is not None:
            raise Halt("stopped", self.stopped)

    def _cause(self) -> tuple[str, str] | None:
        if self._turn and self._turn.stopped:
            return "mode", "This task was stopped as a runaway."
        overrun = self._spent.overrun(self._budget)
        if overrun == "loop":
            return "loop", "This task was stopped: it kept repeating the same tool calls."
        return ("budget", f"This task was stopped: it used up its {overrun}.") if overrun else None
