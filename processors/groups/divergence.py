"""How much members disagree: lately, against their baseline, and which of them moved.

One of five going wrong is slow to show in the group's figure, so each member has a monitor too, of
how often it is outvoted. That one pages only if the member stands out from the rest, which a run
of hard questions cannot cause.
"""

from collections.abc import Mapping
from math import sqrt
from statistics import fmean, median
from typing import Any, NamedTuple

from msgspec import Struct, field

from trimtab.core.fusion import Tally
from trimtab.core.wording import moment
from trimtab.processors.groups.rounds import Round
from trimtab.processors.groups.voters import KEPT, Voter
from trimtab.processors.monitor import Monitor, evidence
from trimtab.processors.seams.processor import EXAMPLES
from trimtab.wire.reports.groups import Regime

WINDOW, ENOUGH = 50, 30  # rounds with two answers or more
LATEST = 10  # rounds that set the regime; one alone would flip it at every split vote
HIGH_BITS, LOW_BITS = 1.8, 0.5
PAGE_Z, NAME_Z = 3.0, 2.25  # to page for a member; to name one when the group pages anyway


def regime_of(entropies: list[float], before: Regime) -> Regime:
    if len(entropies) < ENOUGH:
        return before
    mean, level = fmean(entropies), fmean(entropies[-LATEST:])
    sd = sqrt(fmean([(entropy - mean) ** 2 for entropy in entropies])) + 1e-9
    if level > min(mean + sd, HIGH_BITS):
        return "high"
    return "low" if level < max(mean - sd, LOW_BITS) else before


class Divergent(NamedTuple):
    moved: list[str]  # the members that stand out, worst first
    summary: str
    evidence: dict[str, Any]


class Divergence(Struct):
    monitor: Monitor = field(default_factory=lambda: Monitor(watch="rise"))
    entropies: list[float] = []
    disagreements: list[float] = []
    pending: int = 0  # of the newest of those, which the monitor has yet to see
    ts: float = 0.0  # of the newest
    regime: Regime = "unknown"
    examples: list[tuple[str, str | None]] = []  # the latest split rounds, and their traces

    def add(self, round: Round, tally: Tally) -> None:
        """Take in a round with two answers or more."""
        self.entropies.append(tally.entropy)
        self.disagreements.append(tally.disagreement)
        self.pending += 1
        self.ts = round.ts
        if tally.disagreement:
            self.examples.append((round.name, round.trace))

    def fold(self) -> bool:
        """True if the monitor's verdict changed."""
        pending, self.pending = self.disagreements[-self.pending :], 0
        del self.entropies[:-WINDOW], self.disagreements[:-WINDOW], self.examples[:-EXAMPLES]
        return sum(self.monitor.observe(self.ts, value) for value in pending) > 0

    def monitors(self, voters: Mapping[str, Voter]) -> list[Monitor]:
        return [self.monitor, *(voter.monitor for voter in voters.values())]

    def accept(self, voters: Mapping[str, Voter]) -> None:
        """Every member's dissent has moved with the culprit's, whether or not that shows yet."""
        monitors = self.monitors(voters)
        if onsets := [monitor.incident.onset for monitor in monitors if monitor.incident]:
            for monitor in monitors:
                monitor.restart(min(onsets))

    def explain(
        self, agent: str, voters: Mapping[str, Voter], blamed: list[str]
    ) -> Divergent | None:
        """None unless there is cause to page. The `blamed` stay so until they recover."""
        firing = [(each.incident, each) for each in self.monitors(voters) if each.incident]
        if not firing or self.monitor.baseline is None:
            return None
        incident, loudest = max(firing, key=lambda f: f[0].shift() ** 2 * f[0].shifted.n)
        rounds = min(sum(incident.counts), KEPT)
        table = _dissent_table(voters, rounds)
        z = NAME_Z if self.monitor.incident else PAGE_Z
        still = [name for name in blamed if name in table and voters[name].monitor.incident]
        moved = list(dict.fromkeys([*still, *_movers(table, rounds, z)]))
        if not self.monitor.incident and not any(voters[m].monitor.incident for m in moved):
            return None
        now, usual = fmean(self.disagreements), self.monitor.baseline.mean
        if moved:
            was, is_now = table[moved[0]]
            others = f" So has {', '.join(moved[1:])}." * (len(moved) > 1)
            summary = (
                f"{moved[0]} has parted from the rest of {agent} since {moment(incident.onset)}: "
                f"it is outvoted in {is_now:.0%} of rounds, against a usual {was:.0%}.{others}"
            )
        else:
            summary = (
                f"{agent}'s members have disagreed more since {moment(incident.onset)}: {now:.0%} "
                f"of pairs differ, against a usual {usual:.0%}. No one member stands out."
            )
        facts = evidence(loudest if moved else self.monitor) | {
            "cause": "member" if moved else "group",
            "moved": moved,
            "disagreement": round(now, 4),
            "usual_disagreement": round(usual, 4),
            "entropy": round(fmean(self.entropies), 4),
            "outvoted": {
                name: {"usual": round(was, 4), "now": round(is_now, 4)}
                for name, (was, is_now) in table.items()
            },
            "rounds": [name for name, _ in self.examples],
            "traces": [trace for _, trace in self.examples if trace],
        }
        return Divergent(moved, summary, facts)


def _dissent_table(voters: Mapping[str, Voter], rounds: int) -> dict[str, tuple[float, float]]:
    """How often each is outvoted, usually and now. A newcomer is held to the others' usual."""
    usual = {name: b.mean for name, voter in voters.items() if (b := voter.monitor.baseline)}
    typical = median(usual.values()) if usual else 0.0
    return {
        name: (usual.get(name, typical), voter.dissent_over(rounds) or 0.0)
        for name, voter in voters.items()
        if len(voter.dissent) >= min(rounds, ENOUGH)
    }


def _movers(table: dict[str, tuple[float, float]], rounds: int, z: float) -> list[str]:
    """Members whose dissent rose surely and by twice the typical member's, largest first."""
    if len(table) < 3:
        return []  # of two that differ, either could be the one that moved
    shifts = {name: now - usual for name, (usual, now) in table.items()}
    typical = max(median(shifts.values()), 0.0)
    moved = []
    for name, (usual, now) in table.items():
        halfway = (usual + now + typical) / 2
        # The factor of two is for the noise in the typical member and in the baseline.
        noise = sqrt(2 * max(halfway * (1 - halfway), 1 / rounds) / rounds)
        if shifts[name] - typical > max(typical, z * noise):
            moved.append(name)
    return sorted(moved, key=lambda name: -shifts[name])
