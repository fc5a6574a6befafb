"""Budgets and loops for each trace, across processes: `stop` and `RunawayTasks`."""

import math
from collections import Counter
from typing import TYPE_CHECKING, Any

from msgspec import Struct

from trimtab.core.budgets import Spending
from trimtab.core.loops import USUAL_REPEATS, signature
from trimtab.core.wording import duration
from trimtab.processors.base import Processor
from trimtab.wire.config.tasks import Budget
from trimtab.wire.events import Call, Gate, Tool, Turn
from trimtab.wire.reports import Report
from trimtab.wire.reports.tasks import TasksReport

if TYPE_CHECKING:
    from trimtab.processors.agent import Agent

IDLE = 3600.0  # seconds after which a silent task is forgotten, and a stop is lifted
ACTIVE = 30.0  # seconds; forgetting a task that was busy this recently counts as overflow
KEPT_AT_CAP = 0.75  # forgetting in bulk keeps the cost for each task small
NEWEST_RUNAWAYS = 100  # bounds the size of an action
STOPS_PER_SECOND = 10  # more share one action

TOLERATED_SHARE = 0.05  # of tasks; some always run away, and stopping them is enough
FEWEST_RUNAWAYS = 5
SURE = 8.0  # nats
ENOUGH_TASKS = 50  # the window stretches to hold this many,
LONGEST_WINDOW = 6 * 3600.0  # but no further than this many seconds
PERIODS = 5  # in a window of its configured length
EXAMPLES = 5

