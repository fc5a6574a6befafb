"""How outcomes reach the members that earned them, and limits on the feedback path."""

from typing import Annotated, Literal

from msgspec import Meta

from trimtab.core.units import DAY
from trimtab.wire.config.base import Duration, Section
from trimtab.wire.events import Fraction

Share = Annotated[float, Meta(gt=0, le=1)]


class Reaction(Section, frozen=True):
    """What one of a user's actions says about the answer that led to it."""

    strayed: Fraction  # 0 is just what was wanted, 1 a failure
    strength: Literal["decisive", "weak"] = "decisive"


class Feedback(Section, frozen=True):
    actions: dict[str, Reaction] = {}
    cycle: Duration = Duration(DAY)  # how long a user takes to decide
    freeze: Annotated[int, Meta(ge=0)] = 300  # a member's first calls, in which alpha holds still
    truncated_limit: Share = 0.05  # of calls, or of tool results, cut silently
    stale_limit: Share = 0.2  # of scores that are for a replaced version

    def __post_init__(self) -> None:
        if self.cycle < DAY:
            raise ValueError("`cycle` must be at least 1d")
