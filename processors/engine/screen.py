"""Keeps a candidate's turns, scores and calls from every processor that has not asked for them.

A candidate is a rollout that is not promoted, or a fallback. Where there is none, processors
are called directly, and the screen costs nothing.
"""

from collections.abc import Sequence
from typing import Any

from trimtab.core.arms import STEERED
from trimtab.processors.seams.admitted import Scored, Work
from trimtab.processors.seams.candidates import Apart
from trimtab.processors.seams.processor import Handler, Processor
from trimtab.wire.attributes import read_attributes
from trimtab.wire.events import Call, Turn
from trimtab.wire.records import read_event

SCREENED = ("turn", "score", "work")
STEPS = ("call", "tool")


class Screen:
    def __init__(self, processors: Sequence[Processor[Any]], candidates: dict[str, Apart]) -> None:
        self._processors, self._candidates = processors, candidates
        # Only its turn says whose a call was, so admission keeps it for the others until then.
        self.holds_calls = any(each.is_running for each in candidates.values())
        if candidates:
            self._every = {kind: self._of(kind, True, False) for kind in SCREENED}
            self._hearing = {kind: self._of(kind, True) for kind in SCREENED}
            self._others = {kind: self._of(kind, False) for kind in STEPS}

    def handlers(self, kind: str) -> list[Handler]:
        if self._candidates and kind in SCREENED:
            return [getattr(self, f"_on_{kind}")]
        if self.holds_calls and kind in STEPS:
            return self._of(kind, True)
        return self._of(kind, True, False)

    def is_apart(self, work: Work) -> bool:
        apart = self._candidates.get(work.arm or "")
        return apart is not None and not apart.is_promoted(work.attributes)

    def _of(self, kind: str, *hearing: bool) -> list[Handler]:
        chosen = (each for each in self._processors if each.hears_candidates in hearing)
        return [handler for each in chosen if (handler := each.handler(kind))]

    def _on_turn(self, turn: Turn, ts: float) -> None:
        apart, attributes = self._candidates.get(turn.arm or ""), None
        if apart and apart.by and turn.attributes is not None:
            attributes = read_attributes(turn.attributes)[0]
        for handle in self._audience(turn, attributes)["turn"]:
            handle(turn, ts)

    def _on_score(self, score: Scored, ts: float) -> None:
        for handle in self._audience(score, score.attributes)["score"]:
            handle(score, ts)

    def _on_work(self, work: Work, ts: float) -> None:
        audience = self._audience(work, work.attributes)
        if audience is self._every:
            for step in work.steps:
                if step.held is not None:
                    event = read_event(step.held)
                    for handle in self._others["call" if type(event) is Call else "tool"]:
                        handle(event, step.ts)
        for handle in audience["work"]:
            handle(work, ts)

    def _audience(
        self, event: Turn | Scored | Work, attributes: dict[str, str] | None
    ) -> dict[str, list[Handler]]:
        apart = self._candidates.get(event.arm or "")
        if apart is None:
            return self._every
        if not apart.is_promoted(attributes):
            return self._hearing
        event.arm = STEERED  # it is the usual setting now, for an experiment too
        return self._every
