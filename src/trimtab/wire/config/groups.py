"""A voting group."""

from typing import Literal

from trimtab.core.answers import Answer, label_index
from trimtab.core.fusion import TIE_MARGIN
from trimtab.wire.config.base import Count, Duration, Section
from trimtab.wire.events import Fraction, Name

Method = Literal["log_odds", "elastic_net", "majority"]


class Group(Section, frozen=True):
    members: list[Name] = []  # a round waits for these; others may vote too
    fusion: Method = "log_odds"
    timeout: Duration = Duration(30)
    quorum: Count | None = None  # answers; by default more than half of `members`, or else 2
    tie_margin: Fraction = TIE_MARGIN
    authority: dict[Name, Name] = {}  # by segment, or "*": the member that settles a conflict
    labels: dict[Name, list[Answer]] = {}  # the spellings of each canonical answer
    success_target: Fraction | None = None

    def __post_init__(self) -> None:
        if len(set(self.members)) < len(self.members):
            raise ValueError("`members` names one member twice")
        if self.timeout <= 0:
            raise ValueError("`timeout` must be more than 0s")
        if self.members and (self.quorum or 0) > len(self.members):
            raise ValueError(f"`quorum` cannot be met by {len(self.members)} members")
        for member in self.authority.values():
            if self.members and member not in self.members:
                raise ValueError(f"`authority` names {member!r}, which is not in `members`")
        if self.success_target is not None and self.fusion != "elastic_net":
            raise ValueError("`success_target` steers only `fusion: elastic_net`")
        label_index(self.labels)

    @property
    def answers_needed(self) -> int:
        return self.quorum or (len(self.members) // 2 + 1 if self.members else 2)
