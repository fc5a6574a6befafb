"""One task's events in order, with the knobs that were in force."""

import math
from bisect import bisect_right
from collections.abc import Iterable

import msgspec
from msgspec import Struct, structs

from trimtab.client.rollouts import share_of
from trimtab.core.arms import UNSTEERED
from trimtab.offline.files.exports import events_in
from trimtab.wire.attributes import read_attributes
from trimtab.wire.commands import KnobValue, Mode
from trimtab.wire.events import AnyEvent, Event, Gate, Tool, Turn
from trimtab.wire.export import Logged
from trimtab.wire.outputs import Action, Setting

MAX_STEPS = 5000  # far beyond a real task, unless it is a runaway
_SAME_EFFORT = 1e-6
_SUBJECTS = ("tool", "model", "gate", "op", "item", "metric")
_SHOWN_ELSEWHERE = {"type", "error", "truncated", "verdict", "status", *Event.__struct_fields__}


class Step(Struct):
    ts: float
    event: AnyEvent
    summary: str
    marks: list[str]
    """What deserves a look: errors, pauses, gates that stepped in, truncation."""
    knobs: dict[str, KnobValue] | None = None
    """None if the agent ran on its own knobs, or the action is not known."""
    mode: Mode = "normal"
    why_no_knobs: str | None = None


class TraceSteps(Struct):
    trace: str
    steps: list[Step]
    left_out: int = 0


class TracePicker:
    """Picks one trace or round out of a log. An event may name only its turn, and still belong."""

    def __init__(self, trace: str, agent: str | None = None) -> None:
        self._trace, self._agent = trace, agent
        self._events: list[AnyEvent] = []
        self._ids: set[tuple[str, str]] = set()
        self._turns: dict[tuple[str, str | None], Turn] = {}
        self._needles = {trace.encode(), b"\\"}  # a backslash, since JSON may spell any id with one
        self._left_out = 0

    def add(self, logged: Logged) -> None:
        record = logged.record
        if any(needle in record for needle in self._needles):
            for event in events_in(logged):
                if self._belongs(event):
                    self._keep(event)

    def agents(self) -> list[str]:
        return sorted({event.agent for event in self._events})

    def timeline(self, actions: Iterable[Action] = ()) -> TraceSteps:
        issued: dict[str, list[Action]] = {}
        for action in sorted(actions, key=lambda action: action.ts):
            issued.setdefault(action.agent, []).append(action)
        steps = [self._step(event, issued.get(event.agent, [])) for event in self._events]
        return TraceSteps(self._trace, sorted(steps, key=lambda step: step.ts), self._left_out)

    def _belongs(self, event: AnyEvent) -> bool:
        if self._agent not in (None, event.agent) or (event.agent, event.id) in self._ids:
            return False
        if getattr(event, "round", None) == self._trace:
            return True
        if event.trace is None:
            return (event.agent, event.turn) in self._turns
        return event.trace == self._trace

    def _keep(self, event: AnyEvent) -> None:
        if len(self._events) >= MAX_STEPS:
            self._left_out += 1
            return
        self._events.append(event)
        if event.id is not None:
            self._ids.add((event.agent, event.id))
            if isinstance(event, Turn):
                self._turns[event.agent, event.id] = event
                self._needles.add(event.id.encode())

    def _step(self, event: AnyEvent, actions: list[Action]) -> Step:
        step = Step(_time(event), event, _summary(event), _marks(event))
        if at := bisect_right(actions, step.ts, key=lambda action: action.ts):
            latest = actions[at - 1]
            step.mode = latest.mode if step.ts < (latest.mode_until or math.inf) else "normal"
        found = _knobs(self._turns.get((event.agent, event.turn), event), actions)
        if isinstance(found, str):
            step.why_no_knobs = found
        else:
            step.knobs = found
        return step


def _time(event: AnyEvent) -> float:
    return event.ts if isinstance(event.ts, float) else 0.0


def _knobs(event: AnyEvent, actions: list[Action]) -> dict[str, KnobValue] | str:
    """The knobs that it ran under, or else why none can be given.

    A turn keeps the knobs that it began with, so the effort that it echoes picks the action.
    """
    ts, arm, effort = _time(event), getattr(event, "arm", None), getattr(event, "effort", None)
    if arm == UNSTEERED:
        return "its conversation is in the unsteered arm"
    began = ts - (getattr(event, "latency", None) or 0)
    for at in reversed(range(bisect_right(actions, ts, key=lambda action: action.ts))):
        action = actions[at]
        if action.ts + action.ttl < began:
            break
        rolled_out = _rolled_out(action, arm, _attributes(event))
        if action.shadow:
            return rolled_out or "the controller was in shadow mode"
        setting = _setting(action, event.member, arm)
        if effort is None or abs((setting.effort or 0) - effort) < _SAME_EFFORT:
            return setting.knobs | rolled_out or "no action set any knob then"
    if effort is not None:
        return f"no action with its effort of {effort:.2f} is known from that time"
    return "no action is known from that time" if actions else "Trimtab does not steer this agent"


def _setting(action: Action, member: str | None, arm: str | None) -> Setting:
    own = action.arms.get(arm or "") or action.members.get(member or "")
    return own or Setting(effort=action.effort, knobs=action.knobs)


def _rolled_out(
    action: Action, arm: str | None, attributes: dict[str, str]
) -> dict[str, KnobValue]:
    """The knobs of the promotions that stood, under those of the candidate that `arm` names."""
    knobs: dict[str, KnobValue] = {}
    if rollout := action.rollout:
        for split in (*rollout.beneath, rollout):
            if share_of(split, attributes) >= 1 or arm == split.name:
                knobs |= split.knobs
    return knobs


def _attributes(event: AnyEvent) -> dict[str, str]:
    return {} if event.attributes is None else read_attributes(event.attributes)[0]


def _summary(event: AnyEvent) -> str:
    fields = msgspec.to_builtins(structs.replace(event, attributes=None))
    words = [str(fields.pop(name)) for name in _SUBJECTS if name in fields]
    if isinstance(event, Gate):
        words.append(event.verdict)
    for name, value in fields.items():
        if name not in _SHOWN_ELSEWHERE:
            shown = f"{value:.4g}" if isinstance(value, float) else str(value)
            words.append(f"{name}={shown[:8] if name in ('args', 'result') else shown}")
    return " ".join(words + [f"{name}={value}" for name, value in _attributes(event).items()])


def _marks(event: AnyEvent) -> list[str]:
    marks = []
    if isinstance(event, Tool) and event.status == "paused":
        marks.append("paused")
    elif error := getattr(event, "error", None):
        marks.append(f"error: {error}")
    elif isinstance(event, Tool) and event.failed:
        marks.append("error")
    if isinstance(event, Gate) and event.verdict != "pass":
        marks.append(event.verdict)
    if truncated := getattr(event, "truncated", None):
        marks.append(f"truncated: {truncated}")
    return marks
