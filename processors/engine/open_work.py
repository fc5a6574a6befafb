"""Calls and tool calls that wait for their turn to end."""

from msgspec import Struct

from trimtab.core.units import HOUR
from trimtab.processors.seams.admitted import CallStep, ToolStep
from trimtab.wire.events import Turn

Steps = list[CallStep | ToolStep]

NAMELESS = ""  # the key of steps that name neither turn nor trace: the next turn takes them
TRACE = "\0"  # before a trace's id, so that it cannot be taken for a turn's
LONGEST_TURN = HOUR  # from a turn's latest step to its end; after that it is given up
MOST_STEPS = 200  # under one key; more are handed on without their turn


class OpenWork(Struct, gc=False):
    waiting: dict[str, Steps] = {}  # oldest first
    unbilled: float = 0.0  # the cost of calls that missed their turn
    priced: bool = False  # some call has had a cost

    def claim(self, turn: Turn) -> Steps:
        """Take out the steps of `turn`."""
        waiting, name = self.waiting, turn.id or turn.turn
        steps = waiting.pop(name, []) if name else []
        if not waiting:
            return steps
        steps += waiting.pop(NAMELESS, ())
        if turn.trace is not None and (key := TRACE + turn.trace) in waiting:
            others: Steps = []
            for step in waiting.pop(key):
                is_own = turn.member is None or step.member in (None, turn.member)
                (steps if is_own else others).append(step)
            if others:
                waiting[key] = others
        elif not name and turn.trace is None and not steps:
            steps = waiting.pop(next(iter(waiting)))  # a turn with no name is the oldest open one
        return steps

    def bill(self, steps: Steps, with_missed: bool) -> tuple[float | None, str | None]:
        """A turn's cost and its model.

        Calls that missed their own turn are added, and a turn with no call costs nothing, so that
        the mean is right whatever the order of events.
        """
        cost, model, called = None, None, False
        for step in steps:
            if type(step) is CallStep:
                called, model = True, step.model or model
                if step.cost is not None:
                    cost, self.priced = (cost or 0.0) + step.cost, True
        if self.unbilled and with_missed:
            cost, self.unbilled = (cost or 0.0) + self.unbilled, 0.0
        elif self.priced and not called:
            cost = 0.0
        return cost, model

    def defer(self, steps: Steps) -> None:
        """Leave the cost of these for the next turn."""
        for step in steps:
            if type(step) is CallStep and step.cost is not None:
                self.unbilled, self.priced = self.unbilled + step.cost, True

    def abandoned(self, now: float) -> list[str]:
        return [key for key, steps in self.waiting.items() if now - steps[-1].ts > LONGEST_TURN]
