"""All that is remembered of a group, and its bookkeeping."""

from collections.abc import Container
from statistics import fmean
from typing import Any

from msgspec import Struct, field

from trimtab.core.fusion import Rule, Tally, fuse
from trimtab.processors.groups.alpha import Alphas
from trimtab.processors.groups.divergence import WINDOW, Dissent, Divergence
from trimtab.processors.groups.rounds import Round, Rounds
from trimtab.processors.groups.skill import Skill, Skills
from trimtab.processors.monitor import summarise
from trimtab.wire.events import Outcome
from trimtab.wire.reports.groups import GroupReport, MemberReport

GONE_AFTER = 200  # rounds without an answer, after which a member has left
SUCCESS_WINDOW, ENOUGH_SUCCESSES = 50, 20  # decisions with an outcome
SUCCESS_MARGIN = 0.04  # over the target, to end a breach: two decisions in the window
ALPHA_MATTERS = 0.01  # a smaller move is not worth an action
FEW = 3  # members that the elastic net keeps while divergence is high


class Voter(Struct, gc=False, array_like=True):
    last_round: int  # in which it answered
    votes: int = 0
    abstained: int = 0
    missed: int = 0


class GroupsState(Struct):
    rounds: Rounds = field(default_factory=Rounds)
    voters: dict[str, Voter] = {}
    skills: Skills = field(default_factory=Skills)
    alphas: Alphas = field(default_factory=Alphas)
    divergence: Divergence = field(default_factory=Divergence)
    rule: Rule = field(default_factory=Rule)
    config: str | None = None  # a digest of the settings that the rule was made under
    proposed_weights: bool = False
    proposed_alphas: dict[str, float] = {}
    news: int = 0  # rounds and outcomes since the last review
    reviewed_at: float = 0.0
    successes: bytearray = bytearray()
    breached: bool = False
    conflicts: list[dict[str, Any]] = []
    closed: int = 0
    graded: int = 0
    timeouts: int = 0
    escalations: int = 0
    late_votes: int = 0
    changed_votes: int = 0

    def alphas_moved(self) -> bool:
        alphas, before = self.alphas.values(), self.proposed_alphas
        return alphas.keys() != before.keys() or any(
            abs(alpha - before[name]) > ALPHA_MATTERS for name, alpha in alphas.items()
        )

    def welcome(self, member: str, listed: Container[str], cap: int) -> bool:
        """False if there is no room, even after forgetting one who has left."""
        if len(self.voters) >= cap and member not in listed:
            gone = (n for n in self.voters if n not in listed and self._has_left(n))
            if (name := next(gone, None)) is None:
                return False
            del self.voters[name], self.skills.members[name], self.divergence.members[name]
            self.alphas.members.pop(name, None)
            for round in self.rounds.open.values():
                round.votes.pop(name, None)
        self.voters[member] = Voter(self.closed)
        self.skills.members[member] = Skill()
        self.divergence.members[member] = Dissent()
        return True

    def present(self, listed: list[str]) -> list[str]:
        """Who has a weight. One who has left also stops keeping an alert alive."""
        here = []
        for name in self.voters:
            if self._has_left(name):
                if self.divergence.members[name].monitor.incident:
                    self.divergence.members[name] = Dissent()
            else:
                here.append(name)
        return list(dict.fromkeys([*listed, *sorted(here)]))

    def learn_from_round(self, round: Round, tally: Tally, listed: list[str]) -> bool:
        """True if the verdict on divergence may have changed."""
        self.closed += 1
        for member in round.votes:
            voter = self.voters[member]
            voter.votes += 1
            if member in tally.weights:
                voter.last_round = self.closed
            else:
                voter.abstained += 1
        for member in listed:
            if member not in round.votes and member in self.voters:
                self.voters[member].missed += 1
        if len(tally.weights) < 2:
            return False
        self.skills.learn_from_peers(round.votes, tally)
        return self.divergence.observe(round.ts, tally, round.name, round.trace)

    def learn_from_outcome(self, round: Round, outcome: Outcome) -> None:
        key_of, success = self.rule.key, outcome.success
        if outcome.answer is not None and not round.graded and (truth := key_of(outcome.answer)):
            round.graded = True
            self.graded += 1
            self.skills.learn_from_truth(round.votes, fuse(round.votes, self.rule).camps, truth)
            used = round.answer if round.applied is None else round.applied
            success = used is not None and key_of(used) == truth
        if success is not None and not round.judged:
            round.judged = True
            self.successes.append(success)
            del self.successes[:-SUCCESS_WINDOW]

    def check_success(self, target: float | None) -> None:
        if target is None or len(self.successes) < ENOUGH_SUCCESSES:
            self.breached = False
        else:
            needed = min(target + SUCCESS_MARGIN * self.breached, 1.0)
            self.breached = fmean(self.successes) < needed

    def members_to_keep(self, voters: int) -> int:
        if self.breached:
            return 1
        return max(min(FEW, voters - 1), 2) if self.divergence.regime == "high" else voters

    def report(self, fusion: str) -> GroupReport:
        divergence, weights = self.divergence, self.rule.weights
        names = dict.fromkeys([*weights, *self.voters, *self.alphas.members])
        variance = _mean([(weight - 1 / len(weights)) ** 2 for weight in weights.values()])
        return GroupReport(
            fusion=fusion,
            rounds=self.closed,
            open_rounds=len(self.rounds.open),
            timeouts=self.timeouts,
            escalations=self.escalations,
            late_votes=self.late_votes,
            changed_votes=self.changed_votes,
            entropy=_mean(divergence.entropies),
            disagreement=_mean(divergence.disagreements),
            regime=divergence.regime,
            success=_mean(list(self.successes)),
            weight_variance=variance,
            members={name: self._member_report(name) for name in names},
            conflicts=list(self.conflicts),
            baseline=summarise(divergence.monitor),
        )

    def _member_report(self, name: str) -> MemberReport:
        standing = self.alphas.members.get(name)
        report = MemberReport(self.rule.weights.get(name), standing.alpha if standing else None)
        if voter := self.voters.get(name):
            truth, dissent = self.skills.members[name].truth, self.divergence.members[name]
            baseline = dissent.monitor.baseline
            report.accuracy = truth.right / truth.n if truth.n >= 1 else None
            report.dissent = dissent.lately(WINDOW)
            report.usual_dissent = baseline.mean if baseline else None
            report.votes, report.abstained = voter.votes, voter.abstained
            report.missed = voter.missed
        elif name in self.rule.weights:
            report.missed = self.closed
        return report

    def _has_left(self, name: str) -> bool:
        return self.closed - self.voters[name].last_round > GONE_AFTER


def _mean(values: list[float]) -> float | None:
    return fmean(values) if values else None
