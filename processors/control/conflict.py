"""Finds a member whose effort costs the whole pipeline quality, and backs it off.

Correlation cannot do it: a member tries harder just when its work is worse. So while the whole
stays short, one busy member at a time is restrained in every other block of turns.
"""

from msgspec import Struct, field

from trimtab.core.sequential import MIN_UNITS, difference, mean_of
from trimtab.processors.actions.knobs import notch
from trimtab.processors.actions.proposer import ProposerContext
from trimtab.processors.actions.timeline import Timeline
from trimtab.processors.control.health import LASTING_SCORES, SHORT, Latch
from trimtab.processors.control.loop import Loop

BUSY = 0.2  # effort above the start, under which a member is not worth testing
BLOCK = 3  # steps of the whole
MOST_BLOCKS = 6 * MIN_UNITS  # after which a member is let be for want of evidence
VERDICT_STEPS = 5000  # for which a verdict stands, whichever way it went
NO_BLOCK = -1


class InquiryState(Struct):
    short: Latch = field(default_factory=Latch)
    steps: int = 0
    verdicts: dict[str, int] = {}  # by member: the step at which its verdict lapses
    suspect: str | None = None
    began: int = 0
    restraint: float = 1.0
    blocks: Timeline = field(default_factory=Timeline)
    tallies: list[tuple[float, float]] = []  # count and sum, by block; even ones are restrained


class Inquiry:
    def __init__(self, state: InquiryState, context: ProposerContext, members: list[Loop]) -> None:
        self.state, self.context = state, context
        self.members = {loop.member: loop for loop in members}

    def note(self, value: float, ts: float) -> None:
        """An overall score, of work that was done at `ts`."""
        state = self.state
        block = state.blocks.at(ts, NO_BLOCK)
        if block is not None and block != NO_BLOCK:
            count, total = state.tallies[int(block)]
            state.tallies[int(block)] = (count + 1, total + value)

    def step(self, scores: int, shortfall: float, live: list[Loop]) -> bool:
        """True while a member is being tested."""
        state = self.state
        state.steps += 1
        for member in [name for name, until in state.verdicts.items() if until <= state.steps]:
            self.pardon(member)
        short = state.short.update(shortfall > SHORT, shortfall < SHORT, scores, LASTING_SCORES)
        if state.suspect is None and short:
            self._open(live)
        if state.suspect is None:
            return False
        loop = self.members[state.suspect]
        if loop not in live:
            self.abandon()
        elif (state.steps - state.began) % BLOCK == 0:
            self._next_block(loop)
        return True

    def pardon(self, member: str) -> None:
        self.state.verdicts.pop(member, None)
        loop = self.members[member]
        loop.state.backed_off, loop.state.actuator.restraint = False, 1.0

    def abandon(self) -> None:
        state = self.state
        if state.suspect is not None:
            self.members[state.suspect].state.actuator.restraint = 1.0
        state.suspect, state.blocks, state.tallies = None, Timeline(), []

    def _open(self, live: list[Loop]) -> None:
        state = self.state
        lifts = {
            loop.member: loop.actuator.effort - loop.control.start
            for loop in live
            if loop.member not in state.verdicts
        }
        if lifts and lifts[suspect := max(lifts, key=lifts.__getitem__)] >= BUSY:
            control, effort = self.members[suspect].control, self.members[suspect].actuator.effort
            lower = notch(effort - control.max_step, effort, control.steps)
            state.suspect, state.began = suspect, state.steps
            state.restraint = max(control.start, lower)

    def _next_block(self, loop: Loop) -> None:
        state = self.state
        gained = difference(mean_of(state.tallies[0::2]), mean_of(state.tallies[1::2]))
        harmful = gained is not None and gained.low > 0
        if harmful or (gained and gained.high < 0) or len(state.tallies) >= MOST_BLOCKS:
            self.abandon()
            state.verdicts[loop.member] = state.steps + VERDICT_STEPS
            if harmful:
                loop.state.backed_off, loop.state.actuator.restraint = True, loop.control.start
        else:
            state.blocks.record(self.context.clock.now, len(state.tallies))
            loop.state.actuator.restraint = 1.0 if len(state.tallies) % 2 else state.restraint
            state.tallies.append((0, 0.0))
        loop.actuator.move(loop.state.why)
