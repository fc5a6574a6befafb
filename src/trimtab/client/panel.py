"""Fusing a group's votes in the orchestrator, with the weights that the service has learnt."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import msgspec

from trimtab.client.session import Session
from trimtab.client.transport import log
from trimtab.client.turn import current_turn
from trimtab.core import fusion
from trimtab.core.fusion import Ballot, Basis, Rule
from trimtab.wire.outputs import Action

_MAJORITY = Rule()
_parsed: tuple[Action | None, Rule] = (None, _MAJORITY)


@dataclass(frozen=True, slots=True)
class Fused:
    """`answer` is None if nobody answered. `escalate` marks a near tie, or no quorum."""

    answer: Any
    escalate: bool
    basis: Basis
    margin: float
    weights: dict[str, float]
    entropy: float
    disagreement: float


def fuse(
    client: Session,
    votes: Mapping[str, Any],
    *,
    round: str | None = None,
    segment: str | None = None,
    label: Callable[[Any], Any] | None = None,
    **fields: Any,
) -> Fused:
    """Decide at once, with no round trip. Each vote is an answer, or (answer, confidence).

    With `round`, the votes and the answer are also published. `label` gives an answer its
    canonical label: labels are then what is compared and published, and the answers stay here.
    Until weights arrive, and once they have expired, this is a plain majority.
    """
    given = {member: _ballot(member, vote) for member, vote in votes.items()}
    ballots = given
    if label is not None:
        ballots = {m: (None if a is None else label(a), c) for m, (a, c) in given.items()}
    for member, (said, _) in ballots.items():
        if type(said).__hash__ is None:
            raise ValueError(f"{member}'s answer is a {type(said).__name__}; give it a `label`")
    tally = fusion.fuse(ballots, _rule_of(client.action), segment)
    if round is not None:
        emit = emitter(client)
        fields.update(round=round, segment=segment)
        if tally.answer is not None:  # first, because the last vote closes the round
            emit({**fields, "type": "outcome", "applied": tally.answer})
        for member, (said, confidence) in ballots.items():
            vote = {"type": "vote", "member": member, "answer": said, "confidence": confidence}
            emit(fields | vote)
    answer = tally.answer
    if label is not None and tally.winner is not None:
        answer = given[max(tally.camps[tally.winner], key=tally.weights.__getitem__)][0]
    return Fused(
        answer,
        tally.escalate,
        tally.basis,
        tally.margin,
        tally.weights,
        tally.entropy,
        tally.disagreement,
    )


def emitter(client: Session) -> Callable[[Mapping[str, Any]], None]:
    """Publishes as part of this client's running turn, if it has one."""
    turn = current_turn()
    return turn.emit if turn is not None and turn._client is client else client.emit


def _ballot(member: str, vote: Any) -> Ballot:
    if not isinstance(vote, tuple):
        return vote, None
    if len(vote) != 2 or not (vote[1] is None or 0 <= vote[1] <= 1):
        raise ValueError(f"{member}'s vote must be (answer, confidence from 0 to 1), not {vote!r}")
    return vote


def _rule_of(action: Action | None) -> Rule:
    global _parsed
    if action is None or action.fusion is None:
        return _MAJORITY
    source, rule = _parsed
    if source is not action:
        try:
            rule = msgspec.convert({**action.fusion, "weights": action.weights}, Rule)
        except ValueError as error:
            log.warning("fusing by majority: a bad action: %s", error)
            rule = _MAJORITY
        _parsed = action, rule
    return rule
