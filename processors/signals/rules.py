"""Plain thresholds from the config, each an alert of its own name."""

from collections.abc import Iterable
from typing import Any, NamedTuple

from msgspec import Struct

from trimtab.processors.seams.processor import Processor
from trimtab.processors.seams.readings import READINGS
from trimtab.wire.config.rules import Rule
from trimtab.wire.reports import Report, Summary
from trimtab.wire.reports.drift import DriftReport
from trimtab.wire.reports.figures import named
from trimtab.wire.reports.monitor import MonitorReport

FEWEST_DAYS = 3  # of baseline, for an sd of daily means
WINDOWS = ("latency", "cost", "scores", "members", "versions")  # a report's fields that hold them


class Reading(NamedTuple):
    value: float
    below: float | None
    above: float | None


class RulesState(Struct):
    broken_since: dict[str, float] = {}  # in watched time: an outage of ours does not count


class Rules(Processor[RulesState]):
    key = "rules"
    State = RulesState
    reads = tuple(name for name in READINGS if name != "overrides")  # through the report

    def tick(self) -> None:
        rules, broken = self.settings.rules, self.state.broken_since
        if not rules and not broken:
            return
        report = self.context.report()
        for name in {**broken, **rules}:
            reading = _read(report, rules[name]) if name in rules else None
            if reading and (breach := _breach(reading)):
                self._hold(name, rules[name], reading, breach)
            elif broken.pop(name, None) is not None:
                self.context.alerts.resolve(name)

    def _hold(self, name: str, rule: Rule, reading: Reading, breach: str) -> None:
        context, clock = self.context, self.context.clock
        lasted = clock.watched - self.state.broken_since.setdefault(name, clock.watched)
        if lasted < rule.hold:
            context.wake_at(clock.now + rule.hold - lasted)
            return
        band = f", {rule.sigmas:g} sd from its baseline" if rule.sigmas else ""
        context.alerts.fire(
            name,
            f"{context.agent}'s {rule.figure} is {reading.value:.4g}, {breach}{band}.",
            {"figure": rule.figure, **reading._asdict(), "for": float(rule.hold)},
            severity=rule.severity,
        )


def _read(report: Report, rule: Rule) -> Reading | None:
    """None while the figure is unknown, which breaks no rule."""
    if (window := _counted_window(rule.figure)) and rule.sigmas is None:
        summary = _follow(report, window)
        count = summary.recent if isinstance(summary, Summary) else 0
        return Reading(float(count), rule.below, rule.above)
    found = _follow(report, rule.figure)
    if rule.sigmas is None:
        value = float(found) if isinstance(found, int | float) else named(report, rule.figure)
        return None if value is None else Reading(value, rule.below, rule.above)
    if not (isinstance(found, MonitorReport) and found.baseline and found.current):
        return None
    if rule.sd == "daily" and (found.baseline_days or 0) < FEWEST_DAYS:
        return None
    reach = rule.sigmas * (found.baseline.sd if rule.sd == "single" else found.daily_sd or 0.0)
    return Reading(found.current.mean, found.baseline.mean - reach, found.baseline.mean + reach)


def _counted_window(figure: str) -> str | None:
    """The window whose size this is. It stretches in a silence and then vanishes; a count is 0."""
    root, _, rest = figure.partition(".")
    if root == "score_window_size":
        return f"scores.{rest}"
    return figure.removesuffix(".n") if root in WINDOWS and figure.endswith(".n") else None


def _breach(reading: Reading) -> str | None:
    if reading.above is not None and reading.value > reading.above:
        return f"above {reading.above:.4g}"
    if reading.below is not None and reading.value < reading.below:
        return f"below {reading.below:.4g}"
    return None


def _follow(value: Any, path: str) -> Any:
    """Names are matched whole, since they may hold dots."""
    if not path:
        return value
    for name, part in _parts(value):
        if f"{path}.".startswith(f"{name}."):
            found = _follow(part, path[len(name) + 1 :])
            if found is not None:
                return found
    return None


def _parts(value: Any) -> Iterable[tuple[str, Any]]:
    if isinstance(value, Struct):
        return ((name, getattr(value, name)) for name in value.__struct_fields__)
    if isinstance(value, list):
        return ((_name(index, item), item) for index, item in enumerate(value))
    return value.items() if isinstance(value, dict) else ()


def _name(index: int, item: object) -> str:
    if isinstance(item, DriftReport):
        return ".".join(filter(None, (item.metric, item.judge, item.member, item.version)))
    return str(index)
