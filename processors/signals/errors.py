"""`ErrorRateHigh`: model calls, tool calls or turns fail more than their baseline."""

from collections import Counter
from typing import Any, NamedTuple

from msgspec import Struct, field

from trimtab.core.units import DAY, HOUR
from trimtab.core.wording import moment
from trimtab.processors.drift.explain import version_changes
from trimtab.processors.monitor import Monitor, evidence, summarise
from trimtab.processors.monitor.examples import SHOWN
from trimtab.processors.seams.processor import Processor
from trimtab.processors.signals.section import section
from trimtab.wire.commands import Command
from trimtab.wire.events import Call, Tool, Turn
from trimtab.wire.reports import Report

# One task and its retries are not an incident, and nor is a blip of a second or two.
FEWEST_FAILURES, LASTING = 10, 60.0  # failures, and seconds over which they come
MANY_FAILURES = 25  # enough by themselves
KEPT_FAILURES = 12
BATCH, BATCH_SECONDS = 32, 60.0  # successes are only counted, up to this many and for this long
# An agent that is broken from its first call has no healthy baseline to leave. Tools are exempt:
# some, such as a test runner, fail most of the time by design.
OUTRIGHT_MEMORY = 32  # calls over which the share of failures is taken
OUTRIGHT, OUTRIGHT_OVER = 0.6, 0.2  # shares at which that alert starts and ends

_ADVICE = {
    "rate_limit": "lower the traffic or raise the quota",
    "retryable": "check the provider's status",
    "permission": "check its credentials",
    "parameter": "look for a changed model or schema",
}


class Failure(NamedTuple):
    ts: float
    error: str | None
    source: str | None  # the model or the tool
    trace: str | None


class Rate(Struct):
    monitor: Monitor = field(default_factory=lambda: Monitor(watch="rise"))
    waiting: int = 0  # successes that the monitor has not been given yet
    batch_from: float = 0.0
    batch_until: float = 0.0
    failures: list[Failure] = []
    share: float = 0.0  # of the newest calls
    outright: bool = False
    tolerated: bool = False  # failing outright was accepted
    failed: int = 0
    explain_at: int = 0  # failures


class ErrorsState(Struct):
    rates: dict[str, Rate] = {}  # calls, tools, turns


