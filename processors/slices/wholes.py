"""Latency, cost and behaviour of a whole agent, each under a monitor of its own."""

import math
from functools import partial

import numpy as np
from msgspec import Struct, field

from trimtab.alerts.lifecycle import Lifecycle
from trimtab.core.units import DAY
from trimtab.core.wording import moment
from trimtab.processors.monitor import Incident, Monitor, summarise
from trimtab.processors.monitor.history import Floats
from trimtab.processors.slices.knobs import KnobEffects
from trimtab.processors.slices.signals import Signal
from trimtab.wire.reports.signals import AmountReport

SPAN = 20  # a monitor's [0, 1] covers this many least shifts: for amounts, a millionfold
# Wander, not noise, limits what can be seen in an amount, so a sample of its values is as good.
SAMPLE, YOUNG_SAMPLE = 16, 64  # from one batch
SAMPLE_GAP = 10.0  # seconds
# An improvement this old is the new baseline. Left in the old one, it would pass for wander.
IMPROVED = 3 * DAY


class Whole(Struct):
    monitor: Monitor
    centre: float  # the level that the monitor has as 0.5
    fed: int = 0
    knobs: KnobEffects = field(default_factory=KnobEffects)

    @classmethod
    def around(cls, signal: Signal, level: float) -> "Whole":
        least = signal.least / _span(signal)
        monitor = Monitor(watch="level", least=least)
        return cls(monitor, 0.5 if signal.is_bounded else level)

    def feed(self, signal: Signal, ts: Floats, values: Floats) -> None:
        order = np.argsort(ts, kind="stable")
        count = min(SAMPLE, math.ceil((ts[order[-1]] - ts[order[0]] + 1) / SAMPLE_GAP))
        count = min(YOUNG_SAMPLE if self.fed < 8 * YOUNG_SAMPLE else max(count, 2), ts.size)
        taken = order[(2 * np.arange(count) + 1) * ts.size // (2 * count)]
        scaled = np.clip((values[taken] - self.centre) / _span(signal) + 0.5, 0.0, 1.0)
        for when, value in zip(ts[taken].tolist(), scaled.tolist(), strict=True):
            self.monitor.observe(when, value)
        self.fed += count
        incident = self.monitor.incident
        if incident and _is_for_the_better(signal, incident) and _lasted(incident) > IMPROVED:
            self.monitor.accept()

    def announce(self, signal: Signal, agent: str, alerts: Lifecycle) -> None:
        baseline, incident = self.monitor.baseline, self.monitor.incident
        if baseline is None or incident is None or _is_for_the_better(signal, incident):
            alerts.resolve(signal.alert, **signal.labels)
            return
        if _lasted(incident) < signal.lasting:
            return
        shift, before = incident.shift() * _span(signal), self._level(signal, baseline.mean)
        now = max(before + shift, 0.0) if signal.scale == "count" else before + shift
        evidence = {
            "change": incident.kind,
            "onset": incident.onset,
            "shift": round(shift, 4),
            "baseline_mean": float(f"{signal.natural(before):.4g}"),
            "baseline_days": round(baseline.days, 2),
            "current_mean": float(f"{signal.natural(now):.4g}"),
        }
        summary = (
            f"{signal.words} for {agent} {incident.kind} from {signal.say(before)} to "
            f"{signal.say(now)} since {moment(incident.onset)}."
        )
        alerts.fire(
            signal.alert, summary, evidence, depth=abs(shift), metric=signal.labels["metric"]
        )

    def report(self, signal: Signal) -> AmountReport:
        found = summarise(self.monitor)
        natural = partial(self.natural, signal)
        low, high = map(natural, found.band) if found.band else (None, None)
        current, usual = (natural(x.mean) if x else None for x in (found.current, found.baseline))
        return AmountReport(found.state, current, usual, low, high, found.onset)

    def natural(self, signal: Signal, scaled: float) -> float:
        """A level of its monitor, in the signal's own unit."""
        return float(f"{max(signal.natural(self._level(signal, scaled)), 0.0):.4g}")

    def _level(self, signal: Signal, scaled: float) -> float:
        return (scaled - 0.5) * _span(signal) + self.centre


def _lasted(incident: Incident) -> float:
    return incident.calm.since - incident.onset


def _is_for_the_better(signal: Signal, incident: Incident) -> bool:
    return signal.sign > 0 and incident.kind == "fell"


def _span(signal: Signal) -> float:
    return 1.0 if signal.is_bounded else SPAN * signal.least
