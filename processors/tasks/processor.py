"""Budgets and loops for each trace, across processes, and the `stop` of those that pass them."""

from msgspec import Struct, field

from trimtab.core.budgets import Spending
from trimtab.core.loops import USUAL_REPEATS, signature
from trimtab.core.units import HOUR
from trimtab.processors.actions.proposer import Proposer, ProposerContext
from trimtab.processors.seams.processor import EXAMPLES
from trimtab.processors.store.shelf import Shelf, ShelfState, hash_of
from trimtab.processors.tasks.resting import pack, unpack, was_going
from trimtab.processors.tasks.runaways import REASONS, Runaway, Runaways, RunawaysState
from trimtab.wire.config.tasks import Budget
from trimtab.wire.events import Call, Gate, Tool, Turn
from trimtab.wire.reports import Report
from trimtab.wire.reports.tasks import TasksReport

IDLE = HOUR  # after which a silent task is forgotten, and a stop is lifted
BUSY = 10.0  # seconds of silence after which a task is put to rest
NEWEST_RUNAWAYS = 100  # bounds the size of an action
STOPS_PER_SECOND = 10  # more share one action

_GUARD_GATES = ("budget", "loop")


class TasksState(Struct):
    busy: dict[str, Spending] = {}
    resting: ShelfState = field(default_factory=ShelfState)
    runaways: RunawaysState = field(default_factory=RunawaysState)
    tasks: int = 0
    reasons: dict[str, int] = {}
    second: int = 0  # in which the latest stop was published,
    published: int = 0  # and how many were in it


class Tasks(Proposer[TasksState]):
    """With no `budget`, loops are still counted and can page, but nothing is stopped."""

    key = "tasks"
    State = TasksState
    hears_candidates = True

    def __init__(self, context: ProposerContext, state: TasksState) -> None:
        super().__init__(context, state)
        self._budget = budget = self.settings.budget or Budget()
        self._repeats = budget.repeats or USUAL_REPEATS
        self._metered = self.settings.budget is not None
        self._lifetime = max(IDLE, budget.seconds or 0)
        self._runaways = Runaways(context, state.runaways)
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
        state, runaways, now = self.state, self.state.runaways, self.context.clock.now
        for trace in [trace for trace, task in state.busy.items() if task.latest < now - BUSY]:
            self._rest(trace)
        if runaways.newest:
            runaways.newest = {k: v for k, v in runaways.newest.items() if v.ts > now - IDLE}
        if runaways.newest or self.context.arbiter.state.stop:
            self._publish_stops("the list of runaway tasks changed")
        if self.context.alerts.holds("RunawayTasks"):
            self._runaways.review()

    def report(self, report: Report) -> None:
        state = self.state
        if state.tasks:
            tasks, reasons = self._runaways.recent()
            examples = list(state.runaways.newest)[-EXAMPLES:]
            report.tasks = TasksReport(
                state.tasks, dict(state.reasons), tasks, reasons.total(), examples
            )

    def _wake(self, trace: str, ts: float) -> Spending | None:
        """The task, from rest or new. History is not followed."""
        context, state = self.context, self.state
        if not context.is_fresh(ts):
            return None
        found = self._resting.get(trace)
        task = unpack(found) if found else None
        if task is None or not (task.paused or task.latest > ts - self._lifetime):
            task = Spending(ts, ts)
            state.tasks += 1
            self._runaways.period().tasks += 1
        if len(state.busy) >= self.settings.limits.traces:
            self._rest(next(iter(state.busy)))
        state.busy[trace] = task
        return task

    def _rest(self, trace: str, ended: bool = False) -> None:
        self._resting.put([trace], pack(self.state.busy.pop(trace), ended), self.context.clock.now)

    def _count_forgotten(self, tasks: dict[int, bytes]) -> None:
        """Only tasks that were still going: every finished one is forgotten in the end."""
        lately = self.context.clock.now - self._lifetime
        if going := {key for key, packed in tasks.items() if was_going(packed, lately)}:
            going -= set(map(hash_of, self.state.busy))
            self.context.count_forgotten(
                sum(not any(self._resting.find(key)) for key in going), "open tasks"
            )

    def _judge(self, trace: str, task: Spending, ts: float, tool: str | None = None) -> None:
        if self.context.is_fresh(ts):
            overrun = task.overrun(self._budget)
            self._run_away(trace, overrun or "loop", stop=overrun is not None, tool=tool)

    def _run_away(self, trace: str, reason: str, stop: bool, tool: str | None = None) -> None:
        state, newest = self.state, self.state.runaways.newest
        if known := newest.get(trace):
            if known.stop or not stop:
                return
            known.stop = True
        else:
            looping = tool if reason == "loop" else None
            newest[trace] = Runaway(self.context.clock.now, stop, looping)
            if len(newest) > NEWEST_RUNAWAYS:
                del newest[next(iter(newest))]
            for counts in (state.reasons, self._runaways.period().runaways):
                counts[reason] = counts.get(reason, 0) + 1
            self._runaways.review()
        if stop:
            self._publish_stops(f"stop {trace}, which {REASONS[reason]}")

    def _publish_stops(self, reason: str) -> None:
        context, state = self.context, self.state
        traces = [
            trace for trace, each in state.runaways.newest.items() if each.stop and self._metered
        ]
        if traces == context.arbiter.state.stop:
            return
        if (second := int(context.clock.now)) != state.second:
            state.second, state.published = second, 0
        if state.published < STOPS_PER_SECOND:
            state.published += 1
            context.arbiter.propose_stop(traces, reason)
        else:
            context.wake_at(second + 1)
