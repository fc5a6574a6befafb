"""Which gate catches what; and `ReadOnlyEngaged`, when gates or quality say to stop writing."""

import math
from typing import Any, NamedTuple

from msgspec import Struct, field

from trimtab.core.units import HOUR
from trimtab.processors.actions.holds import latest
from trimtab.processors.actions.proposer import Proposer, ProposerContext
from trimtab.processors.seams.admitted import Scored
from trimtab.processors.seams.context import FRESH
from trimtab.processors.seams.processor import EXAMPLES
from trimtab.processors.seams.room import Use, too_many
from trimtab.processors.signals.windows import SURELY
from trimtab.processors.store.sliding import ENOUGH, Moments, Window
from trimtab.wire.config.safety import ReadOnly
from trimtab.wire.events import Gate
from trimtab.wire.reports import Report
from trimtab.wire.reports.safety import Cause, GateReport, SafetyReport

ALERT = "ReadOnlyEngaged"
# The guard reports these only when they block, so they have no rate. The first is our own doing.
BLOCK_ONLY = ("mode", "budget", "loop", "invariant")
GATE_RELEASE = 2 / 3  # of the limit
QUALITY_RELEASE = 0.02  # over the floor
LEASE = HOUR  # for which the mode outlasts the service; renewed when half is left


class GateState(Struct):
    verdicts: dict[str, int] = {}
    passes: Window = field(default_factory=Window)  # 1 for a pass, and 0 otherwise
    last: float = 0.0  # watched time


class SafetyState(Struct):
    gates: dict[str, GateState] = {}
    last_score: float = -FRESH  # watched time
    cause: Cause | None = None
    since: float = 0.0
    until: float = 0.0
    words: str = "its gates or its quality were out of their limits"  # the latest trouble


class Trouble(NamedTuple):
    cause: Cause
    words: str
    evidence: dict[str, Any]


