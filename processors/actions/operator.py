"""What an operator's `pause` and `set` ask of the loops, checked against the config."""

from msgspec import Struct

from trimtab.processors.seams.processor import Refused
from trimtab.wire.commands import Command, KnobValue
from trimtab.wire.config.agent import Settings
from trimtab.wire.config.control import Control, Knob

WHOLE = ""  # the name of the agent's own loop, beside those of its members


class Hold(Struct):
    """An operator has taken a loop from the controller."""

    reason: str
    until: float | None = None  # None: until resumed
    knobs: dict[str, KnobValue] = {}  # laid over those that the effort maps to
    forced: bool = False  # a value was set, so it applies even in shadow mode


def steerable(settings: Settings) -> dict[str, Control]:
    """The loops that have knobs."""
    controls = {WHOLE: settings.control} | {n: m.control for n, m in settings.members.items()}
    return {name: control for name, control in controls.items() if control and control.knobs}


def moves_loops(command: Command) -> bool:
    """Of a `pause` or a `set`: false if it only sets the mode."""
    return command.op == "pause" or command.effort is not None or bool(command.knobs)


def addressed(command: Command, controls: dict[str, Control]) -> dict[str, Control]:
    """The loops that `command` is for. Raises Refused if it asks for what they cannot do."""
    if command.member is not None:
        if command.member not in controls:
            raise Refused(f"member {command.member!r} has no knobs in the config")
        controls = {command.member: controls[command.member]}
    if not controls:
        raise Refused("the config declares no knobs for this agent")
    for name, value in (command.knobs or {}).items():
        declared = [control.knobs[name] for control in controls.values() if name in control.knobs]
        if not declared:
            known = dict.fromkeys(name for control in controls.values() for name in control.knobs)
            raise Refused(f"knob {name!r} is not declared; the knobs are {', '.join(known)}")
        for knob in declared:
            if not allows(knob, value):
                raise Refused(f"knob {name!r} takes {_range(knob)}, not {value!r}")
    if command.op == "pause" or command.effort is not None:
        return controls
    return {n: c for n, c in controls.items() if not c.knobs.keys().isdisjoint(command.knobs or ())}


def signature(command: Command) -> str:
    """Who, for how long and why, to follow a verb."""
    lasting = "until resumed" if command.duration is None else f"for {command.duration:g}s"
    parts = (
        f"by {command.by or 'an operator'}",
        "" if command.op == "resume" else lasting,
        f"({command.reason})" if command.reason else "",
    )
    return " ".join(filter(None, parts))


def allows(knob: Knob, value: KnobValue) -> bool:
    if knob.first is None or knob.last is None:
        return any(
            v == value and isinstance(v, bool) == isinstance(value, bool) for v in knob.values
        )
    if isinstance(value, str | bool) or (knob.is_whole and not isinstance(value, int)):
        return False
    return min(knob.first, knob.last) <= value <= max(knob.first, knob.last)


def _range(knob: Knob) -> str:
    if knob.values:
        return "one of " + ", ".join(map(repr, knob.values))
    return f"a {'whole ' * knob.is_whole}number from {knob.first} to {knob.last}"
