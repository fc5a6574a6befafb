"""`EventsRejected`: bad input keeps arriving."""

import traceback
from pathlib import PurePath

from msgspec import Struct

from trimtab.processors.seams.processor import Processor
from trimtab.wire.records import BadEvent

ENOUGH = 10  # rejects in one spell; a stray few are not worth a ticket
QUIET = 900.0  # seconds without a reject that end a spell
KEPT_REASONS = 3


class RejectsState(Struct):
    count: int = 0  # in this spell
    last: float = 0.0  # watched time
    reasons: list[str] = []


class Rejects(Processor[RejectsState]):
    key = "rejects"
    State = RejectsState

    def note(self, reason: str) -> None:
        context, state = self.context, self.state
        context.counts.rejects += 1
        state.count += 1
        state.last = context.clock.watched
        state.reasons = [*(old for old in state.reasons if old != reason), reason][-KEPT_REASONS:]
        if state.count == ENOUGH:
            self._fire()

    def tick(self) -> None:
        state = self.state
        if state.count and self.context.clock.watched - state.last >= QUIET:
            state.count, state.reasons = 0, []
            self.context.alerts.resolve("EventsRejected")
        elif state.count >= ENOUGH:
            self._fire()

    def _fire(self) -> None:
        count, reasons = self.state.count, self.state.reasons
        summary = f"{count} events were rejected and do not count; the latest: {reasons[-1]}."
        self.context.alerts.fire("EventsRejected", summary, {"count": count, "reasons": reasons})


def reason_for(error: Exception) -> str:
    if isinstance(error, BadEvent):
        return str(error)
    frame = traceback.extract_tb(error.__traceback__)[-1]
    return f"internal error in {PurePath(frame.filename).name}, line {frame.lineno}: {error!r:.200}"
