"""The `control` section: what to hold quality at, and which knobs may move to do it."""

from typing import Annotated, Literal

from msgspec import Meta, field

from trimtab.core.arms import STEERED, UNSTEERED
from trimtab.wire.config.base import Count, Duration, Section
from trimtab.wire.events import Fraction

Gain = Annotated[float, Meta(ge=0, le=1e3)]
Positive = Annotated[float, Meta(gt=0, le=1e12)]
Number = Annotated[int, Meta(ge=-(10**12), le=10**12)] | Annotated[float, Meta(ge=-1e12, le=1e12)]
Setting = bool | Number | str
Trouble = Literal["tool_errors", "call_errors", "mix"]


class Knob(Section, frozen=True, kw_only=True):
    """A range (whole numbers if both ends are) or ordered values, from least effort to most."""

    first: Number | None = field(default=None, name="from")
    last: Number | None = field(default=None, name="to")
    values: tuple[Setting, ...] = ()
    band: tuple[Fraction, Fraction] = (0.0, 1.0)
    when: Trouble | None = None
    adds_calls: bool | None = None  # unset: guessed from the knob's name

    def __post_init__(self) -> None:
        ends = (self.first is not None) + (self.last is not None)
        if ends != (0 if self.values else 2):
            raise ValueError("a knob needs either `from` and `to`, or `values`")
        if len(self.values) == 1 or (ends and self.first == self.last):
            raise ValueError("a knob needs at least two different settings")
        if self.band[0] >= self.band[1]:
            raise ValueError("`band` must run from a lower effort to a higher one")

    @property
    def is_whole(self) -> bool:
        return isinstance(self.first, int) and isinstance(self.last, int)


class Adaptive(Section, frozen=True, kw_only=True):
    gain: Annotated[float, Meta(ge=0.01, le=10)] = 0.55  # first guess at what all the effort buys


class Pid(Section, frozen=True, kw_only=True):
    """Gains are per update. The defaults are the best single tuning on the simulated plants."""

    kp: Gain = 0.0
    ki: Gain = 0.13
    kd: Gain = 0.0
    smoothing: Annotated[float, Meta(ge=0, lt=1)] = 0.7  # pole of the derivative's filter
    tracking: Fraction = 0.5  # share of a cut-off output that is taken back out of the integral


class Adrc(Section, frozen=True, kw_only=True):
    """Bandwidths are in radians per update."""

    b0: Annotated[float, Meta(ge=1e-3, le=1e3)] = 8.0
    bandwidth: Annotated[float, Meta(gt=0, lt=2)] = 1.0
    observer_ratio: Annotated[float, Meta(gt=0, le=100)] = 4.0
    setpoint_speed: Annotated[float, Meta(gt=0, le=1)] = 0.2  # 1 passes a new setpoint at once


class GainSet(Section, frozen=True, kw_only=True):
    above: Fraction  # in force while the disturbance is larger than this
    pid: Pid | None = None
    adrc: Adrc | None = None


class Ceilings(Section, frozen=True, kw_only=True):
    """Means per turn that effort may not push past."""

    cost: Positive | None = None
    latency: Duration | None = None

    def __post_init__(self) -> None:
        if self.latency is not None and self.latency <= 0:
            raise ValueError("the `latency` ceiling must be above zero")


class Objective(Section, frozen=True, kw_only=True):
    quality: Fraction = 0.6
    latency: Fraction = 0.3
    cost: Fraction = 0.1


class Arm(Section, frozen=True, kw_only=True):
    """A share of conversations that is not steered. With no settings it is a holdout."""

    share: Annotated[float, Meta(gt=0, lt=1)]
    effort: Fraction | None = None
    knobs: dict[str, Setting] = field(default_factory=dict)


class Control(Section, frozen=True, kw_only=True):
    setpoint: Fraction | None = None  # unset: the baseline's mean
    law: Literal["adaptive", "adrc", "pid"] = "adaptive"
    start: Fraction = 0.2
    steps: Annotated[int, Meta(ge=2, le=1001)] = 15
    min_interval: Duration = Duration(1)
    max_step: Annotated[float, Meta(gt=0, le=1)] = 0.5
    min_scores: Count = 5
    tolerance: Annotated[float, Meta(gt=0, le=1)] = 0.08
    shadow: bool = False
    knobs: dict[str, Knob] = field(default_factory=dict)
    ceilings: Ceilings = Ceilings()
    objective: Objective = Objective()
    arms: dict[str, Arm] = field(default_factory=dict)
    coordinate: bool = True
    adaptive: Adaptive = Adaptive()
    pid: Pid = Pid()
    adrc: Adrc = Adrc()
    gain_sets: tuple[GainSet, ...] = ()

    def __post_init__(self) -> None:
        self._check_arms()
        if self.gain_sets and self.law == "adaptive":
            raise ValueError("`gain_sets` need `law: pid` or `law: adrc`")
        if any(getattr(gains, self.law) is None for gains in self.gain_sets):
            raise ValueError(f"each of `gain_sets` needs a `{self.law}` section")
        edges = [gains.above for gains in self.gain_sets]
        if edges != sorted(set(edges)):
            raise ValueError("`gain_sets` must be in rising order of `above`")

    def _check_arms(self) -> None:
        if sum(arm.share for arm in self.arms.values()) >= 1:
            raise ValueError("the shares of `arms` must leave some traffic to steer")
        for name, arm in self.arms.items():
            if name in (STEERED, UNSTEERED):
                raise ValueError(f"the arm name `{name}` is reserved")
            if unknown := sorted(arm.knobs.keys() - self.knobs.keys()):
                raise ValueError(f"arm `{name}` sets `{unknown[0]}`, which is not in `knobs`")
