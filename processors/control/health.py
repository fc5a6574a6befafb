"""The four alerts about a loop. A working controller hides regressions from the score alerts."""

import math
from typing import Any

from msgspec import Struct, field

from trimtab.core.wording import moment
from trimtab.processors.actions.proposer import ProposerContext
from trimtab.processors.control.adaptive import USEFUL_GAIN, buys_nothing
from trimtab.processors.control.change import Fall
from trimtab.processors.control.disturbance import Undisturbed
from trimtab.processors.control.observer import Belief
from trimtab.processors.control.sensor import Sensor
from trimtab.processors.drift.explain import version_changes
from trimtab.processors.monitor import Examples
from trimtab.wire.config.control import Control
from trimtab.wire.outputs import Severity

ALERTS = ("DisturbanceHigh", "ControlSaturated", "ControlIneffective", "ControlOscillating")

LASTING_SCORES = 50
LASTING_STEPS = 30  # which for a busy agent are seconds
STANDARD_ERRORS = 3.0  # a noisy judge needs enough scores for `tolerance` to be this many
PROVEN = 0.75  # of `tolerance`; a measured fall reads low, since a slide flattens the gain
PATIENCE = 200  # steps in which a suspicion may be proven, or pass, before it is a ticket
SHORT = 0.02  # quality that is missed by more than this is worth a ticket
SWING = 0.3  # effort; a reversal smaller than this is ordinary regulation
SWING_MEMORY = 100  # steps
SWINGS_ON, SWINGS_OFF = 12.0, 4.0  # reversals within that memory
IGNORED_ON, IGNORED_OFF = 0.2, 0.5  # share of turns that apply the action


class Latch(Struct, array_like=True):
    """Changes only once the evidence has pointed the other way for a lasting run."""

    on: bool = False
    scores: int = 0
    steps: int = 0

    def update(self, turn_on: bool, turn_off: bool, scores: int, needed: float) -> bool:
        if turn_off if self.on else turn_on:
            self.scores += scores
            self.steps += 1
            if self.scores < needed or self.steps < LASTING_STEPS:
                return self.on
            self.on = not self.on
        self.scores = self.steps = 0
        return self.on


class Swings(Struct, array_like=True):
    """Counts recent large reversals of effort."""

    count: float = 0.0
    extreme: float = 0.0
    rising: bool = True

    def add(self, effort: float) -> None:
        self.count -= self.count / SWING_MEMORY
        retreat = self.extreme - effort if self.rising else effort - self.extreme
        if retreat >= SWING:
            self.count, self.rising = self.count + 1, not self.rising
        if not 0 < retreat < SWING:
            self.extreme = effort


class Vitals(Struct, gc=False):
    """One step of a loop."""

    scores: int
    noise: float
    belief: Belief
    setpoint: float
    disturbance: float
    effort: float  # that the newest scores ran under


class HealthState(Struct):
    disturbed: Latch = field(default_factory=Latch)
    saturated: Latch = field(default_factory=Latch)
    useless: Latch = field(default_factory=Latch)
    recovered: Latch = field(default_factory=Latch)
    unsure: Latch = field(default_factory=Latch)
    swings: Swings = field(default_factory=Swings)
    onset: float | None = None  # of the disturbance that is now building or lasting
    examples: Examples = field(default_factory=Examples)  # since the onset
    suspected: int = 0  # steps since the onset at which it seemed high
    usual: Undisturbed = field(default_factory=Undisturbed)
    accepted: float = 0.0  # the disturbance that an operator has adopted as normal


