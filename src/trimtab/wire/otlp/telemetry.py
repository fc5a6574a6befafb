"""A span and a log record, however they arrived: in protobuf, in JSON or from the SDK."""

import math
from collections.abc import Mapping, Sequence
from typing import Any, Literal, TypeAlias

from msgspec import Struct

from trimtab.wire.config.otlp import Otlp

Attributes: TypeAlias = Mapping[str, Any]
Fields: TypeAlias = dict[str, Any]
Signal = Literal["traces", "logs"]
NANOSECONDS = 1e9  # in a second
STATUS_ERROR = 2
MAX_ITEMS = 100_000  # in one request; the Collector sends 8,192 at a time, and an SDK 512

EVALUATION = "gen_ai.evaluation.result"
EVENTS_READ = ("exception", EVALUATION)
ARGUMENTS = (
    "gen_ai.tool.call.arguments",
    "tool_arguments",
    "ai.toolCall.args",
    "input.value",
    "traceloop.entity.input",
    "mlflow.spanInputs",
)
RESULTS = (
    "gen_ai.tool.call.result",
    "tool_response",
    "ai.toolCall.result",
    "output.value",
    "traceloop.entity.output",
    "mlflow.spanOutputs",
)
USAGE_DETAILS = ("langfuse.observation.usage_details", "mlflow.chat.tokenUsage")
COST_DETAILS = ("langfuse.observation.cost_details", "mlflow.llm.cost")
# Arrays and maps are read only under these keys. Elsewhere they hold prompts and vectors.
STRUCTURED = frozenset([*ARGUMENTS, *RESULTS, *USAGE_DETAILS, *COST_DETAILS, "metadata"])
DEEPEST_VALUE = 32  # levels of them
UNREAD = ()  # stands for a value that is malformed, or was not worth reading

_NO_NUMBER = ("", "null", "none", "undefined")


class BadRequest(ValueError):
    """Bytes that are not OTLP."""


class TooMany(BadRequest):
    def __init__(self) -> None:
        super().__init__(
            f"a request may hold at most {MAX_ITEMS} spans or records, of an ordinary size; "
            "send smaller batches"
        )


def number(value: Any) -> Any:
    """Some exporters write every attribute as text. What is no number is left for validation."""
    if isinstance(value, str):
        try:
            value = float(value)
        except ValueError:
            return None if value.strip().lower() in _NO_NUMBER else value
    if isinstance(value, float) and not math.isfinite(value):
        return None if math.isnan(value) else str(value)
    return int(value) if isinstance(value, float) and value.is_integer() else value


class Telemetry(Struct, kw_only=True):
    """Ids are lower-case hex, or empty. Times are epoch nanoseconds, or 0."""

    name: str
    trace: str
    span: str
    attributes: Attributes
    resource: Attributes

    def text(self, *keys: str) -> str | None:
        """The first of these attributes that holds a name."""
        for key in keys:
            value = self.attributes.get(key)
            if isinstance(value, str | int) and value != "":
                return str(value)
        return None

    def first(self, *keys: str) -> Any:
        return next(
            (value for key in keys if (value := self.attributes.get(key)) is not None), None
        )

    def amount(self, *keys: str) -> Any:
        for key in keys:
            if key in self.attributes and (value := number(self.attributes[key])) is not None:
                return value
        return None

    def own_or_resource(self, key: str) -> Any:
        value = self.attributes.get(key)
        return self.resource.get(key) if value in (None, "") else value

    @property
    def event_id(self) -> str:
        """A span id is unique only within its trace."""
        return f"{self.trace}-{self.span}"

    def identity(self, settings: Otlp) -> Fields:
        """The fields that every event has."""
        found = {name: self.own_or_resource(key) for name, key in settings.attributes.items()}
        version = self.text("gen_ai.agent.version") or self.resource.get("service.version")
        return {
            "agent": self.own_or_resource(settings.agent),
            "attributes": {name: each for name, each in found.items() if each is not None} or None,
            "trace": self.trace or None,
            "member": self.text("gen_ai.agent.name", "agent.name"),
            "version": str(version) if isinstance(version, float) else version,
            "conversation": self.text(
                "pydantic_ai.root_conversation_id",  # a nested agent makes up one of its own
                "gen_ai.conversation.id",
                "session.id",
                "traceloop.association.properties.session_id",
            ),
        }


class Log(Telemetry, kw_only=True):
    time: int = 0
    observed: int = 0


class Span(Telemetry, kw_only=True):
    parent: str = ""
    scope: str = ""
    """The name of the instrumentation."""
    start: int = 0
    end: int = 0
    failed: bool = False
    """The status is ERROR."""
    message: str = ""
    """The status's description."""
    events: Sequence[tuple[str, Attributes]] = ()
