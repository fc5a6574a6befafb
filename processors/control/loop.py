"""One loop, for an agent or one of its members: sensor, law and actuator."""

import math

from msgspec import Struct, field, structs

from trimtab.processors.actions.knobs import notch
from trimtab.processors.actions.proposer import ProposerContext
from trimtab.processors.control.actuator import Actuator, ActuatorState
from trimtab.processors.control.adaptive import PROBE_AFTER, AdaptiveLaw, effort_for
from trimtab.processors.control.ceilings import Governor
from trimtab.processors.control.classical import ClassicalLaw
from trimtab.processors.control.disturbance import Undisturbed
from trimtab.processors.control.health import ALERTS, HealthState, LoopHealth, Vitals
from trimtab.processors.control.sensor import Sensor, SensorState
from trimtab.processors.seams.digests import digest
from trimtab.wire.config.control import Control
from trimtab.wire.reports.control import LoopReport, Status


class LoopState(Struct):
    knobs: str = ""  # a digest of those that the gain was learnt for
    start: float = 0.0  # the effort that the level was learnt for
    sensor: SensorState = field(default_factory=SensorState)
    actuator: ActuatorState = field(default_factory=ActuatorState)
    health: HealthState = field(default_factory=HealthState)
    law: AdaptiveLaw | ClassicalLaw | None = None
    why: str = ""  # the law's last word
    disturbance: float | None = None
    trim: float = 0.0  # the coordinator's shift of the setpoint
    backed_off: bool = False  # by the coordinator


