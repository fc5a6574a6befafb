"""What the service needs from a runtime. Runtimes differ only in how they append and follow."""

from collections.abc import AsyncIterator, Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Protocol

from trimtab.processors.engine.partition import Partition
from trimtab.wire.export import Logged
from trimtab.wire.outputs import Output
from trimtab.wire.reports import Report

REPORT_ON_CHANGE = 3.0  # seconds between reports of an agent that is changing
REPORTS_PER_SECOND = 100  # for a whole fleet, since every worker reads them all
REPORT_ANYWAY = 60.0
BEHIND = 20.0  # seconds of lag at which catching up comes first, and reports are that far apart


class Unavailable(Exception):
    """The log cannot be written or read now. The message says why, and holds no secret."""


@dataclass
class RuntimeHealth:
    problem: str | None = None  # why this process is not ready
    lag: dict[int, int] = field(default_factory=dict)  # records, by owned partition
    checkpoint_age: dict[int, float] = field(default_factory=dict)  # seconds, likewise
    checkpoint_problem: str | None = None


@dataclass
class Listener:
    """How a runtime talks to the service. Each call is made on the event loop, and is quick."""

    # Actions, alerts, decisions, audit records and reports, from every worker. Some may repeat.
    published: Callable[[Output | Report], None]
    # Every output of the partitions that this process owns, rejects too, as it is produced.
    produced: Callable[[Sequence[Output]], None]
    # This process has gained or lost partitions.
    reassigned: Callable[[], None]


class Runtime(Protocol):
    @property
    def partitions(self) -> Mapping[int, Partition]:
        """Those that this process owns and has recovered."""

    async def run(self, listener: Listener) -> None:
        """Work until cancelled, then checkpoint. Any error that escapes ends the process."""

    async def append(self, records: Sequence[tuple[str | None, bytes]]) -> None:
        """Log each record in its agent's home partition; return once all are durable.

        Raises Unavailable.
        """

    async def partition_count(self) -> int:
        """Raises Unavailable."""

    def read_log(self, agent: str | None = None) -> AsyncIterator[Logged]:
        """The retained log as it stands, or only the partition that holds `agent`."""

    async def read_state(self, agent: str) -> Mapping[str, bytes]:
        """What is stored of an agent that is in none of `partitions`. Raises Unavailable."""

    async def refused_commands(self) -> set[tuple[int, int]]:
        """The partition and offset of each whose signature was refused. Raises Unavailable."""

    def health(self) -> RuntimeHealth: ...


class Reporter:
    """Decides by the wall clock when agents are reported, so a backlog costs few reports."""

    def __init__(self, partition: Partition) -> None:
        self._partition = partition
        self._last: dict[str, tuple[tuple[int, ...], float]] = {}
        self._changing = 0  # agents, in the last round

    def due(self, wall: float) -> Iterator[Report]:
        """Each is made as it is asked for, and records may be applied between two of them."""
        partition, before = self._partition, self._last
        on_change = self._spacing(wall)
        self._last, self._changing = {}, 0
        for name in list(partition.agents):
            if (agent := partition.agents.get(name)) is None:
                continue
            counts, action = agent.counts, agent.arbiter.state.action
            revision = (
                counts.events + counts.duplicates + counts.rejects,
                agent.state.alerts.serial,
                action.seq if action else 0,
                hash((partition.in_force.digest, *agent.state.commands[-1:])),
            )
            was, at = self._last[name] = before.get(name, ((), -REPORT_ANYWAY))
            self._changing += revision != was
            if abs(wall - at) >= (REPORT_ANYWAY if revision == was else on_change):
                self._last[name] = revision, wall
                yield partition.report(name)

    def _spacing(self, wall: float) -> float:
        partition = self._partition
        least = BEHIND if wall - partition.clock.now > BEHIND else REPORT_ON_CHANGE
        return min(max(self._changing * partition.of / REPORTS_PER_SECOND, least), REPORT_ANYWAY)
