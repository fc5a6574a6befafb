"""One piece of work, and the only way to its tools."""

import asyncio
import contextlib
import copy
import functools
import inspect
import threading
import time
import uuid
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any, Self

import msgspec

from trimtab.client.calls import current_budget
from trimtab.client.errors import ToolError, classify
from trimtab.client.guard.arguments import Verdict
from trimtab.client.guard.confirmations import Confirmations
from trimtab.client.guard.limits import Budget, Meter, check_mode
from trimtab.client.guard.recovery import Attempts
from trimtab.client.guard.results import Halt, Result
from trimtab.client.guard.shortening import shorten
from trimtab.client.guard.steps import Step, running
from trimtab.client.guard.tools import Function, Tool, as_tool
from trimtab.client.hashing import fingerprint
from trimtab.client.turn import Turn, current_turn

Invariant = Callable[[Any], object]

current_task: ContextVar["Task | None"] = ContextVar("trimtab.task", default=None)
_this_process = Confirmations()


@dataclass
class Call:
    """A call that has passed every gate but confirmation."""

    tool: Tool
    args: dict[str, Any]
    keywords: dict[str, Any]  # the same, in the types that the function takes
    key: str | None = None
    began: float = field(default_factory=time.perf_counter)


class Task:
    """Made by `Guard.begin`, or directly where there are no intents.

    It reports to `turn`, by default the current one, and obeys its mode. Without one, it enforces
    everything else. A `with` block makes it the task that framework adapters use.
    """

    def __init__(
        self,
        tools: Iterable[Tool | Function | str],
        *,
        budget: Budget | None = None,
        state: Any = None,
        invariants: Sequence[Invariant] = (),
        confirmations: Confirmations | None = None,
        turn: Turn | None = None,
    ) -> None:
        self._offered = {each.name: each for each in map(as_tool, tools)}
        self.state = state
        self.turn = turn or current_turn()
        self.intent: str | None = None
        self.history: list[Any] = []
        self.refusal: str | None = None  # set if the request is out of scope
        self.handoff: Result | None = None  # the latest failure that needs a person
        self.verdicts: dict[str, Verdict] = {}  # the latest of each gate
        self._invariants = invariants
        self._confirmations = confirmations or _this_process
        self._conversation = self.turn.conversation if self.turn else None
        self._meter = Meter(budget or Budget(), self.turn, self._report)
        self._unsettled_keys: dict[str, str] = {}
        # Steps on a state take turns, or one would overwrite another's.
        self._thread_lock, self._async_lock = threading.Lock(), asyncio.Lock()

    @property
    def tools(self) -> list[Tool]:
        """The tools to offer the model."""
        return list(self._offered.values())

    @property
    def stopped(self) -> str | None:
        """Why the task was stopped, if it was."""
        return self._meter.stopped

    def proceed(self) -> bool:
        """Ask before each model call, which this counts. False once refused or stopped."""
        self._meter.spend(calls=1)
        with contextlib.suppress(Halt):
            self._meter.check()
        return self.refusal is None and self.stopped is None

    def spend(self, model: str | None = None, **fields: Any) -> None:
        """Record a model call as `Turn.call` does, and count its tokens against the budget."""
        self._meter.spend(tokens=(fields.get("tokens_in") or 0) + (fields.get("tokens_out") or 0))
        if self.turn:
            self.turn.call(model, **fields)

    def call(self, name: str, args: object = None, *, confirmation: str | None = None) -> Result:
        """Run a tool if every gate allows it. `args` is a mapping or JSON, as the model gave it."""
        try:
            call = self._screen(name, args)
        except Halt as halt:
            return halt.result
        function = _function_of(call.tool)
        if any(map(inspect.iscoroutinefunction, (function, call.tool.fallback))):
            raise TypeError(f"{name} is async: use acall")
        return self._run(call, function, confirmation)

    async def acall(
        self, name: str, args: object = None, *, confirmation: str | None = None
    ) -> Result:
        """`call`, for async code. A tool that is not async runs in a thread."""
        try:
            call = self._screen(name, args)
        except Halt as halt:
            return halt.result
        return await self._arun(call, _function_of(call.tool), confirmation)

    def __enter__(self) -> Self:
        self._outer = current_task.get()
        current_task.set(self)
        current_budget.set(self._meter)
        return self

    def __exit__(self, *_: object) -> None:
        # Let go of it, or the tasks of generators that were left early would form a chain.
        outer, self._outer = self._outer, None
        current_task.set(outer)
        current_budget.set(outer._meter if outer else None)

    def _report(self, gate: str, verdict: Verdict) -> None:
        self.verdicts[gate] = verdict
        if self.turn:
            self.turn.emit({"type": "gate", "gate": gate, "verdict": verdict})

    def _screen(self, name: str, raw: object, schema: Mapping[str, Any] | None = None) -> Call:
        """Raises Halt. `schema` is a framework's, for a tool that was declared by name."""
        self._meter.spend(tools=1)
        try:
            self._meter.check()
            tool = self._offered.get(name)
            self._report("tools", "pass" if tool else "blocked")
            if tool is None:
                offered = ", ".join(self._offered) or "none"
                raise Halt("blocked", f"{name!r:.80} is not available. Tools: {offered}.")
            check_mode(self.turn, tool.effect, self._report)
            tool = tool._with_schema(schema) if schema else tool
            args = tool._screen(raw, self._report)
            try:
                return Call(tool, args, tool._typed(args))
            except msgspec.ValidationError as error:  # a date, say, which a schema leaves as text
                self._report("values", "blocked")
                raise Halt("retry", f"The arguments are not valid: {error}", args=args) from None
        except Halt as halt:
            self._meter.note(name, raw, halt.result.status)
            raise

    def _run(self, call: Call, function: Function, confirmation: object) -> Result:
        try:
            attempts = self._clear(call, confirmation)
            with self._thread_lock if self._is_stateful() else contextlib.nullcontext():
                return self._succeed(call, *attempts.run(function))
        except Exception as error:
            return self._fail(call, error)

    async def _arun(self, call: Call, function: Function, confirmation: object) -> Result:
        try:
            attempts = self._clear(call, confirmation)
            async with self._async_lock if self._is_stateful() else contextlib.nullcontext():
                return self._succeed(call, *await attempts.arun(function))
        except Exception as error:
            return self._fail(call, error)

    def _is_stateful(self) -> bool:
        outer = running.get()
        if self.state is not None and outer is not None and outer._task is self:
            raise RuntimeError("a tool cannot call another through a task that has state")
        return self.state is not None

    def _clear(self, call: Call, confirmation: object) -> Attempts:
        """The confirmation gate. Raises Halt."""
        tool = call.tool
        if tool.effect == "dangerous":
            if not self._confirmations.redeem(
                confirmation, tool.name, call.args, self._conversation
            ):
                self._report("confirmation", "blocked")
                self._pause(call)
                message = f"{tool.name} has not run: the user must confirm it first."
                raise Halt("confirm", message, args=call.args, confirmation=self._token(call))
            call.key = fingerprint(confirmation)  # the same in any process that redeems it
        elif tool.effect == "write":
            # Until a write succeeds, the model's own retries of it keep its key too.
            identity = fingerprint([tool.name, call.args])
            call.key = self._unsettled_keys.setdefault(identity, uuid.uuid4().hex)
        self._report("confirmation", "pass")
        return Attempts(tool, call.keywords, functools.partial(self._next_step, call))

    def _token(self, call: Call) -> str:
        return self._confirmations.issue(call.tool.name, call.args, self._conversation)

    def _pause(self, call: Call) -> None:
        self._meter.pause()
        self._record(call, status="paused")

    def _next_step(self, call: Call) -> Step:
        """A restriction may have come during a back-off."""
        self._meter.check()
        check_mode(self.turn, call.tool.effect, self._report)
        return Step(call.key, copy.deepcopy(self.state), self)

    def _succeed(self, call: Call, value: Any, step: Step) -> Result:
        for holds in self._invariants:
            if not holds(step.state):
                self._report("invariant", "blocked")
                rule = inspect.getdoc(holds) or getattr(holds, "__name__", "an invariant")
                raise ToolError(
                    f"its change was not kept, as it breaks a rule: {rule}", "parameter"
                )
        self.state = step.state
        self._unsettled_keys.pop(fingerprint([call.tool.name, call.args]), None)
        self._meter.note(call.tool.name, call.args, value)
        shown = value if call.tool.max_size is None else shorten(value, call.tool.max_size)
        self._record(call, result=value, truncated=None if shown is value else "marked")
        return Result("ok", value=shown, args=call.args)

    def _fail(self, call: Call, error: Exception) -> Result:
        if isinstance(error, Halt):
            return error.result
        name, kind = call.tool.name, classify(error)
        self._meter.note(name, call.args, kind)
        self._record(call, error=kind)
        if kind == "parameter":
            return Result("retry", f"{name} failed: {error}", args=call.args, error=error)
        # Any other exception's text may hold secrets, so only the caller gets it.
        message = f"{name} failed ({kind}) and needs a person. Do not call it again."
        self.handoff = Result("handoff", message, args=call.args, error=error)
        return self.handoff

    def _record(self, call: Call, **fields: Any) -> None:
        if self.turn:
            latency = time.perf_counter() - call.began
            self.turn.tool(call.tool.name, args=call.args, latency=latency, **fields)


def _function_of(tool: Tool) -> Function:
    if tool.function is None:
        raise TypeError(f"{tool.name} was declared by name only, so only an adapter can run it")
    return tool.function