_GUARD_GATES = ("budget", "loop")
_REASONS = {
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


class TasksState(Struct):
    following: dict[str, Spending] = {}
    runaways: dict[str, Runaway] = {}  # oldest first
    periods: list[Period] = []  # likewise
    tasks: int = 0
    reasons: dict[str, int] = {}
    second: int = 0  # in which the latest stop was published,
    published: int = 0  # and how many were in it


def surely_above(share: float, hits: int, n: int) -> bool:
    """By the likelihood ratio: chance gives such a count less than once in e**SURE windows."""
    seen = hits / n
    evidence = hits * math.log(seen / share)
    if hits < n:
        evidence += (n - hits) * math.log((1 - seen) / (1 - share))
    return seen > share and evidence > SURE


class Tasks(Processor[TasksState]):
    """With no `budget`, loops are still counted and can page, but nothing is stopped."""

    key = "tasks"
    State = TasksState

    def __init__(self, agent: "Agent", state: TasksState) -> None:
        super().__init__(agent, state)
        self._budget = budget = self.settings.budget or Budget()
        self._repeats = budget.repeats or USUAL_REPEATS
        self._metered = self.settings.budget is not None

    def on_turn(self, turn: Turn, ts: float) -> None:
        if not self._metered or turn.trace is None:
            return
        known = self.state.following.get(turn.trace)
        if known and known.paused:  # the turn ends there, but the wait goes on
            return
        if task := self._task(turn.trace, ts, turn.latency):
            self._judge(turn.trace, task)

    def on_call(self, call: Call, ts: float) -> None:
        if not self._metered or call.trace is None:
            return
        if task := self._task(call.trace, ts, call.latency):
            task.calls += 1
            task.tokens += (call.tokens_in or 0) + (call.tokens_out or 0)
            self._judge(call.trace, task)

    def on_tool(self, tool: Tool, ts: float) -> None:
        if tool.trace is None or not (task := self._task(tool.trace, ts, tool.latency)):
            return
        if tool.status == "paused":
            task.paused = True
            return
        task.tools += 1
        args = tool.args
        task.compare(None if args is None else signature(tool.member, tool.tool, args, tool.result))
        if self._metered or task.rounds >= self._repeats:
            self._judge(tool.trace, task, tool.tool)

    def on_gate(self, gate: Gate, ts: float) -> None:
        """A guard halts its task at the limit, so the events alone never show it passed."""
        halted = gate.verdict == "blocked" and gate.gate in _GUARD_GATES
        if halted and gate.trace is not None and self._task(gate.trace, ts, None):
            self._run_away(gate.trace, gate.gate, stop=False)

    def tick(self) -> None:
        state, now = self.state, self.agent.clock.now
        if state.following:
            stale = now - max(IDLE, self._budget.seconds or 0)
            state.following = {k: v for k, v in state.following.items() if v.latest > stale}
        if state.runaways:
            state.runaways = {k: v for k, v in state.runaways.items() if v.ts > now - IDLE}
        if state.runaways or self.agent.arbiter.state.stop:
            self._publish_stops("the list of runaway tasks changed")
        if self.agent.alerts.holds("RunawayTasks"):
            self._review()

    def report(self, report: Report) -> None:
        state = self.state
        if state.tasks:
            tasks, reasons = self._recent()
            examples = list(state.runaways)[-EXAMPLES:]
            report.tasks = TasksReport(
                state.tasks, dict(state.reasons), tasks, reasons.total(), examples
            )

    def _task(self, trace: str, ts: float, latency: float | None) -> Spending | None:
        if not self.agent.is_fresh(ts):
            return None
        state, start = self.state, ts - latency if latency else ts
        if task := state.following.get(trace):
            task.work(start, ts)
            return task
        if len(state.following) >= self.settings.limits.traces:
            self._make_room()
        task = state.following[trace] = Spending(start, ts)
        state.tasks += 1
        self._period().tasks += 1
        return task

    def _make_room(self) -> None:
        by_age = sorted(self.state.following.items(), key=lambda item: item[1].latest)
        cut = len(by_age) - int(self.settings.limits.traces * KEPT_AT_CAP)
        self.state.following = dict(by_age[cut:])
        if self._metered:
            active = self.agent.clock.now - ACTIVE
            self.agent.counts.overflow += sum(task.latest > active for _, task in by_age[:cut])

    def _judge(self, trace: str, task: Spending, tool: str | None = None) -> None:
        if overrun := task.overrun(self._budget):
            self._run_away(trace, overrun, stop=True, tool=tool)
        elif task.rounds >= self._repeats:
            self._run_away(trace, "loop", stop=False, tool=tool)

    def _run_away(self, trace: str, reason: str, stop: bool, tool: str | None = None) -> None:
        state = self.state
        if known := state.runaways.get(trace):
            if known.stop or not stop:
                return
            known.stop = True
        else:
            looping = tool if reason == "loop" else None
            state.runaways[trace] = Runaway(self.agent.clock.now, stop, looping)
            if len(state.runaways) > NEWEST_RUNAWAYS:
                oldest = next(iter(state.runaways))
                del state.runaways[oldest]
                state.following.pop(oldest, None)  # or its next event would count it again
            for counts in (state.reasons, self._period().runaways):
                counts[reason] = counts.get(reason, 0) + 1
            self._review()
        if stop:
            self._publish_stops(f"stop {trace}, which {_REASONS[reason]}")

    def _publish_stops(self, reason: str) -> None:
        agent, state = self.agent, self.state
        traces = [trace for trace, each in state.runaways.items() if each.stop and self._metered]
        if traces == agent.arbiter.state.stop:
            return
        if (second := int(agent.clock.now)) != state.second:
            state.second, state.published = second, 0
        if state.published < STOPS_PER_SECOND:
            state.published += 1
            agent.arbiter.propose_stop(traces, reason)
        else:
            agent.wake_at(second + 1)

    def _period(self) -> Period:
        state, now = self.state, self.agent.clock.now
        if not state.periods or now >= state.periods[-1].end:
            state.periods = [*self._window(), Period(now + self.settings.window / PERIODS)]
        return state.periods[-1]

    def _window(self) -> list[Period]:
        periods, now, tasks = self.state.periods, self.agent.clock.now, 0
        for at in range(len(periods) - 1, -1, -1):
            age = now - periods[at].end
            if age > self.settings.window and (tasks >= ENOUGH_TASKS or age > LONGEST_WINDOW):
                return periods[at + 1 :]
            tasks += periods[at].tasks
        return periods

    def _recent(self) -> tuple[int, Counter[str]]:
        window, reasons = self._window(), Counter[str]()
        for period in window:
            reasons.update(period.runaways)
        # A task may begin before the window and run away inside it.
        return max(sum(period.tasks for period in window), reasons.total()), reasons

    def _review(self) -> None:
        """It fires when the share is surely too high, and holds while it merely seems so."""
        alerts, (tasks, reasons) = self.agent.alerts, self._recent()
        runaways = reasons.total()
        if runaways <= TOLERATED_SHARE * tasks:
            alerts.resolve("RunawayTasks")
        elif alerts.holds("RunawayTasks") or (
            runaways >= FEWEST_RUNAWAYS and surely_above(TOLERATED_SHARE, runaways, tasks)
        ):
            self._fire(tasks, reasons)

    def _fire(self, tasks: int, reasons: Counter[str]) -> None:
        state, ((reason, count),) = self.state, reasons.most_common(1)
        tools = Counter(each.tool for each in state.runaways.values() if each.tool).most_common(3)
        span = self.agent.clock.now - self._window()[0].end + self.settings.window / PERIODS
        summary = (
            f"{reasons.total()} of {tasks} tasks ran away in the last {duration(max(span, 1))}; "
            f"{count} {_REASONS[reason]}"
            + (f", most often `{tools[0][0]}`." if reason == "loop" and tools else ".")
        )
        evidence = {
            "tasks": tasks,
            "runaways": reasons.total(),
            "reasons": dict(reasons),
            "looping_tools": dict(tools),
            "traces": list(state.runaways)[-EXAMPLES:],
        }
        self.agent.alerts.fire("RunawayTasks", summary, evidence)


PROCESSORS: tuple[type[Processor[Any]], ...] = (Tasks,)
