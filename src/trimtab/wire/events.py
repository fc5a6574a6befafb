"""What agents publish. Unknown fields are ignored, and `null` means absent."""

from datetime import datetime
from typing import TYPE_CHECKING, Annotated, Literal, TypeAlias

from msgspec import Meta, Raw, Struct

from trimtab.wire.nesting import Nesting

MAX_NAME = 256  # characters
MAX_AMOUNT = 1e15  # keeps every sum and square finite
MAX_PASSED_NAMES = 32  # of spans that gave no event; the rest are counted together
OTHER_NAMES = "(others)"

Name = Annotated[str, Meta(max_length=MAX_NAME)]
AgentName = Annotated[str, Meta(min_length=1, max_length=MAX_NAME)]
Number = Annotated[float, Meta(ge=-MAX_AMOUNT, le=MAX_AMOUNT)]
Amount = Annotated[float, Meta(ge=0, le=MAX_AMOUNT)]
Whole = Annotated[int, Meta(ge=0, le=10**12)]
Fraction = Annotated[float, Meta(ge=0, le=1)]
Index = Annotated[int, Meta(ge=1, le=10**9)]
Answer: TypeAlias = Annotated[str, Meta(max_length=1024)] | bool | int | float
ErrorClass = Literal["retryable", "rate_limit", "parameter", "permission", "fatal"]
Truncation = Literal["marked", "silent"]
# A slot's value, or the probability of each of its values.
Slots = Annotated[
    dict[Name, Answer | Annotated[dict[Name, Amount], Meta(max_length=256)] | None],
    Meta(max_length=64),
]
# Left unread, so that nothing in them can reject their event. `read_attributes` reads them.
if TYPE_CHECKING:
    Attributes: TypeAlias = Raw | None
else:  # msgspec takes no union with Raw
    Attributes = Annotated[Raw, Meta(description="Up to 32 short strings, numbers or booleans.")]


class Event(Struct, kw_only=True, omit_defaults=True, gc=False, tag=str.lower):
    agent: AgentName
    ts: float | Annotated[datetime, Meta(tz=True)] | None = None
    id: Name | None = None
    trace: Name | None = None
    turn: Name | None = None
    conversation: Name | None = None
    member: Name | None = None
    segment: Name | None = None
    version: Name | None = None
    case: Name | None = None
    attributes: Attributes = None
    span_nesting: Nesting | None = None


class Turn(Event, kw_only=True):
    """One reply, made under one setting of the knobs."""

    index: Index | None = None
    effort: Fraction | None = None
    arm: Name | None = None
    latency: Amount | None = None
    error: ErrorClass | None = None
    slots: Slots | None = None
    resamples: Whole | None = None
    skew: Number | None = None  # seconds by which the sender's clock is fast; `ts` allows for it
    knob_types: dict[Name, Name] | None = None  # now and then: the knobs that `set` may name
    cancelled: bool | None = None  # its caller gave up: neither a success nor a failure


class Call(Event, kw_only=True):
    """One model call."""

    model: Name | None = None
    latency: Amount | None = None
    tokens_in: Whole | None = None
    tokens_out: Whole | None = None
    cost: Amount | None = None
    error: ErrorClass | None = None
    feedback_tokens: Whole | None = None
    truncated: Truncation | None = None
    cancelled: bool | None = None  # as on a turn


class Tool(Event, kw_only=True):
    """One tool call. `args` and `result` are hashes."""

    tool: Name
    args: Name | None = None
    result: Name | None = None
    status: Literal["ok", "error", "paused"] | None = None
    error: ErrorClass | None = None
    latency: Amount | None = None
    size: Whole | None = None
    truncated: Truncation | None = None
    cancelled: bool | None = None  # as on a turn

    @property
    def failed(self) -> bool:
        """A pause for approval is never a failure, whatever else it is marked with."""
        return self.status == "error" or (self.status is None and self.error is not None)


class Score(Event, kw_only=True):
    """A judge's verdict. `scale` runs from worst to best."""

    value: Number
    scale: tuple[Number, Number] | None = None
    metric: Name | None = None
    judge: Name | None = None
    judge_version: Name | None = None
    anchor: Name | None = None
    confidence: Fraction | None = None
    effort: Fraction | None = None
    arm: Name | None = None
    index: Index | None = None


class Vote(Event, kw_only=True):
    """A member's answer in a round; no answer is an abstention."""

    member: Name
    round: Name
    answer: Answer | None = None
    confidence: Fraction | None = None


class Outcome(Event, kw_only=True):
    """What really happened. `applied` is the answer that the client used for the round."""

    success: bool | None = None
    action: Name | None = None
    round: Name | None = None
    answer: Answer | None = None
    applied: Answer | None = None


class Gate(Event, kw_only=True):
    """A guard's verdict on one step."""

    gate: Name
    verdict: Literal["pass", "corrected", "blocked"]


class Memory(Event, kw_only=True):
    """A change to, or a use of, the agent's memory."""

    op: Literal["admit", "reject", "cite", "evict"]
    item: Name


class Passed(Event, kw_only=True):
    """How many OpenTelemetry spans of each name gave no event. Trimtab writes it itself."""

    spans: Annotated[dict[Name, Whole], Meta(max_length=MAX_PASSED_NAMES + 1)]


AnyEvent: TypeAlias = Turn | Call | Tool | Score | Vote | Outcome | Gate | Memory | Passed