class Loop:
    """`member` is empty for the agent's own loop. With no knobs, it only watches."""

    def __init__(
        self,
        context: ProposerContext,
        state: LoopState,
        control: Control,
        member: str,
        coordinates: bool,
    ) -> None:
        self.context, self.state, self.control, self.member = context, state, control, member
        # Without a declared aim there is nothing to hide and nobody to page; ScoreDrift watches.
        self.alerting = bool(control.knobs or control.setpoint is not None or coordinates)
        self.sensor = Sensor(context, state.sensor, control, bool(member), self.alerting)
        self.actuator = Actuator(context, state.actuator, control, member)
        self.health = LoopHealth(context, state.health, control, member)
        self.takes_echo = bool(control.knobs) and not self.actuator.watches_mix  # and nothing else

    def reconfigure(self) -> None:
        """Carry on, without a bump, under a config other than the last."""
        state, start, knobs = self.state, self.control.start, digest(self.control.knobs)
        self.sensor.reconfigure(start - state.start, knobs != state.knobs)
        if knobs != state.knobs:
            state.health.usual = Undisturbed()
            self.sensor.forget_calm()
        state.start, state.knobs, state.why = start, knobs, "the config has changed"
        self.let_go()
        actuator = state.actuator
        actuator.restraint = 1.0
        state.trim, state.backed_off = 0.0, False
        if not (self.control.ceilings.cost or self.control.ceilings.latency):
            actuator.governor = Governor()
        if not self.control.knobs:
            self.health.clear(*ALERTS[1:] if self.alerting else ALERTS)

    def accept(self) -> str | None:
        """Adopt the present disturbance as normal, if it is being paged about."""
        state = self.state
        if not state.health.disturbed.on or state.disturbance is None:
            return None
        state.health.accepted, state.health.usual = state.disturbance, Undisturbed()
        self.sensor.forget_calm()
        self.health.clear("DisturbanceHigh")
        return f"a disturbance of {state.disturbance:.2f} is now normal for {self.health.subject}"

    def retry(self) -> str | None:
        """Stop believing that effort buys nothing, without waiting for the evidence to age."""
        if not (isinstance(self.state.law, AdaptiveLaw) and self.state.law.parked):
            return None
        self.sensor.reconfigure(0.0, knobs_changed=True)
        return f"effort will be tried again for {self.health.subject}"

    def setpoint(self) -> float | None:
        return self.sensor.usual() if self.control.setpoint is None else self.control.setpoint

    def step(self) -> Vitals | None:
        """Take in the pooled scores and act on them. None if they cannot be relied on."""
        sensor, state = self.sensor, self.state
        scores = sensor.step(calm=state.health.onset is None and not sensor.doubt())
        if sensor.doubt() or (setpoint := self.setpoint()) is None:
            state.disturbance = None
            self.hold()
            return None
        belief = sensor.belief()
        state.disturbance = setpoint - belief.level
        if not self.alerting:
            return None
        vitals = Vitals(scores, sensor.noise(), belief, setpoint, state.disturbance, sensor.ran())
        self.health.check_disturbance(vitals, sensor)
        if self.control.knobs and self.actuator.hold:
            self.let_go()
        elif self.control.knobs:
            self._steer(vitals)
        return vitals

    def is_settled(self) -> bool:
        """No move is waiting, no probe is near, and no alert is about to change."""
        law, health, target = self.state.law, self.state.health, self.state.actuator.target
        return (
            target in (None, self.actuator.effort)
            and not isinstance(law, ClassicalLaw)  # its gains are per step
            and not (law and law.pinned and (law.probing or law.pinned <= PROBE_AFTER))
            and not (health.disturbed.steps or health.saturated.steps or health.useless.steps)
        )

    def hold(self) -> None:
        """Keep the effort where it is, except to undo what a drifting judge took away."""
        state, control, actuator = self.state, self.control, self.actuator
        judge = self.sensor.drifting_judge()
        if judge:
            self.health.clear(*ALERTS)  # they would be this judge's word
        if not control.knobs or actuator.proposal is None or actuator.hold:
            return
        # A probe is cut short at the effort that the law meant, not wherever the coin left it.
        meant = state.law.effort if isinstance(state.law, AdaptiveLaw) else None
        state.actuator.target = state.actuator.target if meant is None else meant
        state.law = None
        if judge and (shift := self.sensor.judge_shift()) > 0 and (aim := self.setpoint()):
            wanted = effort_for(self.sensor.belief(), aim + shift, control.start)
            effort = max(actuator.effort, notch(wanted, actuator.effort, control.steps))
            state.actuator.target, state.actuator.gliding = effort, False
            state.why = f"judge {judge!r} has grown {shift:.2f} kinder, which had cut the effort"
        actuator.move(state.why)

    def tick(self) -> None:
        """Whatever changes without a score: troubles, ceilings, a move that had to wait."""
        if self.actuator.hold:
            self.let_go()
        elif self.sensor.doubt():
            self.hold()
        else:
            self.actuator.move(self.state.why)

    def report(self) -> LoopReport:
        status, reason = self._status()
        report = LoopReport(status=status, reason=reason, disturbance=self.state.disturbance)
        report.setpoint = self.control.setpoint
        if any(feed.observer.steps for _, feed, _ in self.sensor.shares()):
            belief, setpoint = self.sensor.belief(), self.setpoint()
            report.quality = belief.quality(self.sensor.ran() - self.control.start)
            report.setpoint = None if setpoint is None else min(setpoint + self.state.trim, 1.0)
            if self.control.knobs:
                report.gain, report.gain_sd = belief.gain, math.sqrt(belief.gain_variance)
        if not self.control.knobs:
            return report
        top, _ = self.actuator.top()
        return structs.replace(
            report,
            effort=self.actuator.effort,
            ceiling=top if top < 1 else None,
            applied=self.actuator.applied(),
        )

    def _steer(self, vitals: Vitals) -> None:
        state, control, actuator, belief = self.state, self.control, self.actuator, vitals.belief
        aim, (top, limit) = min(vitals.setpoint + state.trim, 1.0), actuator.top()
        if state.law is None:
            kind = AdaptiveLaw if control.law == "adaptive" else ClassicalLaw
            state.law, state.actuator.gliding = kind(actuator.effort), actuator.proposal is not None
        law, quality = state.law, belief.quality(actuator.effort - control.start)
        state.why = (
            f"quality is {quality:.2f} against a setpoint of {aim:.2f}, "
            f"and would be {belief.level:.2f} unsteered"
        )
        if isinstance(law, ClassicalLaw):
            measured = self.sensor.measured(law.output)
            output = law.step(control, measured, aim, vitals.disturbance, top)
            target = intended = min(notch(output, actuator.effort, control.steps), top)
        else:
            target, intended = law.step(control, belief, aim, vitals.effort, top), law.effort
            if law.parked:
                state.why = f"effort buys no quality (gain {belief.gain:.2f}) and is given back"
            elif law.probing:
                state.why = "effort is pinned without proof that it helps and is being tested"
        state.actuator.target = target
        actuator.move(state.why)
        parked = isinstance(law, AdaptiveLaw) and law.parked
        self.health.check_saturation(vitals, intended >= top and not parked, top, limit)
        self.health.check_effect(vitals, actuator.applied(), state.backed_off)
        self.health.check_steadiness(vitals, intended)

    def let_go(self) -> None:
        """The law will start afresh from whatever effort is then in force, and glide from it."""
        self.state.law, self.state.actuator.target = None, None

    def _status(self) -> tuple[Status, str]:
        law, arbiter = self.state.law, self.context.arbiter
        if not self.control.knobs:
            return "watching", self.sensor.doubt() or "no knobs are declared"
        if hold := self.actuator.hold:
            return "paused", hold.reason
        if doubt := self.sensor.doubt():
            return "holding", doubt
        if self.setpoint() is None:
            return "holding", "no setpoint is set, and the usual quality is not yet known"
        if arbiter.is_shadow(self.member):
            return "shadow", self.state.why
        if self.state.backed_off:
            return "parked", "its effort lowers the pipeline's quality"
        if isinstance(law, AdaptiveLaw) and (law.parked or law.probing):
            return "parked" if law.parked else "probing", self.state.why
        return "steering", self.state.why
