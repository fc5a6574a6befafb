"""How OpenTelemetry's spans and evaluation records become events."""

from typing import Annotated

from msgspec import Meta

from trimtab.wire.attributes import MAX_ATTRIBUTES, MAX_LENGTH
from trimtab.wire.config.base import Section
from trimtab.wire.events import Name, Number

AttributeSources = Annotated[
    dict[Annotated[str, Meta(min_length=1, max_length=MAX_LENGTH)], str],
    Meta(max_length=MAX_ATTRIBUTES),
]


class Evaluation(Section, frozen=True):
    """What a `gen_ai.evaluation.result` record does not say about itself."""

    judge: Name | None = None
    metric: Name | None = None  # the evaluation's own name if unset
    scale: tuple[Number, Number] | None = None
    labels: dict[str, Number] = {}  # the value of a record that has only a label

    def __post_init__(self) -> None:
        if self.scale and self.scale[0] == self.scale[1]:
            raise ValueError("the two ends of `scale` must differ")


class Otlp(Section, frozen=True):
    agent: str = "service.name"  # the attribute, of the span or its resource, that names the agent
    attributes: AttributeSources = {}  # an event's attribute -> that of the span or its resource
    evaluations: dict[str, Evaluation] = {}
