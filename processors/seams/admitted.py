"""Events as admission hands them on: joined to their turn."""

from msgspec import Struct

from trimtab.wire.events import Turn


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
    model: str | None = None  # its turn's
    attributes: dict[str, str] | None = None  # its turn's, with its own laid over them
    turn_ts: float | None = None
    scale: tuple[float, float] | None = None  # the judge's own, worst to best, if it stated one


class Step(Struct, gc=False, array_like=True):
    """What is kept of a call or a tool call until its turn ends."""

    ts: float
    member: str | None
    attributes: bytes  # its own, unread: they nearly always repeat its turn's
    failed: bool
    latency: float | None


class CallStep(Step, tag=0):
    model: str | None
    cost: float | None
    tokens_in: int | None
    tokens_out: int | None
    cancelled: bool | None = None  # then it is no success, though it has not failed
    held: bytes | None = None  # its event, if processors wait to learn whether it was a candidate's


class ToolStep(Step, tag=1):
    tool: str
    size: int | None
    held: bytes | None = None


class Work(Struct, gc=False):
    """A turn with its own steps. Each step is handed on exactly once.

    With no `turn`, the steps came after theirs, or never had one.
    """

    turn: Turn | None
    steps: list[CallStep | ToolStep]
    cost: float | None = None  # of the turn
    model: str | None = None  # of the turn's last call, which made the reply
    attributes: dict[str, str] | None = None
    arm: str | None = None
