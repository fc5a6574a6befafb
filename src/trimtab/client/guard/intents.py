"""The scope, tools and memory gates: what a request is about decides what the model is given."""

import inspect
from collections.abc import Awaitable, Callable, Iterable, Mapping, Sequence
from typing import Any, TypeAlias, TypeVar

from trimtab.client.guard.confirmations import Confirmations
from trimtab.client.guard.limits import Budget
from trimtab.client.guard.task import Invariant, Task
from trimtab.client.guard.tools import Function, Tool, as_tool

T = TypeVar("T")
Tools: TypeAlias = Iterable[Tool | Function | str]
History: TypeAlias = Iterable[tuple[str | None, Any]]

REMEMBERED_TURNS = 3


def recall(history: Iterable[tuple[str | None, T]], intent: str, turns: int) -> list[T]:
    """The last `turns` of that intent, from pairs of an intent and a turn, oldest first."""
    same = [turn for its_intent, turn in history if its_intent == intent]
    return same[max(len(same) - turns, 0) :]


class Intent:
    """One kind of request. Its `budget`, if any, replaces the guard's."""

    def __init__(
        self, tools: Tools = (), *, turns: int = REMEMBERED_TURNS, budget: Budget | None = None
    ) -> None:
        self.tools, self.turns, self.budget = [as_tool(each) for each in tools], turns, budget
        if len({each.name for each in self.tools}) < len(self.tools):
            raise ValueError("two tools of one intent have the same name")


class Guard:
    """Declared once, and shared. `classify` gives a request's intent; any other answer refuses it.

    An invariant is a test of a task's state; its docstring tells the model what it broke.
    """

    def __init__(
        self,
        intents: Mapping[str, Intent | Tools],
        classify: Callable[[Any], str | Awaitable[str | None] | None],
        *,
        budget: Budget | None = None,
        invariants: Sequence[Invariant] = (),
        confirmations: Confirmations | None = None,
        refusal: str | None = None,
    ) -> None:
        self._intents = {k: v if isinstance(v, Intent) else Intent(v) for k, v in intents.items()}
        self._classify, self._budget = classify, budget
        self._invariants, self._confirmations = invariants, confirmations
        self._refusal = refusal or f"I can only help with: {', '.join(intents)}."

    def begin(
        self, request: Any, history: History = (), *, intent: str | None = None, state: Any = None
    ) -> Task:
        """The task for one request. Give `intent` when the user is answering a question."""
        found = intent or self._classify(request)
        if inspect.iscoroutine(found):
            found.close()
            raise TypeError("the classifier is async: use abegin")
        return self._task(found, list(history), state)

    async def abegin(
        self, request: Any, history: History = (), *, intent: str | None = None, state: Any = None
    ) -> Task:
        found = intent or self._classify(request)
        return self._task(await found if inspect.isawaitable(found) else found, [*history], state)

    def _task(self, name: object, history: list[tuple[str | None, Any]], state: Any) -> Task:
        if not isinstance(name, str) or name not in self._intents:
            task = Task((), state=state)
            task.refusal = self._refusal
            task._report("scope", "blocked")
            return task
        intent = self._intents[name]
        task = Task(
            intent.tools,
            budget=intent.budget or self._budget,
            state=state,
            invariants=self._invariants,
            confirmations=self._confirmations,
        )
        task.intent, task.history = name, recall(history, name, intent.turns)
        task._report("scope", "pass")
        task._report("memory", "corrected" if len(task.history) < len(history) else "pass")
        return task
