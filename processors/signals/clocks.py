"""`ClockSkew`: an agent's clock is wrong, as its client says or its events show."""

import math

from msgspec import Struct

from trimtab.core.wording import duration
from trimtab.processors.seams.admitted import Scored
from trimtab.processors.seams.context import FRESH, Context
from trimtab.processors.seams.processor import Processor
from trimtab.wire.events import Turn

WRONG = 60.0  # seconds; less than this harms nothing
LATE_FOR = 300.0  # seconds of a steady delay; a backfill or a backlog does not keep pace so long
QUIET = 900.0  # seconds with no sign of it that end the ticket, since only some hosts may be wrong


class ClocksState(Struct):
    lead: float = -math.inf  # the most by which an event was ahead of its arrival, since a tick
    led_to: float = 0.0  # that event's time
    told: float = 0.0  # the skew that a client has corrected for, since a tick
    delay: tuple[float, float] | None = None  # a steady one: its size, and since when it is watched
    seen: float | None = None  # watched time


class Clocks(Processor[ClocksState]):
    key = "clocks"
    State = ClocksState
    hears_candidates = True  # a call that waits for its turn would seem to be late

    def __init__(self, context: Context, state: ClocksState) -> None:
        super().__init__(context, state)
        self._clock = context.clock
        if self.settings.control is None:  # a judge may run hours late, if it need not steer
            self.ignores = ("score",)

    def on_turn(self, turn: Turn, ts: float) -> None:
        if turn.skew:
            self.state.told = turn.skew
        if (lead := ts - self._clock.now) > self.state.lead:
            self.state.lead, self.state.led_to = lead, ts

    def on_score(self, score: Scored, ts: float) -> None:
        if (lead := ts - self._clock.now) > self.state.lead:
            self.state.lead, self.state.led_to = lead, ts

    def tick(self) -> None:
        state, watched = self.state, self._clock.watched
        if summary := self._finding():
            state.seen = watched
            self.context.alerts.fire("ClockSkew", summary, {})
        elif state.seen is not None and watched - state.seen > QUIET:
            state.seen = None
            self.context.alerts.resolve("ClockSkew")
        state.lead, state.told = -math.inf, 0.0

    def _finding(self) -> str | None:
        state, agent, watched = self.state, self.context.agent, self._clock.watched
        if abs(state.told) > WRONG:
            error = f"{duration(abs(state.told))} {'fast' if state.told > 0 else 'slow'}"
            return f"The clock of {agent} is {error}. Its client makes up for that."
        # After an outage our own clock lags until a tick vouches for the gap, and then catches up.
        if state.lead > WRONG and state.led_to > self._clock.now:
            return f"The clock of {agent} is {duration(state.lead)} fast, so it may drop actions."
        if state.lead > -FRESH:
            state.delay = None
        elif math.isfinite(delay := -state.lead):
            if state.delay is None or abs(delay - state.delay[0]) > WRONG:
                state.delay = delay, watched
            elif watched - state.delay[1] >= LATE_FOR:
                return (
                    f"Every event of {agent} is dated {duration(delay)} ago, so none can steer it. "
                    "Its clock is probably slow."
                )
        return None
