"""What is watched in every slice. A new signal is a row here, and a column in `batch`."""

import math
from collections.abc import Mapping
from typing import Literal, NamedTuple

Scale = Literal["score", "share", "amount", "count"]

TWOFOLD = math.log(2)
TINY = 1e-9  # an amount under this is taken as unknown, since nothing is a multiple of zero


class Signal(NamedTuple):
    """Amounts are kept as their logarithm, and counts as that of one more."""

    alert: str
    labels: Mapping[str, str]
    words: str
    scale: Scale
    least: float  # the smallest shift of a slice that is worth an alert
    wander: float  # the sd of a slice's days that is assumed until its own have been seen
    sign: int  # the direction that matters; 0 for both
    unit: str = ""

    @property
    def lasting(self) -> float:
        """Seconds, under which a change is a blip. What pages cannot wait as long."""
        return 600.0 if self.alert in ("ScoreDrift", "ErrorRateHigh") else 1800.0

    @property
    def is_bounded(self) -> bool:
        return self.scale in ("score", "share")

    def natural(self, level: float) -> float:
        """In the unit that events use. For an amount this is a geometric mean."""
        if self.is_bounded:
            return level
        return math.exp(level) if self.scale == "amount" else math.expm1(level)

    def say(self, level: float) -> str:
        value = self.natural(level)
        if self.scale == "share":
            return f"{value:.0%}" if value >= 0.095 else f"{value:.1%}"
        if self.scale == "score":
            return f"{value:.2f}"
        return (f"{value:,.0f}" if value >= 10 else f"{value:.2g}") + self.unit


def _failures(kind: str) -> Signal:
    words = f"The failure rate of {kind}"
    return Signal("ErrorRateHigh", {"metric": kind}, words, "share", 0.15, 0.03, 1)


def _amount(alert: str, metric: str, words: str, sign: int, unit: str = "") -> Signal:
    return Signal(alert, {"metric": metric}, words, "amount", TWOFOLD, 0.2, sign, unit)


UNJUDGED = {
    "turn_latency": _amount("LatencyDrift", "turns", "Latency of turns", 1, " s"),
    "call_latency": _amount("LatencyDrift", "calls", "Latency of calls", 1, " s"),
    "tool_latency": _amount("LatencyDrift", "tools", "Latency of tools", 1, " s"),
    "cost": _amount("CostDrift", "cost", "Cost per turn", 1),
    "tokens": _amount("CostDrift", "tokens", "Tokens per turn", 1),
    "reply_length": _amount("BehaviourDrift", "reply_length", "Length of replies", 0, " tokens"),
    "tools_per_turn": Signal(
        "BehaviourDrift",
        {"metric": "tools_per_turn"},
        "Tool calls per turn",
        "count",
        least=0.3,
        wander=0.08,
        sign=0,
    ),
    "empty_results": Signal(
        "BehaviourDrift",
        {"metric": "empty_results"},
        "The share of empty tool results",
        "share",
        least=0.2,
        wander=0.03,
        sign=1,
    ),
}
FAILURES = {f"{kind}_errors": _failures(f"{kind}s") for kind in ("turn", "call", "tool")}
_FIXED = UNJUDGED | FAILURES

VOLUME = "volume"  # its weight is the count of all traffic, and its mean a cell's share of that
# Slow calls make slow turns, and more tokens cost more. Of each, only the first is announced.
ONE_STORY = ("LatencyDrift", "CostDrift")


def score_key(metric: str, judge: str, member: str | None) -> str:
    return f"{metric}\0{judge}\0{member or ''}"


def signal_of(key: str) -> Signal:
    if key in _FIXED:
        return _FIXED[key]
    if key == VOLUME:
        return Signal("", {}, "Traffic", "share", least=1e6, wander=0.03, sign=0)  # never alerts
    metric, judge, member = key.split("\0", 2)
    labels = {"metric": metric, "judge": judge} | ({"member": member} if member else {})
    words = metric[:1].upper() + metric[1:] + (f" of member {member}" if member else "")
    return Signal("ScoreDrift", labels, words, "score", 0.05, 0.025, -1)


def key_of(alert: str, labels: Mapping[str, str]) -> str | None:
    """The signal that an alert is about, if it is about one."""
    if alert == "ScoreDrift":
        return score_key(labels.get("metric", ""), labels.get("judge", ""), labels.get("member"))
    return _BY_ALERT.get((alert, labels.get("metric")))


_BY_ALERT: dict[tuple[str, str | None], str] = {
    (signal.alert, signal.labels["metric"]): key for key, signal in _FIXED.items()
}
