"""How any signal that is watched against its own baseline appears in a report."""

from typing import Literal

import msgspec


class Distribution(msgspec.Struct, frozen=True):
    n: int
    mean: float
    sd: float
    histogram: list[int]  # counts at 0, 0.05, ... 1


class MonitorReport(msgspec.Struct, frozen=True, omit_defaults=True):
    state: Literal["learning", "normal", "rose", "fell", "widened", "narrowed"]
    maturity: float | None = None  # margins are wider than they will be until this reaches 1
    baseline_days: float | None = None
    baseline: Distribution | None = None
    current: Distribution | None = None  # the newest values
    daily_sd: float | None = None  # of the means of the baseline's days
    band: tuple[float, float] | None = None  # where `current.mean` usually is at this hour
    onset: float | None = None
