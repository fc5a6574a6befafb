"""All that is remembered of a group, and its bookkeeping."""

from collections.abc import Container
from statistics import fmean
from typing import Any

from msgspec import Struct, field

from trimtab.core.fusion import Rule, Tally, fuse
from trimtab.processors.groups.alpha import Alphas
from trimtab.processors.groups.divergence import WINDOW, Divergence, regime_of
from trimtab.processors.groups.rounds import Closed, Round, Rounds
from trimtab.processors.groups.skill import Mistakes, Skill
from trimtab.processors.groups.teams import TeamsState
from trimtab.processors.groups.voters import Voter, mark
from trimtab.processors.groups.weights import make_rule
from trimtab.processors.monitor import summarise
from trimtab.processors.seams.context import Context
from trimtab.processors.seams.room import MEMBERS, Use
from trimtab.wire.config.groups import Group
from trimtab.wire.events import Outcome
from trimtab.wire.reports.groups import GroupReport, MemberReport

GONE_AFTER = 200  # rounds without an answer, after which a member has left
SUCCESS_WINDOW, ENOUGH_SUCCESSES = 50, 20  # decisions with an outcome
SUCCESS_MARGIN = 0.04  # over the target, to end a breach: two decisions in the window
ALPHA_MATTERS = 0.01  # a smaller move is not worth an action
FEW = 3  # members that the elastic net keeps while divergence is high


class GroupsState(Struct):
    rounds: Rounds = field(default_factory=Rounds)
    voters: dict[str, Voter] = {}
    mistakes: Mistakes = field(default_factory=Mistakes)
    alphas: Alphas = field(default_factory=Alphas)
    teams: TeamsState = field(default_factory=TeamsState)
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

    def welcome(self, member: str, listed: Container[str], context: Context) -> bool:
        """False if there is no room, even after forgetting one who has left."""

        def use(name: str, voter: Voter) -> Use | None:
            """A member's absence is counted in rounds, by `_has_left`."""
            return None if name in listed else (voter.votes + len(voter.marks) + 1, 0.0)

        if len(self.voters) >= context.settings.limits.names and member not in listed:
            gone = (n for n in self.voters if n not in listed and self._has_left(n))
            name = next(gone, None) or context.room.displaced(MEMBERS, member, self.voters, use)
            if name is None:
                return False
            del self.voters[name]
            self.alphas.members.pop(name, None)
            for round in self.rounds.open.values():
                round.votes.pop(name, None)
        self.voters[member] = Voter(self.closed)
        return True

    def learn_from_round(self, round: Round, tally: Tally, listed: list[str]) -> None:
        self.closed += 1
        contested = len(tally.weights) > 1
        if contested:
            mark(self.voters, round.votes, tally)
            self.divergence.add(round, tally)
            if len(tally.camps) > 1:
                self.mistakes.add(tally.camps, tally.winner)
        if not contested or len(tally.weights) < len(round.votes):
            self._count_unmarked(round, tally)
        for member in listed:
            if member not in round.votes and member in self.voters:
                self.voters[member].missed += 1

    def learn_from_outcome(self, round: Closed, outcome: Outcome) -> bool:
        """False if it says nothing new."""
        key_of, success, before = self.rule.key, outcome.success, (round.graded, round.judged)
        if outcome.answer is not None and not round.graded and (truth := key_of(outcome.answer)):
            round.graded = True
            self._grade(round, truth)
            used = round.used if outcome.applied is None else outcome.applied
            success = used is not None and key_of(used) == truth
        if success is not None and not round.judged:
            round.judged = True
            self.successes.append(success)
            del self.successes[:-SUCCESS_WINDOW]
        return before != (round.graded, round.judged)

    def fold(self) -> bool:
        """Learn from the latest rounds. True if the verdict on divergence may have changed."""
        if not self.divergence.pending:
            return False
        changed = self.divergence.fold()
        for name, voter in self.voters.items():
            if voter.marks:
                changed |= voter.fold(self.divergence.ts, self.closed)
            elif voter.dissent and self._has_left(name):
                voter.forget_dissent()  # or its incident would never end
                changed = True
        return changed

    def next_rule(self, group: Group, alphas: dict[str, float]) -> Rule:
        self.divergence.regime = regime_of(self.divergence.entropies, self.divergence.regime)
        self._check_success(group.success_target)
        present = sorted(name for name in self.voters if not self._has_left(name))
        records = {
            name: self.voters[name].skill if name in self.voters else Skill()
            for name in [*group.members, *present]
        }
        kept = self._members_to_keep(len(records))
        return make_rule(group, records, self.mistakes.coincidence, alphas, kept)

    def _count_unmarked(self, round: Round, tally: Tally) -> None:
        """Those who abstained, and one who answered alone."""
        for member in round.votes:
            voter = self.voters[member]
            if member not in tally.weights:
                voter.votes += 1
                voter.abstained += 1
            elif len(tally.weights) == 1:
                voter.votes += 1
                voter.last_round = self.closed

    def _grade(self, round: Closed, truth: str) -> None:
        self.graded += 1
        camps = fuse(round.votes, self.rule).camps
        self.mistakes.add(camps, truth)
        for key, camp in camps.items():
            for member in camp:
                if voter := self.voters.get(member):
                    voter.skill.add_truth(key == truth, round.votes[member][1])

    def _check_success(self, target: float | None) -> None:
        if target is None or len(self.successes) < ENOUGH_SUCCESSES:
            self.breached = False
        else:
            needed = min(target + SUCCESS_MARGIN * self.breached, 1.0)
            self.breached = fmean(self.successes) < needed

    def _members_to_keep(self, voters: int) -> int:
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
            entropy=_mean(divergence.entropies[-WINDOW:]),
            disagreement=_mean(divergence.disagreements[-WINDOW:]),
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
            truth, baseline = voter.skill.truth, voter.monitor.baseline
            report.accuracy = truth.right / truth.n if truth.n >= 1 else None
            report.dissent = voter.dissent_over(WINDOW)
            report.usual_dissent = baseline.mean if baseline else None
            report.votes, report.abstained = voter.votes + len(voter.marks), voter.abstained
            report.missed = voter.missed
        elif name in self.rule.weights:
            report.missed = self.closed
        return report

    def _has_left(self, name: str) -> bool:
        voter = self.voters[name]
        return not voter.marks and self.closed - voter.last_round > GONE_AFTER


def _mean(values: list[float]) -> float | None:
    return fmean(values) if values else None
