"""The settings of one agent."""

import re
from typing import Annotated, Literal, get_args

from msgspec import Meta

from trimtab.core.units import DAY
from trimtab.wire.config.base import Count, Duration, Section
from trimtab.wire.config.consistency import Consistency
from trimtab.wire.config.control import Control
from trimtab.wire.config.feedback import Feedback
from trimtab.wire.config.groups import Group
from trimtab.wire.config.rollouts import Candidate, RolloutPlan
from trimtab.wire.config.rules import Rule
from trimtab.wire.config.safety import ReadOnly
from trimtab.wire.config.tasks import Budget
from trimtab.wire.events import Amount, Fraction, Number

LONGEST_WINDOW = 7 * DAY

AlertName = Literal[
    "ScoreDrift",
    "SharedCause",
    "QualityLow",
    "DisturbanceHigh",
    "GroupDivergence",
    "ErrorRateHigh",
    "RunawayTasks",
    "ReadOnlyEngaged",
    "LatencyDrift",
    "CostDrift",
    "BehaviourDrift",
    "JudgeDrift",
    "ControlSaturated",
    "ControlIneffective",
    "ControlOscillating",
    "RolloutFailed",
    "ConsistencyDrift",
    "OutcomeGap",
    "DepthDecay",
    "FeedbackTruncated",
    "FeedbackStale",
    "MemoryPolluted",
    "ScoresMissing",
    "ScoresUnjoined",
    "TrafficMissing",
    "EventsRejected",
    "LimitReached",
    "EventsLost",
    "ClockSkew",
    "NotWatching",
    "ConfigsDiffer",
    "StateNotStored",
    "RequestsRefused",
    "Watchdog",
]
_OWN_LABELS = {"alertname", "agent", "severity", "env", "partition"}
_OWN_LABELS |= {"member", "judge", "metric", "version"}


class AlertSetting(Section, frozen=True):
    enabled: bool = True
    severity: Literal["page", "ticket"] | None = None


class Judge(Section, frozen=True):
    scale: tuple[Number, Number] | None = None  # for scores that state none
    steer: bool | None = None
    human: bool = False  # people's own verdicts, such as thumbs: there is no judge to drift

    def __post_init__(self) -> None:
        if self.scale and self.scale[0] == self.scale[1]:
            raise ValueError("the two ends of `scale` must differ")


class Price(Section, frozen=True):
    """Of a million tokens."""

    input: Amount = 0.0
    output: Amount = 0.0

    def of(self, tokens_in: int | None, tokens_out: int | None) -> float | None:
        if tokens_in is None and tokens_out is None:
            return None
        return (self.input * (tokens_in or 0) + self.output * (tokens_out or 0)) / 1e6


class Member(Section, frozen=True):
    control: Control | None = None

    def __post_init__(self) -> None:
        if self.control and self.control.arms:
            raise ValueError("`control`: `arms` are for a whole agent, not for a member")


class Limits(Section, frozen=True):
    """Caps on what is kept for one agent. Whatever goes over is counted as `overflow`."""

    ids: Count = 8192  # recent ids among which a repeat counts once
    history_ids: Count = 2_000_000  # the same, for backfilled events
    turns: Count = 2000  # recent turns that a score can be joined to
    streams: Count = 64  # pairs of metric and judge, per member
    names: Count = 64  # of each kind: versions, segments, members, gates
    traces: Count = 500  # tasks, rounds or memory items that are followed at once


class Settings(Section, frozen=True):
    window: Duration = Duration(300)
    baseline: Duration = Duration(30 * DAY)
    labels: dict[str, str] = {}
    alerts: dict[AlertName, AlertSetting] = {}
    trace_url: str | None = None  # a link to the user's trace viewer, holding `{trace}`
    floor: Fraction | None = None
    judges: dict[str, Judge] = {}
    quality: dict[str, Annotated[float, Meta(gt=0, le=1e6)]] = {}
    prices: dict[str, Price] = {}  # by model, for calls that state no cost
    action_ttl: Duration = Duration(300)
    control: Control | None = None
    rollout: RolloutPlan | None = None
    fallback: Candidate | None = None
    pipeline: list[str] = []
    members: dict[str, Member] = {}
    budget: Budget | None = None
    read_only: ReadOnly | None = None
    group: Group | None = None
    consistency: Consistency | None = None
    feedback: Feedback = Feedback()
    rules: dict[str, Rule] = {}
    limits: Limits = Limits()

    def __post_init__(self) -> None:
        if not 1 <= self.window <= LONGEST_WINDOW:
            raise ValueError("`window` must be between 1s and 7d")
        if not DAY <= self.baseline <= 365 * DAY:
            raise ValueError("`baseline` must be between 1d and 365d")
        if self.action_ttl < 6:
            raise ValueError("`action_ttl` must be at least 6s, or it cannot be renewed in time")
        if self.trace_url and not re.match(r"https?://.*\{trace\}", self.trace_url):
            raise ValueError("`trace_url` must be an http(s) URL that holds {trace}")
        for name in self.labels:
            if not re.fullmatch(r"(?!__)[a-zA-Z_][a-zA-Z0-9_]*", name):
                raise ValueError(f"`labels`: {name!r} may hold only letters, digits and '_'")
            if name in _OWN_LABELS:
                raise ValueError(f"`labels`: {name!r} is set by Trimtab")
        for name in self.rules:
            if name in get_args(AlertName) or not re.fullmatch(r"[A-Za-z]\w*", name, re.ASCII):
                raise ValueError(f"`rules`: {name!r} must be a new alert name, like LatencyHigh")
        if self.rollout and self.rollout.name in self.other_arms:
            raise ValueError("`rollout` must not share a name with the fallback or with an arm")
        if self.fallback and self.control and self.fallback.name in self.control.arms:
            raise ValueError("`fallback` must not share a name with an arm")

    @property
    def other_arms(self) -> list[str]:
        """The names that a turn's `arm` may hold, which a rollout therefore cannot have."""
        arms = list(self.control.arms) if self.control else []
        return [*arms, self.fallback.name] if self.fallback else arms

    @property
    def baseline_days(self) -> int:
        return round(self.baseline / DAY)

    @property
    def metric_weights(self) -> dict[str, float]:
        """The metrics that make up quality, with weights that sum to 1."""
        total = sum(self.quality.values())
        return {name: weight / total for name, weight in self.quality.items()} or {"quality": 1.0}
