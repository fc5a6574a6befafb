"""What came of a tool call, and so what the agent should do next."""

from dataclasses import dataclass, field
from typing import Any, Literal

from trimtab.client.hashing import as_json

Status = Literal[
    "ok",  # give the model the value
    "retry",  # give the model the message, which says what to change
    "ask",  # put the message, a question, to the user
    "confirm",  # show the user the call; if they agree, make it again with `confirmation`
    "blocked",  # the tool may not run now; the model may do something else
    "handoff",  # it failed, and only a person can help
    "stopped",  # the task is over
]


@dataclass(frozen=True)
class Result:
    status: Status
    message: str = ""
    value: Any = None
    args: dict[str, Any] = field(default_factory=dict)  # as corrected
    error: Exception | None = None
    confirmation: str | None = field(default=None, repr=False)  # never show this to the model

    @property
    def text(self) -> str:
        """The content of the tool's reply to the model."""
        if self.status == "ask":
            return f"Do not guess. Ask the user: {self.message}"
        if self.status != "ok":
            return self.message
        return self.value if isinstance(self.value, str) else as_json(self.value).decode()


class Halt(Exception):
    """Carries a result out of a gate or a retry loop."""

    def __init__(self, status: Status, message: str, **fields: Any) -> None:
        super().__init__(message)
        self.result = Result(status, message, **fields)
