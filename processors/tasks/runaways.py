"""`RunawayTasks`: more tasks run away than stopping them one by one should hide."""

import math
from collections import Counter

from msgspec import Struct

from trimtab.core.units import HOUR
from trimtab.core.wording import duration
from trimtab.processors.seams.context import Context
from trimtab.processors.seams.processor import EXAMPLES

TOLERATED_SHARE = 0.05  # of tasks; some always run away, and stopping them is enough
FEWEST_RUNAWAYS = 5
SURE = 8.0  # nats
ENOUGH_TASKS = 50  # the window stretches to hold this many,
LONGEST_WINDOW = 6 * HOUR  # but no further than this many seconds
PERIODS = 5  # in a window of its configured length

REASONS = {
    "loop": "repeated the same tool calls",
    "calls": "made too many model calls",
    "tools": "made too many tool calls",
    "tokens": "used too many tokens",
    "seconds": "ran too long",
    "budget": "passed their guard's budget",
}


class Period(Struct, gc=False, array_like=True):
    end: float
    tasks: int = 0
    runaways: dict[str, int] = {}


class Runaway(Struct, gc=False, array_like=True):
    ts: float
    stop: bool  # a limit in the config was passed; otherwise it is only counted
    tool: str | None  # the last that it called, if it looped


class RunawaysState(Struct):
    newest: dict[str, Runaway] = {}  # by trace, oldest first
    periods: list[Period] = []  # likewise


def surely_above(share: float, hits: int, n: int) -> bool:
    """By the likelihood ratio: chance gives such a count less than once in e**SURE windows."""
    seen = hits / n
    evidence = hits * math.log(seen / share)
    if hits < n:
        evidence += (n - hits) * math.log((1 - seen) / (1 - share))
    return seen > share and evidence > SURE


class Runaways:
    def __init__(self, context: Context, state: RunawaysState) -> None:
        self.context, self.state, self._length = context, state, context.settings.window

    def period(self) -> Period:
        state, now = self.state, self.context.clock.now
        if not state.periods or now >= state.periods[-1].end:
            state.periods = [*self._window(), Period(now + self._length / PERIODS)]
        return state.periods[-1]

    def _window(self) -> list[Period]:
        periods, now, tasks = self.state.periods, self.context.clock.now, 0
        for at in range(len(periods) - 1, -1, -1):
            age = now - periods[at].end
            if age > self._length and (tasks >= ENOUGH_TASKS or age > LONGEST_WINDOW):
                return periods[at + 1 :]
            tasks += periods[at].tasks
        return periods

    def recent(self) -> tuple[int, Counter[str]]:
        window, reasons = self._window(), Counter[str]()
        for period in window:
            reasons.update(period.runaways)
        # A task may begin before the window and run away inside it.
        return max(sum(period.tasks for period in window), reasons.total()), reasons

    def review(self) -> None:
        """It fires when the share is surely too high, and holds while it merely seems so."""
        alerts, (tasks, reasons) = self.context.alerts, self.recent()
        runaways = reasons.total()
        if runaways <= TOLERATED_SHARE * tasks:
            alerts.resolve("RunawayTasks")
        elif alerts.holds("RunawayTasks") or (
            runaways >= FEWEST_RUNAWAYS and surely_above(TOLERATED_SHARE, runaways, tasks)
        ):
            self._fire(tasks, reasons)

    def _fire(self, tasks: int, reasons: Counter[str]) -> None:
        state, ((reason, count),) = self.state, reasons.most_common(1)
        tools = Counter(each.tool for each in state.newest.values() if each.tool).most_common(3)
        span = self.context.clock.now - self._window()[0].end + self._length / PERIODS
        summary = (
            f"{reasons.total()} of {tasks} tasks ran away in the last {duration(max(span, 1))}; "
            f"{count} {REASONS[reason]}"
            + (f", most often `{tools[0][0]}`." if reason == "loop" and tools else ".")
        )
        evidence = {
            "tasks": tasks,
            "runaways": reasons.total(),
            "reasons": dict(reasons),
            "looping_tools": dict(tools),
            "traces": list(state.newest)[-EXAMPLES:],
        }
        self.context.alerts.fire("RunawayTasks", summary, evidence)
