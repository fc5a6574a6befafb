"""Checks that run inside the agent, before a tool does. They need no service and no framework.

`Guard` picks a request's intent and history, and gives a `Task`, through which tools are called.
"""

from trimtab.client.errors import classify
from trimtab.client.extras import needs_extra

with needs_extra("guard"):
    from trimtab.client.guard.confirmations import Confirmations
    from trimtab.client.guard.intents import Guard, Intent, recall
    from trimtab.client.guard.limits import Budget
    from trimtab.client.guard.results import Result
    from trimtab.client.guard.shortening import shorten
    from trimtab.client.guard.steps import Step, current_step
    from trimtab.client.guard.task import Task
    from trimtab.client.guard.tools import Tool, tool

__all__ = [
    "Budget",
    "Confirmations",
    "Guard",
    "Intent",
    "Result",
    "Step",
    "Task",
    "Tool",
    "classify",
    "current_step",
    "recall",
    "shorten",
    "tool",
]
