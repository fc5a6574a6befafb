"""How several spans that describe one piece of work, each inside the next, are known as one."""

from typing import Annotated, NamedTuple

from msgspec import Meta, Struct

_SpanId = Annotated[str, Meta(max_length=16)]


class Nesting(Struct, gc=False, omit_defaults=True):
    """Where an event's span lies in its trace. Trimtab sets it when it reads OpenTelemetry."""

    span: _SpanId
    layer: Annotated[int, Meta(ge=0, lt=2**32)]
    """Stands for the instrumentation and its name for such spans."""
    unnamed: bool = False
    """The span does not say which member or tool did the work."""
    under: _SpanId | None = None
    """The nearest ancestor that was not in its request, unless other work lies between them."""


class Doing(NamedTuple):
    """What a span says was done. Only those of one type of event are compared."""

    is_turn: bool
    name: str | None  # the turn's member or the tool; None matches any
    failed: bool
    has_tokens: bool

    def is_told_by(self, outer: "Doing") -> bool:
        """Whether `outer`, which encloses this, only describes it again."""
        if self.is_turn and outer.name is None and outer.failed and not self.failed:
            return False  # a workflow that failed after its agents had done well
        if self.failed and outer.has_tokens and not outer.failed:
            return False  # another attempt gave the answer
        return self.name == outer.name or None in (self.name, outer.name)
