"""Tasks that loop or pass their budget."""

from msgspec import Struct


class TasksReport(Struct):
    tasks: int  # over the agent's lifetime
    runaways: dict[str, int]  # likewise, by reason
    recent_tasks: int
    recent_runaways: int
    traces: list[str]  # the newest runaways