class LoopHealth:
    def __init__(
        self, context: ProposerContext, state: HealthState, control: Control, member: str
    ) -> None:
        self.alerts, self.state, self.control, self.member = context.alerts, state, control, member
        self.context = context
        self.subject = f"{context.agent}'s member {member}" if member else context.agent

    def check_disturbance(self, vitals: Vitals, sensor: Sensor) -> None:
        state, tolerance = self.state, self.control.tolerance
        if state.accepted and vitals.disturbance < 0:
            state.accepted = 0.0  # it is gone, so its return would be news
        excess = vitals.disturbance - state.accepted
        belief, start = vitals.belief, self.control.start
        high, gone = state.usual.judge(belief, start, excess, tolerance)
        if not (high or gone):  # the observer may read low
            high = sensor.proven_fall(tolerance) is not None
        if not state.disturbed.on and not high:
            state.usual.add(vitals.effort, belief.quality(vitals.effort - start))
        if gone and not state.disturbed.on:
            state.onset = None
        elif state.onset is None:
            state.onset, state.examples, state.suspected = self.context.clock.now, Examples(), 0
        state.suspected += high
        needed = max(LASTING_SCORES, (STANDARD_ERRORS * vitals.noise / tolerance) ** 2)
        if not state.disturbed.update(high, gone, vitals.scores, needed):
            self.alerts.resolve("DisturbanceHigh", member=self.member)
        elif not high and self._holds("DisturbanceHigh"):
            return
        elif fall := sensor.proven_fall(PROVEN * tolerance):
            self._page(vitals, fall)
        elif not self._is_paging():  # evidence that has faded is no recovery
            self._ticket(vitals, *sensor.unsteered())

    def check_saturation(self, vitals: Vitals, pinned: bool, top: float, limit: str) -> None:
        best = vitals.belief.quality(top - self.control.start)
        stuck = pinned and vitals.setpoint - best > SHORT
        free = not pinned or vitals.setpoint - best < SHORT / 2
        if not self.state.saturated.update(stuck, free, vitals.scores, LASTING_SCORES):
            self.alerts.resolve("ControlSaturated", member=self.member)
        elif stuck:
            self._fire(
                "ControlSaturated",
                f"scores {best:.2f}, under its setpoint of {vitals.setpoint:.2f}, with effort "
                f"pinned at {top:.2f} by {limit}.",
                vitals,
                limit=limit,
            )

    def check_effect(self, vitals: Vitals, applied: float | None, harmful: bool) -> None:
        belief, held = vitals.belief, self._holds("ControlIneffective")
        doubt = math.sqrt(belief.gain_variance)
        short = vitals.setpoint - belief.quality(vitals.effort - self.control.start) > SHORT
        # A parked loop tries again as its evidence ages, which must not look like a recovery.
        well = not short or belief.gain - doubt > USEFUL_GAIN
        recovered = self.state.recovered.update(well, not well, vitals.scores, LASTING_SCORES)
        useless = self.state.useless
        idle = short and buys_nothing(belief, until_now=useless.on or useless.steps > 0)
        useless.update(idle, not idle, vitals.scores, LASTING_SCORES)
        if harmful:
            cause, text = "harmful", "lowers the pipeline's quality when it tries harder"
        elif applied is not None and applied < (IGNORED_OFF if held else IGNORED_ON):
            cause, text = "not_applied", f"applies the action on only {applied:.0%} of its turns"
        elif idle and useless.on:
            cause = "no_gain"
            text = f"gains {belief.gain:.2f} ± {doubt:.2f} in quality from its knobs' whole range"
        else:
            if recovered:
                self.alerts.resolve("ControlIneffective", member=self.member)
            return
        self.state.recovered = Latch()
        self._fire("ControlIneffective", f"{text}.", vitals, cause=cause, applied=applied)

    def check_steadiness(self, vitals: Vitals, intended: float) -> None:
        """`intended` is the law's effort, without the deliberate swings of a probe."""
        state, tolerance = self.state, self.control.tolerance
        state.swings.add(intended)
        doubt = math.sqrt(vitals.belief.variance(vitals.effort - self.control.start))
        state.unsure.update(doubt > tolerance, doubt < tolerance, vitals.scores, LASTING_SCORES)
        swings = state.swings.count
        if swings > (SWINGS_OFF if self._holds("ControlOscillating") else SWINGS_ON):
            text = f"has reversed its effort by {SWING} or more some {swings:.0f} times of late."
            self._fire("ControlOscillating", text, vitals, cause="swings")
        elif state.unsure.on:
            text = f"has scores too noisy to steer by: quality is known only to ± {doubt:.2f}."
            self._fire("ControlOscillating", text, vitals, cause="noise")
        else:
            self.alerts.resolve("ControlOscillating", member=self.member)

    def clear(self, *names: str) -> None:
        for name in names:
            self.alerts.resolve(name, member=self.member)
        if "DisturbanceHigh" in names:
            self.state.disturbed, self.state.onset = Latch(), None
        if "ControlSaturated" in names:
            self.state.saturated = Latch()

    def _page(self, vitals: Vitals, fall: Fall) -> None:
        changes = version_changes(fall.since, self.context.versions)
        lead = f"it began near version {changes[0]['version']}" if changes else "find what changed"
        self._fire(
            "DisturbanceHigh",
            f"scores {fall.size:.2f} less than it did at the same effort, since about "
            f"{moment(fall.since)}; {self._standing(vitals)}: {lead}.",
            vitals,
            cause="fell",
            fall=fall.size,
            onset=fall.since,
            version_changes=changes,
            traces=self.state.examples.of(None),
        )

    def _ticket(self, vitals: Vitals, was: float, least: float) -> None:
        """`was` and `least` are the unsteered quality in calm times, and its lower bound now."""
        aim, tolerance = vitals.setpoint - self.state.accepted, self.control.tolerance
        held = self._holds("DisturbanceHigh")
        if aim - least <= tolerance and not held:
            return  # the scores refute the observer
        if self.control.setpoint is not None and aim - was > tolerance / 2:
            cause = "setpoint"
            text = (
                "has never met its setpoint at its starting effort; "
                f"{self._standing(vitals)}: no change was seen, so lower the setpoint, raise "
                "`start`, or `trimtab accept`."
            )
        elif self.state.suspected < PATIENCE and not held:
            return
        else:
            cause = "unproven"
            text = (
                f"may have got worse; {self._standing(vitals)}: knobs that do little look the "
                "same, so this becomes a page only if its scores prove a fall."
            )
        self._fire(
            "DisturbanceHigh",
            text,
            vitals,
            "ticket",
            cause=cause,
            onset=self.state.onset,
            version_changes=[],
            traces=self.state.examples.of(None),
        )

    def _standing(self, vitals: Vitals) -> str:
        lift = vitals.effort - self.control.start
        whose = (
            f"an effort of {vitals.effort:.2f}" if self.control.knobs else "members' extra effort"
        )
        return (
            f"{f'with {whose}, ' * (lift > 0)}quality is {vitals.belief.quality(lift):.2f} "
            f"against a setpoint of {vitals.setpoint:.2f}"
        )

    def _is_paging(self) -> bool:
        return any(
            each.severity is None and each.labels.get("member", "") == self.member
            for each in self.alerts.conditions("DisturbanceHigh")
        )

    def _holds(self, name: str) -> bool:
        return self.alerts.holds(name, member=self.member)

    def _fire(
        self, name: str, text: str, vitals: Vitals, severity: Severity | None = None, **more: Any
    ) -> None:
        belief = vitals.belief
        evidence = {
            "setpoint": vitals.setpoint,
            "quality": belief.quality(vitals.effort - self.control.start),
            "disturbance": vitals.disturbance,
            "effort": vitals.effort,
            "gain": belief.gain,
            "gain_sd": math.sqrt(belief.gain_variance),
        }
        self.alerts.fire(
            name,
            f"{self.subject} {text}",
            evidence | more,
            severity=severity,
            depth=vitals.disturbance,
            sure=False,
            member=self.member,
        )
