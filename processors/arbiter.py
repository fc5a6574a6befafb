"""Turns proposals into the agent's one action: operator over safety over controller."""

from typing import Any

from msgspec import Struct, field

from trimtab.processors.base import Processor
from trimtab.wire.commands import KnobValue, Mode
from trimtab.wire.outputs import Action, Arm, MemberSetting, Setting, output_id

RENEWALS_PER_TTL = 3  # two renewals in a row may be lost before an agent falls back


class Steering(Struct):
    """What the controller wants."""

    effort: float | None = None
    knobs: dict[str, KnobValue] = {}
    members: dict[str, Setting] = {}
    arms: dict[str, Arm] = {}
    shadow: bool = False


class ArbiterState(Struct):
    steering: Steering = field(default_factory=Steering)
    weights: dict[str, float] = {}
    alphas: dict[str, float] = {}
    fusion: dict[str, Any] | None = None
    mode: Mode = "normal"
    mode_until: float | None = None
    stop: list[str] = []
    action: Action | None = None  # the one in force


class Arbiter(Processor[ArbiterState]):
    """Each proposal is published at once, so a proposer limits its own rate."""

    key = "arbiter"
    State = ArbiterState

    def propose_steering(self, steering: Steering, reason: str) -> None:
        self.state.steering = steering
        self._publish(reason)

    def propose_weights(
        self,
        weights: dict[str, float],
        alphas: dict[str, float],
        fusion: dict[str, Any] | None,
        reason: str,
    ) -> None:
        self.state.weights, self.state.alphas, self.state.fusion = weights, alphas, fusion
        self._publish(reason)

    def propose_mode(self, mode: Mode, until: float | None, reason: str) -> None:
        self.state.mode, self.state.mode_until = mode, until
        self._publish(reason)

    def propose_stop(self, traces: list[str], reason: str) -> None:
        self.state.stop = traces
        self._publish(reason)

    def tick(self) -> None:
        action, drifting = self.state.action, self.agent.readings.drifting_judges
        if action is None:
            return
        if drifting != action.drifting_judges:
            self._publish(f"drifting judges: {', '.join(drifting) or 'none'}")
        elif self.agent.clock.now >= (renewal := action.ts + action.ttl / RENEWALS_PER_TTL):
            self._publish("renewed")
        else:
            self.agent.wake_at(renewal)

    def _publish(self, reason: str) -> None:
        agent, state = self.agent, self.state
        now, steering, ttl = agent.clock.now, state.steering, float(self.settings.action_ttl)
        # Taking the log's time keeps `seq` rising even if the state is lost.
        seq = max(state.action.seq + 1 if state.action else 1, int(now * 1000))
        members = {
            name: MemberSetting(effort=setting.effort, knobs=setting.knobs)
            for name, setting in steering.members.items()
        }
        for name, alpha in state.alphas.items():
            members.setdefault(name, MemberSetting()).alpha = alpha
        state.action = Action(
            agent=agent.name,
            ts=now,
            id=output_id("action", agent.name, seq),
            seq=seq,
            ttl=ttl,
            reason=reason,
            effort=steering.effort,
            knobs=steering.knobs,
            members=members,
            arms=steering.arms,
            shadow=steering.shadow,
            weights=state.weights,
            fusion=state.fusion,
            mode=state.mode,
            mode_until=state.mode_until,
            stop=state.stop,
            drifting_judges=list(agent.readings.drifting_judges),
        )
        agent.emit(state.action)
        agent.wake_at(now + ttl / RENEWALS_PER_TTL)
