"""What a processor is, and what processors may know of each other."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, ClassVar, Generic, TypeVar

from msgspec import Struct

from trimtab.wire.commands import Command
from trimtab.wire.reports import Report

if TYPE_CHECKING:
    from trimtab.processors.engine.agent import Agent

EXAMPLES = 5  # traces that an alert names

S = TypeVar("S", bound=Struct)


class Clock(Struct, gc=False):
    """A partition's time, in seconds. It moves only with the log."""

    now: float = 0.0  # the latest arrival
    watched: float = 0.0  # time for which the service was up; silence is measured in this


class Scored(Struct, gc=False):
    """A score once admitted: on [0, 1] with 1 best, and joined to its turn."""

    value: float
    metric: str
    judge: str
    part: str | None  # its member, if config gives that member a loop; None rates the whole
    effort: float | None
    arm: str | None
    version: str | None
    segment: str | None
    index: int | None
    trace: str | None
    conversation: str | None
    member: str | None
    anchor: str | None
    judge_version: str | None
    confidence: float | None
    joined: bool = True  # False if the agent sends turns and this one's was not found
    replaced: bool = False  # its version no longer runs


class Readings(Struct):
    """What each processor tells the others. Only the one named may write a field."""

    # Admission
    version: str | None = None  # the busiest
    # Windows; kept only if config sets `floor` or `read_only`
    quality: float | None = None
    quality_error: float = 0.0  # its standard error
    # Drift; keys are metric, then judge
    baseline_means: dict[str, dict[str, float]] = {}
    judge_offsets: dict[str, dict[str, float]] = {}  # accepted bias, to subtract from scores
    judge_shifts: dict[str, dict[str, float]] = {}  # bias not accepted, while JudgeDrift holds
    drifting_judges: list[str] = []
    # Control
    disturbance: float | None = None
    effort: float | None = None

    def judge_offset(self, metric: str, judge: str) -> float:
        return self.judge_offsets[metric].get(judge, 0.0) if metric in self.judge_offsets else 0.0


class Refused(Exception):
    """Raised by `Processor.command`, before it changes anything. The message says why."""


Handler = Callable[[Any, float], None]


class Processor(Generic[S]):
    """One concern of one agent. All that it remembers is in `state`.

    It sees a kind of event by defining `on_turn`, `on_call`, `on_tool`, `on_vote`, `on_outcome`,
    `on_gate`, `on_memory`, `on_score` or `on_anchor`. Each takes the event (a `Scored` for the
    last two) and its time.
    """

    key: ClassVar[str]  # names its state in a snapshot, so it never changes
    State: ClassVar[type[Struct]]  # every field has a default, so that old snapshots open

    def __init__(self, agent: "Agent", state: S) -> None:
        """`state` may have been learnt under another config. This must not change it or emit."""
        self.agent = agent
        self.settings = agent.settings
        self.state = state

    def tick(self) -> None:
        """Runs within 15 s of an event, less often in silence, and as `Agent.wake_at` asks."""

    def command(self, command: Command) -> str | None:
        """Say what was done, or None if the command is not for this processor."""
        return None

    def report(self, report: Report) -> None:
        """Fill in this processor's fields. This must not change `state`, or share its parts."""
