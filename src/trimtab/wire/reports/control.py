"""What the controller is doing, why, and what it has bought."""

from typing import Literal

from msgspec import Struct, field

Status = Literal["watching", "steering", "shadow", "holding", "probing", "parked", "paused"]


class LoopReport(Struct, kw_only=True, omit_defaults=True):
    status: Status
    reason: str
    setpoint: float | None = None
    quality: float | None = None  # the observer's estimate, at the effort that turns last ran under
    disturbance: float | None = None
    gain: float | None = None
    gain_sd: float | None = None
    effort: float | None = None
    ceiling: float | None = None  # the most effort now allowed, if less than all of it
    applied: float | None = None  # share of recent turns that ran under an action


class Effect(Struct, kw_only=True):
    """The steered arm's mean less another arm's. The 95% interval is valid at any time."""

    steered: float
    other: float
    low: float | None = None
    high: float | None = None


class ArmReport(Struct, kw_only=True, omit_defaults=True):
    share: float
    days: float
    effects: dict[str, Effect]  # quality, cost, latency, effort and failures, as far as known
    warning: str | None = None


class ControlReport(LoopReport, kw_only=True, omit_defaults=True):
    objective: float | None = None
    members: dict[str, LoopReport] = field(default_factory=dict)
    arms: dict[str, ArmReport] = field(default_factory=dict)
