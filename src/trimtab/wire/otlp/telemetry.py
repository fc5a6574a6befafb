"""A span and a log record, however they arrived: in protobuf, in JSON or from the SDK."""

from collections.abc import Mapping, Sequence
from typing import Any, Literal, TypeAlias

from msgspec import Struct

from trimtab.wire.config.otlp import Otlp

Attributes: TypeAlias = Mapping[str, Any]
Fields: TypeAlias = dict[str, Any]
Signal = Literal["traces", "logs"]
NANOSECONDS = 1e9  # in a second
STATUS_ERROR = 2


class BadRequest(ValueError):
    """Bytes that are not OTLP."""


class TooMany(BadRequest):
    """More spans or records than one request may hold."""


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

    @property
    def event_id(self) -> str:
        """A span id is unique only within its trace."""
        return f"{self.trace}-{self.span}"

    def identity(self, settings: Otlp) -> Fields:
        """The fields that every event has."""
        return {
            "agent": self.attributes.get(settings.agent) or self.resource.get(settings.agent),
            "trace": self.trace or None,
            "member": self.text("gen_ai.agent.name", "agent.name"),
            "version": self.text("gen_ai.agent.version") or self.resource.get("service.version"),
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
