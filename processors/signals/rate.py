"""One rate of failure: its monitor, its outages and its latest failures."""

from collections import Counter
from typing import NamedTuple

from msgspec import Struct, field, structs

from trimtab.core.units import DAY, HOUR
from trimtab.processors.monitor import Monitor
from trimtab.processors.signals.outages import FLAKY_FOR, Outages, Spell
from trimtab.wire.events import ErrorClass, Turn

# One task and its retries are not an incident, and nor is a blip of a second or two.
FEWEST_FAILURES, LASTING = 10, 60.0  # failures, and seconds over which they come
MANY_FAILURES = 25  # enough by themselves
RISE_LASTING = 900.0  # seconds for which a rise that is no outage must go on to be a ticket
KEPT_FAILURES = 12
BATCH, BATCH_SECONDS = 32, 60.0  # successes are only counted, up to this many and for this long
# An agent that is broken from its first call has no healthy baseline to leave.
OUTRIGHT_MEMORY = 32  # calls over which the share of failures is taken
OUTRIGHT, OUTRIGHT_OVER = 0.6, 0.2  # shares at which that outage starts and ends


class Failure(NamedTuple):
    ts: float
    error: ErrorClass | None
    source: str | None  # the model or the tool
    trace: str | None


class Rate(Struct):
    monitor: Monitor = field(default_factory=lambda: Monitor(watch="rise", habitual=True))
    outages: Outages = field(default_factory=Outages)
    waiting: int = 0  # successes that the monitor has not been given yet
    batch_from: float = 0.0
    batch_until: float = 0.0
    failures: list[Failure] = []
    worst: list[Failure] = []  # the latest from when an outage was bad
    share: float = 0.0  # of the newest calls
    outright: bool = False
    tolerated: bool = False  # failing outright was accepted
    failed: int = 0
    explain_at: int = 0  # failures

    def count(self, ts: float, failure: Failure | None, may_fail: bool) -> bool:
        """True if the verdict has changed, or its evidence is due to be worked out again.

        `may_fail` says that failing most of the time can be by design, as for a test runner.
        """
        monitor, outages, successes = self.monitor, self.outages, self.waiting + (failure is None)
        changed = monitor.observe_zeros(self.waiting)
        changed |= monitor.observe(ts, 0.0 if failure is None else 1.0)
        self.share *= (1 - 1 / OUTRIGHT_MEMORY) ** (self.waiting + 1)
        self.waiting, self.batch_from = 0, monitor.hour
        self.batch_until = (
            0.0
            if self.share > OUTRIGHT_OVER or monitor.incident
            else min(ts + BATCH_SECONDS, monitor.hour + HOUR)
        )
        is_news = ts >= monitor.newest - DAY
        if failure is not None:
            self.failed += 1
            self.share += 1 / OUTRIGHT_MEMORY
            self.failures = [*self.failures[1 - KEPT_FAILURES :], failure]
            if self.share > OUTRIGHT and is_news and not (may_fail or self.tolerated):
                self.outright |= monitor.baseline is None or monitor.baseline.mean > OUTRIGHT
        elif (self.outright or self.tolerated) and self.share < OUTRIGHT_OVER:
            changed, self.outright, self.tolerated = True, False, False
            if monitor.baseline is None or monitor.baseline.mean > OUTRIGHT_OVER:
                monitor.restart(ts)  # it has been learning the fault as normal
        if is_news and (failure or outages.current or not outages.calm):
            before = outages.verdict()
            self._follow_outages(ts, successes, failure is not None)
            changed |= outages.verdict() != before
        due = failure and self.failed >= self.explain_at and (monitor.incident or outages.current)
        return changed or bool(due)

    def explains(self, turn: Turn, ts: float) -> bool:
        """Whether one of these failures may be why the turn failed."""
        began = ts - (turn.latency or 0.0) - LASTING
        recent = [each for each in self.failures if each.ts >= began]
        if len(recent) == KEPT_FAILURES and (self.outages.current or self.outages.is_brewing()):
            return True  # its own may be forgotten already
        return any(None in (each.trace, turn.trace) or each.trace == turn.trace for each in recent)

    def has_lasting_rise(self) -> bool:
        incident = self.monitor.incident
        if incident is None or self.outages.is_brewing():  # which would replace the ticket at once
            return False
        lasted = (incident.calm.since if incident.calm.n else self.monitor.newest) - incident.onset
        return lasted >= RISE_LASTING and self._is_serious(incident.counts[-1], incident.onset)

    def accept(self) -> str | None:
        """Says what became of the rate, if anything was amiss."""
        outage, monitor = self.outages.current, self.monitor
        if not (outage or monitor.incident or self.outright):
            return None
        self.tolerated, self.outright = self.outright or self.share > 2 * OUTRIGHT_OVER, False
        self.outages = Outages(ended=outage.last if outage else self.outages.ended)
        if not monitor.accept() and outage:
            if outage.eased:
                return "back to normal, and its outage is closed"
            monitor.restart(outage.spell.since if outage.spell else outage.onset)
        return "the new baseline"

    def upgrade(self, paging: bool) -> None:
        """Format 1 knew no habits, and paged for any rise: a page that is open stays one."""
        self.monitor.habitual = True
        if paging and self.outages.current is None and (incident := self.monitor.incident):
            spell = Spell(incident.onset, sum(incident.counts), incident.counts[-1])
            self._note(self.monitor.newest, spell)
        elif self.outright and self.outages.current is None:
            self._note(self.monitor.newest, None)

    def _follow_outages(self, ts: float, successes: int, failed: bool) -> None:
        outages, monitor, baseline = self.outages, self.monitor, self.monitor.baseline
        spell = outages.add(ts, successes, failed, baseline.mean if baseline else 1.0)
        if spell and (outages.current or self._is_serious(spell.failed, spell.since)):
            self._note(ts, spell)
        elif failed and self.outright:
            self._note(ts, None)
        elif not self.outright:
            outages.ease(ts, raised=monitor.incident is not None)

    def _note(self, ts: float, spell: Spell | None) -> None:
        past, self.worst = self.monitor.excluded, self.failures
        flaky = bool(past and past[-1][0] and ts - past[-1][1] < FLAKY_FOR)
        if spell:
            self.outages.note(ts, spell.since, spell.share, flaky).spell = structs.replace(spell)
        else:  # the share is a running mean, and lags
            self.outages.note(ts, self.failures[0].ts, 1.0, flaky)

    def _is_serious(self, failed: int, onset: float) -> bool:
        if failed < FEWEST_FAILURES or failed >= MANY_FAILURES:
            return failed >= MANY_FAILURES
        failures = self.failures
        one_task = max(Counter(each.trace for each in failures if each.trace).values(), default=0)
        lasting = failures[len(failures) // 2].ts - onset > LASTING / 2
        return lasting and 2 * one_task <= len(failures)