class Safety(Proposer[SafetyState]):
    key = "safety"
    State = SafetyState
    hears_candidates = True
    reads = ("quality", "quality_error", "drifting_judges")

    def __init__(self, context: ProposerContext, state: SafetyState) -> None:
        super().__init__(context, state)
        if self.settings.read_only is None:
            self.ignores = ("score",)

    def on_gate(self, event: Gate, ts: float) -> None:
        context, settings, gates = self.context, self.settings, self.state.gates
        gate = gates.get(event.gate)
        if gate is None:
            if len(gates) >= settings.limits.names and not self._make_room(event.gate):
                context.counts.overflow += 1
                return
            gate = gates[event.gate] = GateState()
        gate.verdicts[event.verdict] = gate.verdicts.get(event.verdict, 0) + 1
        if not context.is_fresh(ts) or event.gate in BLOCK_ONLY:
            return
        passed, clock = event.verdict == "pass", context.clock
        gate.last = clock.watched
        example = None if passed else event.trace
        gate.passes.add(ts, float(passed), 0, example, settings.window, clock.now)
        if not passed and settings.read_only and self.state.cause is None:
            self._act(self._gate_trouble(settings.read_only, [event.gate]))

    def on_score(self, score: Scored, ts: float) -> None:
        if self.context.is_fresh(ts):
            self.state.last_score = self.context.clock.watched

    def tick(self) -> None:
        config, state, now = self.settings.read_only, self.state, self.context.clock.now
        if config is None:
            if state.cause:
                self._release("read_only is no longer configured")
            return
        trouble = self._gate_trouble(config, list(state.gates)) or self._quality_trouble(config)
        self._act(trouble)
        if state.cause is None:
            return
        if trouble is None:  # an operator's mode may have come or gone
            for condition in self.context.alerts.conditions(ALERT):
                self._fire(condition.evidence)
        if trouble is None and now >= state.since + config.hold:
            self._release("back to normal: gates and quality are within their limits")
        elif now >= state.until - LEASE / 2:
            self._restrict("still read-only")
        if now < state.since + config.hold:
            self.context.wake_at(state.since + config.hold)

    def report(self, report: Report) -> None:
        state = self.state
        if state.gates or self.settings.read_only:
            gates = {name: self._gate_report(gate) for name, gate in state.gates.items()}
            since = state.since if state.cause else None
            report.safety = SafetyReport(state.cause is not None, since, state.cause, gates)

    def _make_room(self, name: str) -> bool:
        context, gates = self.context, self.state.gates

        def use(known: str, gate: GateState) -> Use | None:
            if known in BLOCK_ONLY:  # the guard's own, which are few and not timed
                return None
            return sum(gate.verdicts.values()), context.clock.watched - gate.last

        idle = context.room.displaced(too_many("gates", "names"), name, gates, use)
        return idle is not None and gates.pop(idle) is not None

    def _gate_report(self, gate: GateState) -> GateReport:
        passed, corrected, blocked = (
            gate.verdicts.get(v, 0) for v in ("pass", "corrected", "blocked")
        )
        passes = self._passes(gate)
        return GateReport(passed, corrected, blocked, 1 - passes.mean if passes else None)

    def _passes(self, gate: GateState) -> Moments | None:
        return gate.passes.moments(self.settings.window, self.context.clock.now)

    def _gate_trouble(self, config: ReadOnly, names: list[str]) -> Trouble | None:
        """The worst gate, if one is surely over the limit or has yet to get well under it."""
        limit, clock, over = config.gate_rate, self.context.clock, []
        for name in names:
            gate = self.state.gates[name]
            # Read-only may starve a gate of calls, and its last few must not hold for ever.
            if name in config.ignore_gates or clock.watched - gate.last > FRESH:
                continue
            if (passes := self._passes(gate)) and passes.n >= ENOUGH:
                sure = limit + SURELY * math.sqrt(limit * (1 - limit) / passes.n)
                if 1 - passes.mean > (GATE_RELEASE * limit if self._is("gates") else sure):
                    over.append((1 - passes.mean, passes.n, name))
        if not over:
            return None
        rate, n, name = max(over)
        traces = self.state.gates[name].passes.worst_traces(self.settings.window, clock.now)
        return Trouble(
            "gates",
            f"the {name} gate blocked or corrected {rate:.0%} of its last {n} steps "
            f"(the limit is {limit:.0%})",
            {"gate": name, "rate": rate, "limit": limit, "n": n, "traces": traces[-EXAMPLES:]},
        )

    def _quality_trouble(self, config: ReadOnly) -> Trouble | None:
        readings = self.context.readings
        floor = self.settings.floor if config.floor is None else config.floor
        if floor is None or (quality := readings.quality) is None:
            return None
        if self._is("quality"):
            low = quality < min(floor + QUALITY_RELEASE, 1.0)
        else:  # neither old scores nor a judge that has drifted may degrade an agent
            current = self.context.clock.watched - self.state.last_score < FRESH
            trusted = current and not readings.drifting_judges
            low = trusted and quality + SURELY * readings.quality_error < floor
        words = f"its quality is {quality:.2f} (the floor is {floor:g})"
        return Trouble("quality", words, {"quality": quality, "floor": floor}) if low else None

    def _is(self, cause: Cause) -> bool:
        return self.state.cause == cause

    def _act(self, trouble: Trouble | None) -> None:
        if trouble is None:
            return
        context, state = self.context, self.state
        if state.cause is None:
            state.since = context.clock.now
            self._restrict(f"read-only, as {trouble.words}")
        state.cause, state.words = trouble.cause, trouble.words
        self._fire({"cause": trouble.cause, **trouble.evidence})

    def _fire(self, evidence: dict[str, Any]) -> None:
        context, hold = self.context, latest(self.context.arbiter.holds, "mode")
        override = hold.reason if hold and hold.value != "read_only" else None
        summary = f"{context.agent} is read-only, as {self.state.words}."
        if override:
            summary = (
                f"{context.agent} would be read-only, as {self.state.words}, "
                f"but that is overridden: {override}."
            )
        context.alerts.fire(ALERT, summary, evidence | {"override": override})

    def _restrict(self, reason: str) -> None:
        self.state.until = self.context.clock.now + LEASE
        self.context.arbiter.propose_mode("read_only", self.state.until, reason)

    def _release(self, reason: str) -> None:
        self.state.cause = None
        self.context.arbiter.propose_mode("normal", None, reason)
        self.context.alerts.resolve(ALERT)
