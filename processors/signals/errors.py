"""`ErrorRateHigh`: a page for an outage of calls, tools or turns; a ticket for a lesser rise."""

from collections import Counter
from typing import Any

from msgspec import Struct

from trimtab.alerts.lifecycle import EASED
from trimtab.core.wording import moment
from trimtab.processors.drift.explain import deepening, version_changes
from trimtab.processors.monitor import evidence, summarise
from trimtab.processors.monitor.evidence import DIGITS, contrast
from trimtab.processors.monitor.examples import SHOWN
from trimtab.processors.monitor.history import BINS
from trimtab.processors.seams.processor import Processor
from trimtab.processors.signals.outages import Outage
from trimtab.processors.signals.rate import BATCH, OUTRIGHT_MEMORY, Failure, Rate
from trimtab.processors.signals.section import section
from trimtab.wire.commands import Command
from trimtab.wire.events import Call, Tool, Turn
from trimtab.wire.outputs import Severity
from trimtab.wire.reports import Report

OUTAGE_DEPTH = 100  # beyond any rise's, so an outage is news even where config fixes the severity

_ADVICE = {
    "rate_limit": "lower the traffic or raise the quota",
    "retryable": "check the provider's status",
    "permission": "check its credentials",
    "parameter": "look for a changed model or schema",
}


class ErrorsState(Struct):
    rates: dict[str, Rate] = {}  # calls, tools, turns


class Errors(Processor[ErrorsState]):
    key = "errors"
    State = ErrorsState
    accepts = ("ErrorRateHigh",)
    selectors = ("metric",)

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
        """Beside calls, only failures that no step explains count: one fault pages once."""
        rates = self.state.rates
        if turn.error:
            steps = (rates[kind] for kind in ("calls", "tools") if kind in rates)
            if "calls" not in rates or not any(rate.explains(turn, ts) for rate in steps):
                self._count("turns", ts, Failure(ts, turn.error, None, turn.trace))
        elif ("turns" in rates or "calls" not in rates) and not turn.cancelled:
            self._count("turns", ts, None)

    def tick(self) -> None:
        for kind, rate in self.state.rates.items():
            changed = rate.monitor.settle()
            if (outage := rate.outages.current) and outage.eased and self._is_shared(kind):
                # That page covers a relapse. It waits for this one, and hides others meanwhile.
                rate.outages.close()
                changed = True
            if changed:
                self._update(kind, rate)

    def command(self, command: Command) -> str | None:
        if command.op != "accept" or command.alert not in (None, "ErrorRateHigh"):
            return None
        done = []
        for kind, rate in self.state.rates.items():
            if command.metric in (None, kind) and (result := rate.accept()):
                self._update(kind, rate)
                done.append(f"the error rate of {kind} is {result}")
        return "; ".join(done) or None

    def report(self, report: Report) -> None:
        for kind, rate in self.state.rates.items():
            section(report).errors[kind] = summarise(rate.monitor)

    def _is_shared(self, kind: str) -> bool:
        """Whether a `SharedCause` has paged for these failures."""
        return any(
            (alert.name, alert.severity) == ("SharedCause", "page")
            and alert.labels["signal"] == "failures"
            and ("tool" in alert.evidence["where"]) == (kind == "tools")
            for alert in self.context.alerts.firing()
        )

    def _count(self, kind: str, ts: float, failure: Failure | None) -> None:
        rate = self.state.rates.get(kind)
        if rate is None:
            rate = self.state.rates[kind] = Rate()
            if kind == "calls" and "turns" in self.state.rates:  # they stood in for calls
                del self.state.rates["turns"]
                self.context.alerts.resolve("ErrorRateHigh", metric="turns")
        if failure is not None:
            rate.monitor.days = self.settings.baseline_days
        if rate.count(ts, failure, kind == "tools"):
            self._update(kind, rate)

    def _update(self, kind: str, rate: Rate) -> None:
        monitor, incident, alerts = rate.monitor, rate.monitor.incident, self.context.alerts
        holds = alerts.holds("ErrorRateHigh", metric=kind)
        if not monitor.habitual:
            rate.upgrade(paging=holds)
        rate.explain_at = rate.failed + 1
        severity: Severity | None
        if outage := rate.outages.current:
            found = _outage_evidence(rate, outage) | self._details(rate.worst, outage.onset)
            severity, depth = None, OUTAGE_DEPTH * outage.depth
        elif incident and (holds or rate.has_lasting_rise()):
            found = evidence(monitor) | deepening(monitor)
            found |= self._details(rate.failures, incident.onset)
            severity, depth = "ticket", 0.0 if rate.outages.is_brewing() else incident.depth
        else:
            alerts.resolve("ErrorRateHigh", metric=kind)
            return
        rate.explain_at += max(incident.counts[-1] if incident else 0, OUTRIGHT_MEMORY) // 4
        summary = _summary(self.context.agent, kind, found)
        alerts.fire("ErrorRateHigh", summary, found, severity=severity, depth=depth, metric=kind)

    def _details(self, failures: list[Failure], onset: float) -> dict[str, Any]:
        failures = failures[::-1]
        return {
            "errors": dict(Counter(each.error or "error" for each in failures).most_common()),
            "sources": dict(Counter(f.source for f in failures if f.source).most_common(SHOWN)),
            "version_changes": version_changes(onset, self.context.versions),
            "traces": list(dict.fromkeys(each.trace for each in failures if each.trace))[:SHOWN],
        }


def _outage_evidence(rate: Rate, outage: Outage) -> dict[str, Any]:
    """Its figures are those of its newest bad spell, which the calm between would dilute."""
    baseline, spell = rate.monitor.baseline, outage.spell
    found: dict[str, Any] = {"onset": outage.onset, "current_mean": round(rate.share, 2)}
    if baseline and spell:
        counts = [spell.calls - spell.failed, *[0] * (BINS - 2), spell.failed]
        found = contrast(baseline, "rose", outage.onset, spell.share - baseline.mean, counts)
        if spell.since > outage.onset:
            found["relapsed"] = spell.since
        if (worse := outage.deepened) and worse.since > spell.since:
            mean = round(worse.share, DIGITS)
            found["deepened"] = {"since": worse.since, "mean": mean, "n": worse.calls}
    return found | ({EASED: outage.last} if outage.eased else {})


def _summary(agent: str, kind: str, found: dict[str, Any]) -> str:
    if "current_n" in found:
        since = moment(found.get("relapsed", found["onset"]))
        how = f"{found['current_mean']:.0%} of {agent}'s {found['current_n']} {kind}"
        how += f" since {since} failed"
        if deepened := found.get("deepened"):
            how += f", and {deepened['mean']:.0%} since {moment(deepened['since'])}"
        how += f", against a usual {found['baseline_mean']:.1%}"
    else:
        how = f"Most of {agent}'s {kind} {'were' if EASED in found else 'are'} failing"
    error, source = next(iter(found["errors"]), "error"), next(iter(found["sources"]), None)
    if mostly := [f"with {error}"] * (error != "error") + [f"in {source}"] * (source is not None):
        how += f", mostly {' '.join(mostly)}"
    if EASED in found:
        how += f", until it eased at {moment(found[EASED])}"
    return f"{how}: {_ADVICE.get(error, 'read the example traces')}."
