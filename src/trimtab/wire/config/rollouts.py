"""The `rollout` and `fallback` sections: other knobs, to be tried on a share of conversations."""

from typing import Annotated

from msgspec import Meta

from trimtab.core.arms import STEERED, UNSTEERED
from trimtab.wire.attributes import MAX_LENGTH
from trimtab.wire.config.base import Section
from trimtab.wire.config.control import Setting
from trimtab.wire.events import MAX_NAME, Name

DEFAULT_MARGIN = 0.03  # of the score's scale; a day of a few thousand scores can show it
MAX_KNOBS = 64  # every action carries them

Margin = Annotated[float, Meta(gt=0, lt=1)]
Ratio = Annotated[float, Meta(gt=0, le=1e3)]


class Candidate(Section, frozen=True, kw_only=True):
    """Knobs to try, and the name that turns made with them give as their `arm`."""

    name: Annotated[str, Meta(min_length=1, max_length=MAX_NAME)]
    knobs: Annotated[dict[Name, Setting], Meta(min_length=1, max_length=MAX_KNOBS)]

    def __post_init__(self) -> None:
        if self.name in (STEERED, UNSTEERED):
            raise ValueError(f"the name `{self.name}` is reserved")


class RolloutPlan(Candidate, frozen=True, kw_only=True, omit_defaults=True):
    """A candidate, and what it must show to be promoted."""

    margin: Margin = DEFAULT_MARGIN  # by which quality may be lower, or failures higher
    by: Annotated[str, Meta(min_length=1, max_length=MAX_LENGTH)] | None = None  # an attribute
    latency_ratio: Ratio | None = None  # the most that a mean turn may take, against the usual
    cost_ratio: Ratio | None = None
