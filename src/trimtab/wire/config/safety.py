"""When an agent is degraded to read-only."""

from typing import Annotated

from msgspec import Meta

from trimtab.wire.config.base import Duration, Section
from trimtab.wire.events import Fraction


class ReadOnly(Section, frozen=True):
    gate_rate: Annotated[float, Meta(gt=0, le=1)] = 0.3  # blocked or corrected, at any one gate
    # A healthy agent is corrected at these all day: history is cut, and users are asked to confirm.
    ignore_gates: tuple[str, ...] = ("memory", "confirmation")
    floor: Fraction | None = None  # by default the agent's own
    hold: Duration = Duration(300)  # the least time that it stays degraded
