"""What the service needs from a runtime. Runtimes differ only in how they append and follow."""

from collections.abc import AsyncIterator, Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Protocol

from trimtab.processors.engine.partition import Partition
from trimtab.wire.export import Logged
from trimtab.wire.outputs import Output
from trimtab.wire.reports import Report

REPORT_ON_CHANGE = 3.0  # seconds between reports of an agent that is changing
REPORTS_PER_SECOND = 100  # for a whole fleet, since one worker may be asked for them all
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
    # Whether someone waits for each output of this type. If not, a runtime may leave out
    # decisions, and hold back reports until `refresh`.
    is_followed: Callable[[str], bool] = lambda _: True
    # A report of this agent has been held back.
    heard: Callable[[str], None] = lambda _: None
    # The latest report of each agent, among those that were passed to `published`.
    reports: Mapping[str, Report] = field(default_factory=dict)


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

    async def refresh(self, agent: str | None = None, *, owned_only: bool = False) -> None:
        """Someone is about to read the report of one agent, or of all: bring them up to date."""

    async def partition_count(self) -> int:
        """Raises Unavailable."""

    def read_log(self, agent: str | None = None) -> AsyncIterator[Logged]:
        """The retained log as it stands, or only the partition that holds `agent`."""

    async def read_state(self, agent: str) -> Mapping[str, bytes]:
        """An agent's keys in the last checkpoint. Raises Unavailable."""

    async def refused_commands(self) -> set[tuple[int, int]]:
        """The partition and offset of each whose signature was refused. Raises Unavailable."""

    def health(self) -> RuntimeHealth: ...


class Reporter:
    """Decides by the wall clock when agents are reported, so a backlog costs few reports."""

    def __init__(self, partition: Partition) -> None:
        self._partition = partition
        self._last: dict[str, tuple[object, object, float]] = {}  # its news, its progress, and when
        self._changing = 0  # agents, in the last round

    def due(self, wall: float, per_second: float = REPORTS_PER_SECOND) -> Iterator[Report]:
        """Each is made as it is asked for, and records may be applied between two of them.

        A lower `per_second` holds back those in which only counts and actions have changed.
        """
        partition, before = self._partition, self._last
        on_news, on_progress = self._spacing(wall), self._spacing(wall, per_second)
        self._last = last = {}
        changing = 0
        for name in list(partition.agents):
            if (agent := partition.agents.get(name)) is None:
                continue
            counts, action = agent.counts, agent.arbiter.state.action
            news = agent.state.alerts.serial, partition.in_force.digest, agent.state.commands[-1:]
            progress = counts.events + counts.duplicates + counts.rejects, action and action.seq
            had, was, at = last[name] = before.get(name, (None, None, -REPORT_ANYWAY))
            changing += news != had or progress != was
            spacing = on_news if news != had else on_progress if progress != was else REPORT_ANYWAY
            if abs(wall - at) >= spacing:
                last[name] = news, progress, wall
                yield partition.report(name)
        self._changing = changing

    def start_afresh(self) -> None:
        """Make every agent due."""
        self._last = {}

    def is_stale(self, report: Report, wall: float, *, alone: bool) -> bool:
        """Whether a reader should get a new one. One agent `alone` need not share the ration."""
        if (agent := self._partition.agents.get(report.agent)) is None:
            return False
        action = agent.arbiter.state.action
        if report.counts == agent.counts and not (action and action.ts > report.ts):
            return False
        return wall - report.ts >= (REPORT_ON_CHANGE if alone else self._spacing(wall))

    def _spacing(self, wall: float, per_second: float = REPORTS_PER_SECOND) -> float:
        partition = self._partition
        least = BEHIND if wall - partition.clock.now > BEHIND else REPORT_ON_CHANGE
        return min(max(self._changing * partition.of / per_second, least), REPORT_ANYWAY)
