"""Decides each round, learns from it, and keeps the weights on the action up to date."""

from dataclasses import asdict
from functools import cached_property
from typing import Any

from trimtab.core.fusion import Tally, fuse
from trimtab.core.units import HOUR
from trimtab.processors.actions.proposer import Proposer, ProposerContext
from trimtab.processors.groups.alpha import Standing
from trimtab.processors.groups.rounds import Closed, PastRounds, Round, storable
from trimtab.processors.groups.state import GroupsState
from trimtab.processors.groups.teams import Teams
from trimtab.processors.groups.weights import differs
from trimtab.processors.seams.digests import digest, renewed
from trimtab.wire.commands import Command
from trimtab.wire.config.groups import Group
from trimtab.wire.events import Call, Event, Outcome, Vote
from trimtab.wire.outputs import Decision, output_id
from trimtab.wire.reports import Report

ALERT = "GroupDivergence"
REVIEW_SHARE = 20  # weights are reviewed once there are a 20th more rounds or true answers
MAX_STRIDE = 64  # or this many more
REVIEW_WITHIN = 300.0  # seconds, however few they are
KEPT_CONFLICTS = 5

_UNCONFIGURED = Group()


class Groups(Proposer[GroupsState]):
    key = "groups"
    State = GroupsState
    hears_candidates = True
    accepts = (ALERT,)
    selectors = ("member",)

    def __init__(self, context: ProposerContext, state: GroupsState) -> None:
        super().__init__(context, state)
        settings = self.settings
        self._group = settings.group or _UNCONFIGURED
        self._listed = frozenset(self._group.members)
        # An agent that config does not mention is watched, and never sent an action.
        self._steers = bool(settings.group or settings.members or settings.pipeline)
        if not self._steers:  # so it need not pay for handlers that follow members' work
            self.ignores = ("turn", "call", "tool")
        self._config = digest(settings.group) if self._steers else None
        state.config = state.config and renewed(state.config, settings.group)

    def on_vote(self, vote: Vote, ts: float) -> None:
        state, member, answer = self.state, vote.member, vote.answer
        round = state.rounds.open.get(vote.round) or self._open(vote.round, vote, ts)
        if round and (
            self.context.clock.now > round.deadline or ts - round.ts > self._group.timeout
        ):
            self._close(round, timed_out=True)
            round = None
        if round is None:
            self._note_late(vote)
        elif member in state.voters or self._welcome(member):
            votes = round.votes
            if type(answer) is int:
                answer = storable(answer)
            if member in votes and votes[member][0] != answer:
                state.changed_votes += 1
            votes[member] = answer, vote.confidence
            if vote.segment is not None:
                round.segment = vote.segment
            if vote.trace is not None and self._steers:
                self._note_work(member, vote.trace)
            if len(votes) >= len(self._listed) > 0 and votes.keys() >= self._listed:
                self._close(round)

    def on_turn(self, event: Event, ts: float) -> None:
        if event.member is not None:
            self._note_work(event.member, event.trace)

    on_tool = on_turn

    def on_call(self, call: Call, ts: float) -> None:
        if call.member is not None:
            standing = self._note_work(call.member, call.trace)
            if standing is None:
                self.context.counts.overflow += 1
            elif standing.alpha is None and not call.cancelled:
                standing.makes_calls = True
                standing.note_trial(call.error is None, self.settings.feedback.freeze)

    def on_outcome(self, outcome: Outcome, ts: float) -> None:
        round = None if outcome.round is None else self._settle(outcome.round, outcome, ts)
        if self._steers and (outcome.success is not None or outcome.action is not None):
            alphas = self.state.alphas
            team = self._teams.of(outcome.trace) if outcome.trace else []
            for member in [*(round.votes if round else ()), outcome.member]:
                if member is not None and alphas.standing(member, self.context):
                    team.append(member)
            if team:
                alphas.learn(outcome, dict.fromkeys(team), self.settings.feedback)
                self.context.wake_at(self.context.clock.now)

    def tick(self) -> None:
        state, now = self.state, self.context.clock.now
        while state.rounds.open:
            oldest = next(iter(state.rounds.open.values()))
            if oldest.deadline > now:
                self.context.wake_at(oldest.deadline)
                break
            self._close(oldest, timed_out=True)
        self._fold()
        if state.voters and sum(each.settle() for each in state.divergence.monitors(state.voters)):
            self._check_divergence()
        overdue = state.news and now - state.reviewed_at >= REVIEW_WITHIN
        if overdue or state.config != self._config or (self._steers and state.alphas_moved()):
            self._review()

    def command(self, command: Command) -> str | None:
        if command.op != "accept" or command.alert not in (None, ALERT):
            return None
        named = [each.labels.get("member", "") for each in self.context.alerts.conditions(ALERT)]
        if not any(command.member in (None, member) for member in named):
            return None
        self.state.divergence.accept(self.state.voters)
        self._check_divergence()
        return "the group's disagreement is its new baseline"

    def report(self, report: Report) -> None:
        state = self.state
        if state.voters or self.settings.group or state.alphas.members:
            report.group = state.report(self._group.fusion)
            report.entropy = report.group.entropy

    @cached_property
    def _past(self) -> PastRounds:
        return PastRounds(self.state.rounds, self.settings.limits)

    @cached_property
    def _teams(self) -> Teams:
        return Teams(self.state.teams, self.settings.limits.traces)

    def _note_work(self, member: str, trace: str | None) -> Standing | None:
        standing = self.state.alphas.standing(member, self.context)
        if standing and trace is not None:
            self._teams.add(trace, member)
        return standing

    def _open(self, name: str, event: Event, ts: float) -> Round | None:
        """None if the round has been and gone."""
        rounds, timeout = self.state.rounds, self._group.timeout
        if self._past.names.seen(name, self.context.clock.now):
            return None
        if len(rounds.open) >= self.settings.limits.traces:
            oldest = next(iter(rounds.open.values()))
            overdue = ts - oldest.ts > timeout  # as in a backfill, where nothing is lost by this
            self.context.count_forgotten(not overdue, "open rounds")
            self._close(oldest, timed_out=overdue)
        deadline = self.context.clock.now + timeout
        self.context.wake_at(deadline)
        round = rounds.open[name] = Round(name, ts, deadline, event.segment, event.trace)
        return round

    def _welcome(self, member: str) -> bool:
        room = self.state.welcome(member, self._listed, self.context)
        self.context.counts.overflow += not room
        return room

    def _note_late(self, vote: Vote) -> None:
        round = self._past.recall(vote.round)
        repeated = round and round.votes.get(vote.member) == (vote.answer, vote.confidence)
        self.state.late_votes += not repeated

    def _settle(self, name: str, outcome: Outcome, ts: float) -> Closed | None:
        """Close the round if it is open, and only then learn from its outcome."""
        state, rounds = self.state, self.state.rounds
        if round := rounds.open.get(name) or self._open(name, outcome, ts):
            if outcome.applied is not None:
                round.applied = storable(outcome.applied)
            if not round.votes and outcome.answer is None and outcome.success is None:
                return None  # a client says what it used ahead of the votes that close the round
            self._close(round)
        closed = self._past.recall(name)
        if closed and closed.votes and state.learn_from_outcome(closed, outcome):
            self._past.keep(name, closed, self.context.clock.now, amended=True)
            self._note_news(state.graded or state.closed)
        return closed

    def _close(self, round: Round, *, timed_out: bool = False) -> None:
        state, used = self.state, round.applied
        if round.votes:
            if not state.closed or state.config != self._config:
                self._review()
            elif round.ts // HOUR != state.divergence.ts // HOUR:
                self._fold()  # monitors file what they are given under one hour
            tally = fuse(round.votes, state.rule, round.segment)
            self._announce(round, tally)
            state.learn_from_round(round, tally, self._group.members)
            state.timeouts += timed_out and bool(self._listed)
            used = tally.answer if used is None else used
        del state.rounds.open[round.name]
        self._past.keep(round.name, Closed(round.votes, used), self.context.clock.now)
        self._note_news(state.closed)

    def _fold(self) -> None:
        if self.state.fold():
            self._check_divergence()

    def _note_news(self, seen: int) -> None:
        self.state.news += 1
        if self.state.news > min(seen // REVIEW_SHARE, MAX_STRIDE):
            self._review()

    def _announce(self, round: Round, tally: Tally) -> None:
        context, state, conflict = self.context, self.state, None
        if tally.basis != "unanimous":
            answers = {member: ballot[0] for member, ballot in round.votes.items()}
            conflict = {"basis": tally.basis, "margin": tally.margin, "votes": answers}
            if tally.basis != "weight":
                noted = {"round": round.name, "ts": round.ts, "answer": tally.answer, **conflict}
                state.conflicts = [*state.conflicts[1 - KEPT_CONFLICTS :], noted]
                state.escalations += tally.escalate
        context.emit(
            Decision(
                agent=context.agent,
                ts=context.clock.now,
                id=output_id("decision", context.agent, round.name, state.closed),
                round=round.name,
                answer=tally.answer,
                weights=tally.weights,
                entropy=tally.entropy,
                disagreement=tally.disagreement,
                escalate=tally.escalate,
                applied=round.applied,
                conflict=conflict,
            )
        )

    def _review(self) -> None:
        """The work that need not be done for every round."""
        state, group = self.state, self._group
        state.news, state.reviewed_at = 0, self.context.clock.now
        self._fold()
        monitors = state.divergence.monitors(state.voters)
        for monitor in monitors:
            monitor.days = self.settings.baseline_days
        if any(monitor.incident for monitor in monitors):
            self._check_divergence()
        alphas = state.alphas.values() if self._steers else {}
        rule = state.next_rule(group, alphas)
        if state.config != self._config:
            reason = "the config of its members changed" if state.config else "first weights"
        elif self._steers and state.alphas_moved():
            reason = "outcomes moved the members' alphas"
        elif differs(state.rule, rule):
            reason = f"the members' records moved their weights ({group.fusion})"
        else:
            return
        # Decisions use the rule last proposed, so they match what a client works out.
        state.rule = rule
        if self.settings.group or alphas != state.proposed_alphas or state.proposed_weights:
            self._propose(alphas, reason)
        state.config = self._config

    def _propose(self, alphas: dict[str, float], reason: str) -> None:
        state, group = self.state, self.settings.group
        fusion: dict[str, Any] = asdict(state.rule)
        weights = fusion.pop("weights")
        state.proposed_weights, state.proposed_alphas = bool(group), alphas
        self.context.arbiter.propose_weights(
            weights if group else {}, alphas, fusion if group else None, reason
        )

    def _check_divergence(self) -> None:
        state, alerts = self.state, self.context.alerts
        firing = next(iter(alerts.conditions(ALERT)), None)
        blamed = firing.evidence["moved"] if firing else []
        finding = state.divergence.explain(self.context.agent, state.voters, blamed)
        if finding is None:
            alerts.resolve_all(ALERT)
        elif finding.moved or not blamed:  # else the group is catching up with its culprit
            member = finding.moved[0] if finding.moved else None
            # A new label is a new page, which only a different culprit is worth.
            named = firing.labels.get("member") if firing else member
            if named and member and named not in finding.moved:
                alerts.resolve(ALERT, member=named)
                named = member
            alerts.fire(ALERT, finding.summary, finding.evidence, member=named)
