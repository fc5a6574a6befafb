"""How much members disagree: lately, against their baseline, and which of them moved.

Each member's dissent has a monitor of its own. One of five going wrong moves the group's figure by
only two fifths as much as its own, and would take several times as long to show there.
"""

from math import sqrt
from statistics import fmean, median
from typing import Any, NamedTuple

from msgspec import Struct, field

from trimtab.core.fusion import Tally
from trimtab.core.wording import moment
from trimtab.processors.monitor import Monitor, evidence
from trimtab.wire.reports.groups import Regime

WINDOW, ENOUGH = 50, 30  # rounds with two answers or more
LATEST = 10  # rounds that set the regime; one alone would flip it at every split vote
HIGH_BITS, LOW_BITS = 1.8, 0.5
KEPT = 250  # rounds of each member's dissent, for finding who moved
PERCENT = 100
DISSENT_SD = 0.3  # of one round's dissent, about the other members'
BLAME_Z = 2.5
EXAMPLES = 5


def regime_of(entropies: list[float], before: Regime) -> Regime:
    if len(entropies) < ENOUGH:
        return before
    mean, level = fmean(entropies), fmean(entropies[-LATEST:])
    sd = sqrt(fmean([(entropy - mean) ** 2 for entropy in entropies])) + 1e-9
    if level > min(mean + sd, HIGH_BITS):
        return "high"
    return "low" if level < max(mean - sd, LOW_BITS) else before


class Dissent(Struct):
    """The share of the other members that one differs from, round by round."""

    monitor: Monitor
    recent: bytearray = bytearray()  # in percent

    def lately(self, rounds: int) -> float | None:
        latest = self.recent[-rounds:]
        return sum(latest) / len(latest) / PERCENT if latest else None

    def forget_incident(self) -> None:
        self.recent.clear()
        if self.monitor.incident:
            self.monitor.dismiss()


class Finding(NamedTuple):
    member: str | None  # the one that moved most, if any stands out
    summary: str
    evidence: dict[str, Any]


class Divergence(Struct):
    monitor: Monitor = field(default_factory=lambda: Monitor(watch="rise"))
    members: dict[str, Dissent] = {}
    entropies: list[float] = []
    disagreements: list[float] = []
    regime: Regime = "unknown"
    examples: list[tuple[str, str | None]] = []  # the latest split rounds, and their traces

    def observe(self, ts: float, tally: Tally, round: str, trace: str | None) -> bool:
        """Take in a round with two answers or more. True if any monitor changed its verdict."""
        self.entropies.append(tally.entropy)
        self.disagreements.append(tally.disagreement)
        if len(self.entropies) > WINDOW:
            del self.entropies[0], self.disagreements[0]
        if tally.disagreement:
            self.examples = [*self.examples[1 - EXAMPLES :], (round, trace)]
        changed, voters = self.monitor.observe(ts, tally.disagreement), len(tally.weights)
        for camp in tally.camps.values():
            share = (voters - len(camp)) / (voters - 1)
            percent = int(share * PERCENT + 0.5)
            for member in camp:
                dissent = self.members[member]
                dissent.recent.append(percent)
                if dissent.monitor.observe(ts, share):
                    changed = True
        return changed

    def review(self, days: int) -> None:
        self.regime = regime_of(self.entropies, self.regime)
        self.monitor.days = days
        for dissent in self.members.values():
            dissent.monitor.days = days
            del dissent.recent[:-KEPT]

    def monitors(self) -> list[Monitor]:
        return [self.monitor, *(dissent.monitor for dissent in self.members.values())]

    def accept(self) -> None:
        """Every member's dissent has moved with the culprit's, whether or not that shows yet."""
        incidents = [monitor.incident for monitor in self.monitors() if monitor.incident]
        for monitor in self.monitors():
            monitor.incident = monitor.incident or min(incidents, key=lambda each: each.onset)
            monitor.accept()

    def explain(self, agent: str, voters: list[str]) -> Finding | None:
        """None unless something is firing."""
        firing = [(monitor.incident, monitor) for monitor in self.monitors() if monitor.incident]
        if not firing or self.monitor.baseline is None:
            return None
        incident, loudest = max(firing, key=lambda f: f[0].shift() ** 2 * f[0].shifted.n)
        rounds, usual = min(sum(incident.counts), KEPT), self.monitor.baseline.mean
        table = self._dissent_table(voters, rounds, usual)
        moved = _movers({name: now - was for name, (was, now) in table.items()}, rounds)
        now = fmean([now for _, now in table.values()] or self.disagreements)
        since = moment(incident.onset)
        if moved:
            was, is_now = table[moved[0]]
            also = f" So has {', '.join(moved[1:])}." * (len(moved) > 1)
            summary = (
                f"{moved[0]} has parted from the rest of {agent} since {since}: it differs from "
                f"{is_now:.0%} of them, against a usual {was:.0%}.{also}"
            )
        else:
            summary = (
                f"{agent}'s members have disagreed more since {since}: {now:.0%} of pairs differ, "
                f"against a usual {usual:.0%}. No one member stands out."
            )
        facts = evidence(loudest) | {
            "cause": "member" if moved else "group",
            "member": moved[0] if moved else None,
            "moved": moved,
            "disagreement": round(now, 4),
            "usual_disagreement": round(usual, 4),
            "entropy": round(fmean(self.entropies), 4),
            "dissent": {
                name: {"usual": round(was, 4), "now": round(is_now, 4)}
                for name, (was, is_now) in table.items()
            },
            "rounds": [name for name, _ in self.examples],
            "traces": [trace for _, trace in self.examples if trace],
        }
        return Finding(moved[0] if moved else None, summary, facts)

    def _dissent_table(
        self, voters: list[str], rounds: int, usual: float
    ) -> dict[str, tuple[float, float]]:
        """Each voter's usual and recent dissent. A newcomer is held to the group's usual."""
        table = {}
        for name in voters:
            if (dissent := self.members.get(name)) and (now := dissent.lately(rounds)) is not None:
                baseline = dissent.monitor.baseline
                table[name] = (baseline.mean if baseline else usual, now)
        return table


def _movers(shifts: dict[str, float], rounds: int) -> list[str]:
    """Members whose own change explains most of the rise in their dissent, largest first."""
    n = len(shifts)
    if n < 3:
        return []  # of two that differ, either could be the one that moved
    typical = median(shifts.values())
    noise = BLAME_Z * DISSENT_SD / sqrt(rounds)
    # One member's change also lifts each other's dissent, by 1 / (n - 1) of it.
    own = {name: (shift - typical) * (n - 1) / (n - 2) for name, shift in shifts.items()}
    moved = [
        name for name, shift in shifts.items() if own[name] > max(shift / 2, noise) and shift > 0
    ]
    return sorted(moved, key=lambda name: -own[name])