class Errors(Processor[ErrorsState]):
    key = "errors"
    State = ErrorsState
    accepts = ("ErrorRateHigh",)

    def on_call(self, call: Call, ts: float) -> None:
        rate = self.state.rates.get("calls")
        if call.error is not None:
            self._count("calls", ts, Failure(ts, call.error, call.model, call.trace))
        elif call.cancelled:
            pass
        elif rate and rate.waiting < BATCH and rate.batch_from <= ts < rate.batch_until:
            rate.waiting += 1
        else:
            self._count("calls", ts, None)

    def on_tool(self, tool: Tool, ts: float) -> None:
        rate = self.state.rates.get("tools")
        if tool.status != "ok" and tool.failed:
            self._count("tools", ts, Failure(ts, tool.error, tool.tool, tool.trace))
        elif tool.status == "paused" or tool.cancelled:
            pass
        elif rate and rate.waiting < BATCH and rate.batch_from <= ts < rate.batch_until:
            rate.waiting += 1
        else:
            self._count("tools", ts, None)

    def on_turn(self, turn: Turn, ts: float) -> None:
        """Turns stand in for calls until the agent sends any: both would page for one fault."""
        rates = self.state.rates
        if "calls" not in rates:
            if turn.error or not turn.cancelled:
                self._count("turns", ts, turn.error and Failure(ts, turn.error, None, turn.trace))
        elif rates.pop("turns", None):
            self.context.alerts.resolve("ErrorRateHigh", metric="turns")

    def tick(self) -> None:
        for kind, rate in self.state.rates.items():
            if rate.monitor.settle():
                self._update(kind, rate)

    def command(self, command: Command) -> str | None:
        if command.op != "accept" or command.alert not in (None, "ErrorRateHigh") or command.judge:
            return None
        done = []
        for kind, rate in self.state.rates.items():
            if command.metric in (None, kind) and (rate.monitor.accept() or rate.outright):
                rate.tolerated, rate.outright = rate.outright, False
                self._update(kind, rate)
                done.append(f"the error rate of {kind} is the new baseline")
        return "; ".join(done) or None

    def report(self, report: Report) -> None:
        for kind, rate in self.state.rates.items():
            section(report).errors[kind] = summarise(rate.monitor)

    def _count(self, kind: str, ts: float, failure: Failure | None) -> None:
        rate = self.state.rates.get(kind)
        if rate is None:
            rate = self.state.rates[kind] = Rate()
        monitor = rate.monitor
        changed = monitor.observe_zeros(rate.waiting)
        changed |= monitor.observe(ts, 0.0 if failure is None else 1.0)
        rate.share *= (1 - 1 / OUTRIGHT_MEMORY) ** (rate.waiting + 1)
        rate.waiting, rate.batch_from = 0, monitor.hour
        rate.batch_until = (
            0.0
            if rate.share > OUTRIGHT_OVER or monitor.incident
            else min(ts + BATCH_SECONDS, monitor.hour + HOUR)
        )
        if failure is not None:
            rate.failed += 1
            rate.share += 1 / OUTRIGHT_MEMORY
            rate.failures = [*rate.failures[1 - KEPT_FAILURES :], failure]
            monitor.days = self.settings.baseline_days
            if rate.share > OUTRIGHT and kind != "tools" and not (rate.outright or rate.tolerated):
                changed = rate.outright = ts >= monitor.newest - DAY
            changed |= rate.failed >= rate.explain_at and bool(rate.outright or monitor.incident)
        elif (rate.outright or rate.tolerated) and rate.share < OUTRIGHT_OVER:
            changed, rate.outright, rate.tolerated = True, False, False
            if monitor.baseline is None or monitor.baseline.mean > OUTRIGHT_OVER:
                monitor.restart(ts)  # it has been learning the fault as normal
        if changed:
            self._update(kind, rate)

    def _update(self, kind: str, rate: Rate) -> None:
        incident, alerts = rate.monitor.incident, self.context.alerts
        failed = incident.counts[-1] if incident else 0
        rate.explain_at = rate.failed + 1
        holds = alerts.holds("ErrorRateHigh", metric=kind)
        if incident and (holds or _is_serious(failed, incident.onset, rate.failures)):
            found = evidence(rate.monitor)
            how = (
                f"{found['current_mean']:.0%} of {self.context.agent}'s {found['current_n']} "
                f"{kind} since {moment(incident.onset)} failed, against a usual "
                f"{found['baseline_mean']:.1%}"
            )
        elif rate.outright:
            found = {"onset": rate.failures[0].ts, "current_mean": round(rate.share, 2)}
            how = f"Most of {self.context.agent}'s {kind} are failing"
        else:
            alerts.resolve("ErrorRateHigh", metric=kind)
            return
        rate.explain_at += max(failed, OUTRIGHT_MEMORY) // 4
        found |= self._details(rate, found["onset"])
        alerts.fire("ErrorRateHigh", how + _diagnosis(found), found, metric=kind)

    def _details(self, rate: Rate, onset: float) -> dict[str, Any]:
        failures = rate.failures[::-1]
        return {
            "errors": dict(Counter(each.error or "error" for each in failures).most_common()),
            "sources": dict(Counter(f.source for f in failures if f.source).most_common(SHOWN)),
            "version_changes": version_changes(onset, self.context.versions),
            "traces": list(dict.fromkeys(each.trace for each in failures if each.trace))[:SHOWN],
        }


def _is_serious(failed: int, onset: float, failures: list[Failure]) -> bool:
    if failed < FEWEST_FAILURES or failed >= MANY_FAILURES:
        return failed >= MANY_FAILURES
    one_task = max(Counter(each.trace for each in failures if each.trace).values(), default=0)
    return 2 * one_task <= len(failures) and failures[len(failures) // 2].ts - onset > LASTING / 2


def _diagnosis(found: dict[str, Any]) -> str:
    error, source = next(iter(found["errors"]), "error"), next(iter(found["sources"]), None)
    mostly = [f"with {error}"] * (error != "error") + [f"in {source}"] * (source is not None)
    advice = _ADVICE.get(error, "read the example traces")
    return f", mostly {' '.join(mostly)}: {advice}." if mostly else f": {advice}."
