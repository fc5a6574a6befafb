"""A reference for an agent's outputs, as `trimtab calibrate` writes it."""

from typing import Annotated

from msgspec import Meta

from trimtab.core.answers import Answer, normalise
from trimtab.core.slots import chance_kl
from trimtab.wire.config.base import Section
from trimtab.wire.events import Fraction, Name

MAX_SLOTS, MAX_VALUES = 64, 256  # what a turn can carry
USUAL_THRESHOLD = 0.22  # nats
SUM_TOLERANCE = 0.02  # shares written to two places may not add up to 1

Nats = Annotated[float, Meta(ge=0, le=1e6)]


class Slot(Section, frozen=True):
    name: Name
    values: Annotated[list[Answer], Meta(min_length=1, max_length=MAX_VALUES)]
    distribution: list[Fraction]

    def __post_init__(self) -> None:
        if len(self.distribution) != len(self.values):
            raise ValueError(f"`distribution` needs a share for each of {len(self.values)} values")
        if abs(sum(self.distribution) - 1) > SUM_TOLERANCE:
            raise ValueError(f"`distribution` adds up to {sum(self.distribution):g}, not 1")
        if len(self.shares()) < len(self.values):
            raise ValueError("`values` has two that are the same once normalised")

    def shares(self) -> dict[str, float]:
        total, pairs = sum(self.distribution), zip(self.values, self.distribution, strict=True)
        return {normalise(value): share / total for value, share in pairs}


class Consistency(Section, frozen=True):
    slots: Annotated[list[Slot], Meta(max_length=MAX_SLOTS)] = []
    kl_threshold: Nats = USUAL_THRESHOLD  # for one output
    alert_kl: Nats | None = None  # for recent outputs together
    resample_limit: Fraction = 0.1

    def __post_init__(self) -> None:
        if len({slot.name for slot in self.slots}) < len(self.slots):
            raise ValueError("`slots` has two with the same name")

    def pooled_limit(self, n: float) -> float:
        """The KL allowed of `n` outputs together, which lack the noise of one alone."""
        limit = min(self.kl_threshold, USUAL_THRESHOLD) if self.alert_kl is None else self.alert_kl
        return limit + chance_kl(sum(len(slot.values) for slot in self.slots), n)

    def shares(self) -> dict[str, dict[str, float]]:
        return {slot.name: slot.shares() for slot in self.slots}
