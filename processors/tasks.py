"""Budgets and loops for each trace, across processes: `stop` and `RunawayTasks`."""

import math
import struct
from collections import Counter
from typing import TYPE_CHECKING, Any

from msgspec import Struct, field

from trimtab.core.budgets import Spending
from trimtab.core.loops import LONGEST_CYCLE, USUAL_REPEATS, signature
from trimtab.core.wording import duration
from trimtab.processors.base import Processor
from trimtab.processors.shelf import Shelf, ShelfState, hash_of
from trimtab.wire.config.tasks import Budget
from trimtab.wire.events import Call, Gate, Tool, Turn
from trimtab.wire.reports import Report
from trimtab.wire.reports.tasks import TasksReport

if TYPE_CHECKING:
    from trimtab.processors.agent import Agent

IDLE = 3600.0  # seconds after which a silent task is forgotten, and a stop is lifted
BUSY = 10.0  # seconds of silence after which a task is put to rest
NEWEST_RUNAWAYS = 100  # bounds the size of an action
STOPS_PER_SECOND = 10  # more share one action

TOLERATED_SHARE = 0.05  # of tasks; some always run away, and stopping them is enough
FEWEST_RUNAWAYS = 5
SURE = 8.0  # nats
ENOUGH_TASKS = 50  # the window stretches to hold this many,
LONGEST_WINDOW = 6 * 3600.0  # but no further than this many seconds
PERIODS = 5  # in a window of its configured length
EXAMPLES = 5

# began, latest, waited; tokens, calls, tools; recent calls; their streaks, rounds; paused; ended
_PACKED = struct.Struct("<ddfdII4I4II??")
_PROGRESS = struct.Struct("<8xd56x??")  # of those: latest, paused, ended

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
    busy: dict[str, Spending] = {}
    resting: ShelfState = field(default_factory=ShelfState)
    runaways: dict[str, Runaway] = {}  # oldest first
    periods: list[Period] = []  # likewise
    tasks: int = 0
    reasons: dict[str, int] = {}
    second: int = 0  # in which the latest stop was published,
    published: int = 0  # and how many were in it


def _pack(task: Spending, ended: bool) -> bytes:
    spent = task.began, task.latest, task.waited, task.tokens, task.calls, task.tools
    return _PACKED.pack(*spent, *task.recent, *task.streaks, task.rounds, task.paused, ended)


def _unpack(packed: bytes | bytearray) -> Spending:
    began, latest, waited, tokens, calls, tools, *cycles, rounds, paused, _ = _PACKED.unpack(packed)
    task = Spending(began, latest, calls, tools, int(tokens), waited, paused, rounds=rounds)
    task.recent, task.streaks = tuple(cycles[:LONGEST_CYCLE]), tuple(cycles[LONGEST_CYCLE:])
    return task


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
        self._lifetime = max(IDLE, budget.seconds or 0)
        self._resting = Shelf(state.resting, self.settings.limits.traces, self._count_forgotten)

    def on_turn(self, turn: Turn, ts: float) -> None:
        trace = turn.trace
        if trace is None:
            return
        task = self.state.busy.get(trace)
        if task is None and (self._metered or (self.state.tasks and self._resting.get(trace))):
            task = self._wake(trace, ts)
        if task is None:
            return
        if not task.paused:  # a pause ends the turn, but the wait goes on
            task.work(ts - (turn.latency or 0), ts)
            if task.overrun(self._budget):
                self._judge(trace, task, ts)
        self._rest(trace, ended=not task.paused)

    def on_call(self, call: Call, ts: float) -> None:
        trace = call.trace
        if not self._metered or trace is None:
            return
        if task := self.state.busy.get(trace) or self._wake(trace, ts):
            task.work(ts - (call.latency or 0), ts)
            task.calls += 1
            task.tokens += (call.tokens_in or 0) + (call.tokens_out or 0)
            if task.overrun(self._budget):
                self._judge(trace, task, ts)

    def on_tool(self, tool: Tool, ts: float) -> None:
        trace = tool.trace
        if trace is None or not (task := self.state.busy.get(trace) or self._wake(trace, ts)):
            return
        task.work(ts - (tool.latency or 0), ts)
        if tool.status == "paused":
            task.paused = True
            return
        task.tools += 1
        rounds = task.add(signature(tool.member, tool.tool, tool.args, tool.result))
        if rounds >= self._repeats or (self._metered and task.overrun(self._budget)):
            self._judge(trace, task, ts, tool.tool)

    def on_gate(self, gate: Gate, ts: float) -> None:
        """A guard halts its task at the limit, so the events alone never show it passed."""
        halted = gate.verdict == "blocked" and gate.gate in _GUARD_GATES
        trace = gate.trace
        if halted and trace is not None and (trace in self.state.busy or self._wake(trace, ts)):
            self._run_away(trace, gate.gate, stop=False)

    def tick(self) -> None:
        state, now = self.state, self.agent.clock.now
        for trace in [trace for trace, task in state.busy.items() if task.latest < now - BUSY]:
            self._rest(trace)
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

    def _wake(self, trace: str, ts: float) -> Spending | None:
        """The task, from rest or new. History is not followed."""
        agent, state = self.agent, self.state
        if not agent.is_fresh(ts):
            return None
        found = self._resting.get(trace)
        task = _unpack(found) if found else None
        if task is None or not (task.paused or task.latest > ts - self._lifetime):
            task = Spending(ts, ts)
            state.tasks += 1
            self._period().tasks += 1
        if len(state.busy) >= self.settings.limits.traces:
            self._rest(next(iter(state.busy)))
        state.busy[trace] = task
        return task

    def _rest(self, trace: str, ended: bool = False) -> None:
        """Most tasks are over by now, but any may go on, so each is kept in a few bytes."""
        self._resting.put([trace], _pack(self.state.busy.pop(trace), ended), self.agent.clock.now)

    def _count_forgotten(self, tasks: dict[int, bytes]) -> None:
        """Only tasks that were still going: every finished one is forgotten in the end."""
        lately, going = self.agent.clock.now - self._lifetime, []
        for key, packed in tasks.items():
            latest, paused, ended = _PROGRESS.unpack(packed)
            if (paused or (not ended and latest > lately)) and not any(self._resting.find(key)):
                going.append(key)
        if going:
            self.agent.counts.overflow += len(set(going).difference(map(hash_of, self.state.busy)))

    def _judge(self, trace: str, task: Spending, ts: float, tool: str | None = None) -> None:
        if self.agent.is_fresh(ts):
            overrun = task.overrun(self._budget)
            self._run_away(trace, overrun or "loop", stop=overrun is not None, tool=tool)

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
                del state.runaways[next(iter(state.runaways))]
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
