"""Turns arrival times into the engine's present, though the clock that stamps them may step.

A leap in the log is either an outage or a wrong clock. A runtime's ticks bear its own time, as a
second opinion. While a leap is in doubt, the present carries on from where it was, at the log's
pace. All of this is in the log, so a replay decides alike.
"""

from collections.abc import Callable

from msgspec import Struct

from trimtab.core.wording import duration
from trimtab.processors.seams.context import Clock
from trimtab.wire.records import TICK_START, read_tick

JUMP = 10.0  # seconds; several ticks. Clocks that are closer than this agree
PROBATION = 10.0  # seconds after which a leap is believed, if no tick has spoken against it
DISPUTES = 5  # ticks in a row, since one that waited out an outage disagrees too
EARLIEST = 1e9  # epoch seconds; a clock before the year 2001 has been reset, not corrected


class TimeState(Struct):
    correction: float = 0.0  # seconds to add to arrivals
    doubted: float = 0.0  # when that began, or was last borne out
    vouched: float = 0.0  # the present at the last tick that bore its writer's time
    disputes: int = 0


class Timekeeper:
    """`rewind` must put the present back to the time given. `complain` takes a sentence."""

    def __init__(
        self,
        state: TimeState,
        clock: Clock,
        rewind: Callable[[float], None],
        complain: Callable[[str], None],
    ) -> None:
        self.state, self._clock = state, clock
        self._rewind, self._complain = rewind, complain

    def read(self, arrival: float, record: bytes) -> float:
        """When the record really arrived."""
        state, now = self.state, self._clock.now
        tick = read_tick(record) if record.startswith(TICK_START) else None
        writer = tick.ts if tick else None
        if not now or -JUMP <= arrival - now <= JUMP:
            state.correction = 0.0
        elif self._believes(arrival, writer):
            state.correction = 0.0
            if arrival < now:
                self._rewind(arrival)
                self._complain(
                    f"Trimtab's time had run {duration(now - arrival)} ahead, and was put back."
                )
        if writer is not None:
            state.vouched = arrival + state.correction
            self._compare(arrival - writer)
        return arrival + state.correction

    def _believes(self, arrival: float, writer: float | None) -> bool:
        """If not, `correction` is left as what undoes the leap."""
        state, now = self.state, self._clock.now
        if arrival > now and not state.correction and now - state.vouched > JUMP:
            return True  # no ticks were coming, so a gap is no surprise
        if not state.correction or arrival + state.correction < now - JUMP:
            state.correction, state.doubted = now - arrival, now
        present = arrival + state.correction
        if writer is not None and abs(writer - present) <= JUMP:
            state.doubted = present
        is_confirmed = writer is not None and abs(writer - arrival) <= JUMP
        is_possible = arrival > min(now, EARLIEST)
        return is_possible and (is_confirmed or present - state.doubted > PROBATION)

    def _compare(self, ahead: float) -> None:
        state = self.state
        state.disputes = state.disputes + 1 if abs(ahead) > JUMP else 0
        if state.disputes >= DISPUTES:
            side = "ahead of" if ahead > 0 else "behind"
            kept = "the worker's" if state.correction else "the broker's"
            self._complain(
                f"The clock of the broker that leads this partition is {duration(abs(ahead))} "
                f"{side} its worker's. Trimtab keeps {kept} time."
            )
