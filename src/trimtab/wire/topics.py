"""Where things go on Kafka."""

import itertools
import re
from dataclasses import dataclass
from functools import lru_cache


@dataclass(frozen=True)
class Topics:
    """The names that one environment uses."""

    env: str | None = None

    def __post_init__(self) -> None:
        if self.env is not None and not re.fullmatch(r"[A-Za-z0-9_-]{1,100}", self.env):
            raise ValueError(f"env {self.env!r} may hold only letters, digits, '-' and '_'")

    @property
    def group(self) -> str:
        return f"trimtab.{self.env}" if self.env else "trimtab"

    @property
    def events(self) -> str:
        return f"{self.group}.events"

    @property
    def control(self) -> str:
        return f"{self.group}.control"

    @property
    def alerts(self) -> str:
        return f"{self.group}.alerts"

    @property
    def reports(self) -> str:
        return f"{self.group}.reports"

    @property
    def rejects(self) -> str:
        return f"{self.group}.rejects"

    @property
    def changelog(self) -> str:
        return f"{self.group}.changelog"


@lru_cache(maxsize=8192)
def home_partition(agent: str, partitions: int) -> int:
    """Where Java's default partitioner puts a record keyed by `agent`."""
    if partitions == 1:
        return 0
    from kafka.partitioner.default import murmur2  # slow to import, and only Kafka needs it

    return int(murmur2(agent.encode()) & 0x7FFFFFFF) % partitions


def key_at_home(number: int, partitions: int) -> str:
    """A key that takes a record to that partition."""
    keys = (f"trimtab-{attempt}" for attempt in itertools.count())
    return next(key for key in keys if home_partition(key, partitions) == number)
