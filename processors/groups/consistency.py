"""`ConsistencyDrift`: outputs leave their reference slots, or are resampled too often."""

import math
from typing import Any

from msgspec import Struct

from trimtab.core.slots import ABSENT, Observed, kl_divergence, observe, shares_of
from trimtab.processors.seams.context import Context
from trimtab.processors.seams.processor import EXAMPLES, Processor
from trimtab.wire.config.consistency import Consistency
from trimtab.wire.events import Slots, Turn
from trimtab.wire.reports import Report
from trimtab.wire.reports.consistency import ConsistencyReport, SlotReport

ALERT = "ConsistencyDrift"
CHECK_EVERY, ENOUGH = 25, 50  # outputs
FADE = 0.875  # at each check, so that the slot counts hold about 200 outputs
RESAMPLE_WINDOW = 400  # outputs
RELEASE = 0.8  # of a limit: an alert ends under it, and a rate must be surely over it to start one
SURELY = 3.5  # standard errors
STRANGERS = 8  # values outside the reference that are counted by name
OTHER = "(other)"
TRACE_AMOUNT = 0.01  # of an output; a stranger that has faded to this is forgotten


class ConsistencyState(Struct):
    outputs: int = 0
    resamples: int = 0
    resampled: bytearray = bytearray()
    counts: dict[str, dict[str, float]] = {}  # by slot, then value
    traces: list[str] = []  # of resampled outputs


class Consistencies(Processor[ConsistencyState]):
    key = "consistency"
    State = ConsistencyState

    def __init__(self, context: Context, state: ConsistencyState) -> None:
        super().__init__(context, state)
        self._config = self.settings.consistency or Consistency()
        self._reference = self._config.shares()

    def on_turn(self, turn: Turn, ts: float) -> None:
        if turn.slots is None and turn.resamples is None:
            return
        state = self.state
        state.outputs += 1
        state.resampled.append(bool(turn.resamples))
        if turn.resamples:
            state.resamples += turn.resamples
            if turn.trace is not None:
                state.traces = [*state.traces[1 - EXAMPLES :], turn.trace]
        if turn.slots and not self._reference.keys().isdisjoint(turn.slots):
            self._count(turn.slots)
        if state.outputs % CHECK_EVERY == 0:
            del state.resampled[:-RESAMPLE_WINDOW]
            self._check()
            self._fade()

    def tick(self) -> None:
        if self.state.counts.keys() - self._reference.keys():  # the reference has changed
            self._fade()
            self._check()

    def report(self, report: Report) -> None:
        state = self.state
        if state.outputs or self.settings.consistency:
            slots = self._slots()
            report.consistency = ConsistencyReport(
                outputs=state.outputs,
                resamples=state.resamples,
                resample_rate=self._resample_rate() if state.outputs else None,
                kl=sum(slot.kl for slot in slots.values()) if slots else None,
                kl_threshold=self._config.kl_threshold if self._reference else None,
                slots=slots,
            )

    def _count(self, slots: Slots) -> None:
        for name, reference in self._reference.items():
            counts = self.state.counts.setdefault(name, {})
            for value, share in observe(slots.get(name)).shares.items():
                if value in counts:
                    counts[value] += share
                elif value in reference or len(counts) < len(reference) + STRANGERS:
                    counts[value] = share
                else:
                    counts[OTHER] = counts.get(OTHER, 0.0) + share

    def _fade(self) -> None:
        self.state.counts = {
            name: {value: n * FADE for value, n in counts.items() if n > TRACE_AMOUNT}
            for name, counts in self.state.counts.items()
            if name in self._reference
        }

    def _resample_rate(self) -> float:
        recent = self.state.resampled[-RESAMPLE_WINDOW:]
        return recent.count(1) / len(recent)

    def _slots(self) -> dict[str, SlotReport]:
        """The slots of which enough has been seen."""
        seen = {}
        for name, counts in self.state.counts.items():
            if name in self._reference and (n := sum(counts.values())) >= ENOUGH * FADE**2:
                seen[name] = Observed({value: count / n for value, count in counts.items()}, n)
        kl = {name: kl_divergence(slot, self._reference[name]) for name, slot in seen.items()}
        return {
            name: SlotReport(kl[name], share, seen[name].shares, dict(self._reference[name]))
            for name, share in shares_of(kl).items()
        }

    def _check(self) -> None:
        state, config, alerts = self.state, self._config, self.context.alerts
        if state.outputs < ENOUGH:
            return
        slots, rate, limit = self._slots(), self._resample_rate(), config.resample_limit
        was = "".join(firing.evidence["cause"] for firing in alerts.conditions(ALERT))
        line = RELEASE * limit
        if "resamples" not in was:
            line = max(limit, line + SURELY * math.sqrt(line * (1 - line) / len(state.resampled)))
        causes = ["resamples"] if rate > line else []
        if slots:
            n = min(sum(state.counts[name].values()) for name in slots)
            allowed = config.pooled_limit(n) * (RELEASE if "slots" in was else 1)
            causes += ["slots"] if sum(slot.kl for slot in slots.values()) > allowed else []
        if causes:
            self._fire(causes, slots, rate)
        else:
            alerts.resolve(ALERT)

    def _fire(self, causes: list[str], slots: dict[str, SlotReport], rate: float) -> None:
        name, limit = self.context.agent, self._config.resample_limit
        worst = max(slots, key=lambda slot: slots[slot].kl, default=None)
        if "resamples" in causes:
            summary = (
                f"{rate:.0%} of {name}'s outputs are resampled, over the limit of {limit:.0%}."
            )
        else:
            summary = f"{name}'s outputs have left their reference."
        if worst is not None:
            summary += f" {_blame(worst, slots[worst])}"
        evidence: dict[str, Any] = {
            "cause": "+".join(causes),
            "slot": worst,
            "kl": sum(slot.kl for slot in slots.values()) if slots else None,
            "shares": {slot: round(each.share, 4) for slot, each in slots.items()},
            "resample_rate": rate,
            "resample_limit": limit,
            "traces": list(self.state.traces),
        }
        self.context.alerts.fire(ALERT, summary, evidence)


def _blame(name: str, slot: SlotReport) -> str:
    seen, expected = slot.distribution, slot.reference
    value = max(seen, key=lambda value: seen[value] - expected.get(value, 0.0))
    return (
        f"The slot {name} has {slot.share:.0%} of the KL: it is "
        f"{'absent' if value == ABSENT else repr(value[:60])} in {seen[value]:.0%} of outputs, "
        f"against {expected.get(value, 0.0):.0%} in the reference."
    )
