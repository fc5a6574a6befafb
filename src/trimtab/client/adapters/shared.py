"""What the framework adapters have in common."""

from collections.abc import Collection, Mapping
from typing import Any

from trimtab.client.guard.results import Result
from trimtab.client.guard.task import Task, current_task
from trimtab.client.guard.tools import Tool
from trimtab.client.turn import current_turn

MODEL_KNOB = "model"
USUAL_SETTINGS = ("temperature", "top_p", "max_tokens")

_ANY_ARGUMENTS = {"additionalProperties": True}


class Interruption(BaseException):
    """Carries a framework's own control flow past the guard, which handles every Exception."""

    def __init__(self, signal: Exception) -> None:
        self.signal = signal


def running_task(guarded: bool, tool: str = "") -> Task:
    """With no guard, each call is a task of its own: it is reported, and obeys modes and stops."""
    if task := current_task.get():
        return task
    if guarded:  # running on without the guard would be the unsafe guess
        raise RuntimeError(
            "no task is running: run the agent inside `with guard.begin(request):`, "
            "or give the adapter guarded=False"
        )
    return Task([Tool(tool, schema=_ANY_ARGUMENTS, attempts=1)] if tool else [])


def is_offered(tool: object) -> bool:
    task = current_task.get()
    return task is None or tool in task._offered


def knob_settings(names: Collection[str]) -> dict[str, Any]:
    """Only knobs that the agent declared: some models refuse a setting such as temperature."""
    turn = current_turn()
    knobs = turn.knobs if turn else {}
    return {name: knobs[name] for name in names if knobs.get(name) is not None}


def knob_model(models: Mapping[str, Any]) -> Any:
    """None leaves the agent's own model, also for a name that `models` lacks."""
    return models.get(knob_settings([MODEL_KNOB]).get(MODEL_KNOB, ""))


def raise_if_unguarded(result: Result) -> None:
    """With no guard, a tool's exception stays the framework's to handle."""
    if result.error is not None and current_task.get() is None:
        raise result.error
