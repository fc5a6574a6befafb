"""The slow loop on a pipeline's overall score, which shifts its members' setpoints.

The shift is treated as the whole's effort. So the whole's observer learns what a shift buys, a
late judge cannot make it overshoot, and the disturbance shows what the shift hides.
"""

from msgspec import Struct, field, structs

from trimtab.processors.actions.timeline import Timeline
from trimtab.processors.control.adaptive import effort_for
from trimtab.processors.control.conflict import Inquiry, InquiryState
from trimtab.processors.control.health import Vitals
from trimtab.processors.control.loop import Loop
from trimtab.processors.seams.admitted import Scored
from trimtab.wire.config.control import Control

NEUTRAL = 0.3  # the push that shifts nothing; there is more room to ask for more than for less
PUSH_STEPS = 50
WIDEST_SHIFT = 0.3  # of an average member's setpoint, from no push to the most
PACE = 0.4  # share of the way that the push goes in a step, where a member goes all of it
TILT = 0.5  # the favoured end of the pipeline takes this much more of the shift than the middle
UNSTEADY_MEMORY = 50  # steps


def as_lever(control: Control) -> Control:
    """The whole's config, with the push as its effort."""
    return structs.replace(control, start=NEUTRAL)


class CoordinatorState(Struct):
    push: float = NEUTRAL
    pushes: Timeline = field(default_factory=Timeline)
    unsteady: float = 0.0  # how far the overall score wanders, from 0 to 1
    inquiry: InquiryState = field(default_factory=InquiryState)

    def renewed(self) -> "CoordinatorState":
        """For a new config, under which old verdicts on members may not hold."""
        return structs.replace(self, inquiry=InquiryState())


class Coordinator:
    def __init__(self, state: CoordinatorState, whole: Loop, members: list[Loop]) -> None:
        """`members` are those with knobs, upstream first."""
        self.state, self.whole, self.members = state, whole, members
        self.inquiry = Inquiry(state.inquiry, whole.context, members)

    def note(self, score: Scored, ts: float) -> float | None:
        """The push that an overall score ran under, if that is still remembered."""
        if self.state.inquiry.suspect is not None and self.whole.sensor.listens_to(score):
            self.inquiry.note(score.value, ts)
        return self.state.pushes.at(ts, NEUTRAL)

    def describe(self) -> str:
        if suspect := self.state.inquiry.suspect:
            return f"testing whether the effort of {suspect} lowers the pipeline's quality"
        shifts = ", ".join(f"{loop.member} {loop.state.trim:+.2f}" for loop in self.members)
        return f"shifting setpoints: {shifts}"

    def step(self, vitals: Vitals | None) -> None:
        """None means that the overall score cannot be relied on; the shifts then stay."""
        if vitals is None:
            self.inquiry.abandon()
            return
        state, context, belief = self.state, self.whole.context, vitals.belief
        free = [loop for loop in self.members if not loop.actuator.hold]
        live = [loop for loop in free if context.arbiter.is_live(loop.member)]
        shortfall = vitals.setpoint - belief.quality(vitals.effort - NEUTRAL)
        if self.inquiry.step(vitals.scores, shortfall, live):
            return  # one thing is changed at a time
        calm = sum(w * feed.observer.weights[0] for _, feed, w in self.whole.sensor.shares())
        state.unsteady += (1 - calm - state.unsteady) / UNSTEADY_MEMORY
        wanted = min(max(effort_for(belief, vitals.setpoint, NEUTRAL), 0.0), 1.0)
        state.push += PACE * (wanted - state.push)
        state.pushes.record(context.clock.now, self._push() if live else NEUTRAL)
        self.shift_setpoints()

    def shift_setpoints(self) -> None:
        for loop, share in zip(self.members, self._shares(), strict=True):
            loop.state.trim = (self._push() - NEUTRAL) * WIDEST_SHIFT * share

    def _push(self) -> float:
        return round(self.state.push * PUSH_STEPS) / PUSH_STEPS

    def _shares(self) -> list[float]:
        """Low quality is mended upstream, where errors start; wandering, nearer to the output."""
        last = len(self.members) - 1
        lean = TILT * (2 * self.state.unsteady - 1)
        return [1 + lean * (2 * place / last - 1) if last else 1.0 for place in range(last + 1)]
