"""What the engine emits. Times are epoch seconds."""

from typing import Any, Literal, TypeAlias

from msgspec import Struct
from xxhash import xxh3_64_hexdigest

from trimtab.wire.commands import Command, KnobValue, Mode
from trimtab.wire.events import Answer

Severity = Literal["page", "ticket", "none"]
RolloutState = Literal["ramping", "promoted", "rolled_back", "trying", "serving"]


class Emitted(Struct, kw_only=True, tag=str.lower):
    agent: str
    ts: float


class Setting(Struct, kw_only=True):
    """An effort, and the knob values that it maps to."""

    effort: float | None = None
    knobs: dict[str, KnobValue] = {}


class MemberSetting(Setting, kw_only=True):
    alpha: float | None = None


class Arm(Setting, kw_only=True):
    """A share of conversations that runs other settings; with no effort, it is unsteered."""

    share: float


class Split(Struct, kw_only=True):
    """Knobs for a share of conversations. `shares` is by value of the attribute `by`."""

    name: str
    knobs: dict[str, KnobValue]
    share: float  # serves every value that `shares` does not name
    by: str | None = None
    shares: dict[str, float] = {}


class Rollout(Split, kw_only=True):
    """A rollout, or a fallback, whose states are `trying` and `serving`."""

    state: RolloutState
    beneath: list[Split] = []  # earlier promotions that still stand, oldest first


class Action(Emitted, kw_only=True):
    """The whole wanted state of an agent, never a delta. Void after `ts + ttl`."""

    id: str
    seq: int
    ttl: float
    reason: str
    effort: float | None = None
    knobs: dict[str, KnobValue] = {}
    members: dict[str, MemberSetting] = {}
    arms: dict[str, Arm] = {}
    weights: dict[str, float] = {}
    fusion: dict[str, Any] | None = None  # what a client needs, beside weights, to fuse votes
    shadow: bool = False
    mode: Mode = "normal"
    mode_until: float | None = None
    stop: list[str] = []
    drifting_judges: list[str] = []
    rollout: Rollout | None = None


class Alert(Emitted, kw_only=True):
    """`labels` is the whole set that Alertmanager gets, and so the alert's identity."""

    id: str
    name: str
    state: Literal["firing", "resolved"]
    severity: Severity
    since: float
    labels: dict[str, str]
    summary: str
    evidence: dict[str, Any]

    def is_about_trimtab(self) -> bool:
        """About one of its partitions or processes, rather than about an agent."""
        return "partition" in self.labels or (self.agent == "trimtab" and "worker" in self.labels)


class Decision(Emitted, kw_only=True):
    """A closed round."""

    id: str
    round: str
    answer: Answer | None
    weights: dict[str, float]
    entropy: float
    disagreement: float
    escalate: bool
    applied: Answer | None = None
    conflict: dict[str, Any] | None = None


class Audit(Emitted, kw_only=True, tag="command"):
    """An operator's command, and what it did."""

    id: str
    command: Command
    applied: bool
    result: str

    def forgets(self) -> bool:
        """Whether everything of this agent up to `ts`, but for its commands, is to be dropped."""
        return self.applied and self.command.op == "forget"


class Reject(Emitted, kw_only=True):
    """Input that did not count. `agent` is empty when it could not be read."""

    reason: str
    input: str  # how it begins
    file: str | None = None
    line: int | None = None
    partition: int | None = None
    offset: int | None = None
    index: int | None = None  # within an array


# Reports are outputs too, but are made on request: see `trimtab.wire.reports`.
Output: TypeAlias = Action | Alert | Decision | Audit | Reject


def output_id(*parts: str | float | None) -> str:
    """The same whenever the same log is processed again."""
    return xxh3_64_hexdigest(repr(parts).encode())
