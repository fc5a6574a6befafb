"""The knobs that an operator may set: those in the config, and those that the agent declares."""

from collections.abc import Mapping

from msgspec import Struct

from trimtab.core.knob_types import ANY, knob_type
from trimtab.core.units import DAY
from trimtab.processors.actions.holds import WHOLE
from trimtab.processors.seams.processor import Refused
from trimtab.wire.commands import KnobValue
from trimtab.wire.config.control import Control, Knob
from trimtab.wire.outputs import Action, Setting
from trimtab.wire.reports.operator import KnobReport

DROPPED_AFTER = (
    DAY  # of declarations without a knob; processes of one agent may have different ones
)
LONGEST_VALUE = 2048  # characters; every action and report repeats it


class Declared(Struct):
    """What the agent's processes gave to `connect`."""

    heard: bool = False  # older clients never say
    knobs: dict[str, tuple[str, float]] = {}  # each one's type, and when it was last declared

    def note(self, types: Mapping[str, str], now: float, cap: int) -> int:
        """Returns how many found no room."""
        self.heard = True
        knobs = {name: was for name, was in self.knobs.items() if now - was[1] < DROPPED_AFTER}
        knobs |= {name: (kind, now) for name, kind in types.items()}
        self.knobs = dict(list(knobs.items())[:cap])
        return len(knobs) - len(self.knobs)


def check_knob(
    name: str, value: KnobValue, loops: Mapping[str, Control], declared: Declared
) -> None:
    """Raises Refused unless agents can take `value`, as far as that can be known."""
    configured = [control.knobs[name] for control in loops.values() if name in control.knobs]
    for knob in configured:
        if not allows(knob, value):
            raise Refused(f"knob {name!r} takes {_range(knob)}, not {value!r}")
    if configured:
        return
    if len(str(value)) > LONGEST_VALUE:
        raise Refused(f"knob {name!r} takes at most {LONGEST_VALUE} characters")
    if name in declared.knobs:
        if (kind := declared.knobs[name][0]) not in (ANY, knob_type(value)):
            raise Refused(f"knob {name!r} takes a {kind}, not {value!r}")
    elif loops or declared.heard:
        known = {**{k: None for control in loops.values() for k in control.knobs}, **declared.knobs}
        others = f"the knobs are {', '.join(known)}" if known else "the agent has no knobs"
        raise Refused(f"knob {name!r} is not declared; {others}")


def allows(knob: Knob, value: KnobValue | None) -> bool:
    if knob.first is None or knob.last is None:
        return any(
            v == value and isinstance(v, bool) == isinstance(value, bool) for v in knob.values
        )
    if isinstance(value, str | bool | None) or (knob.is_whole and not isinstance(value, int)):
        return False
    return min(knob.first, knob.last) <= value <= max(knob.first, knob.last)


def knob_reports(
    loops: Mapping[str, Control], declared: Declared, action: Action | None
) -> list[KnobReport]:
    def value(loop: str, name: str) -> KnobValue | None:
        if action is None or action.shadow:
            return None
        return (action.knobs | action.members.get(loop, Setting()).knobs).get(name)

    reports = [
        KnobReport(
            name=name,
            member=loop or None,
            value=value(loop, name),
            first=knob.first,
            last=knob.last,
            values=knob.values,
        )
        for loop, control in loops.items()
        for name, knob in control.knobs.items()
    ]
    configured = {report.name for report in reports}
    return reports + [
        KnobReport(name=name, value=value(WHOLE, name), type=kind)
        for name, (kind, _) in declared.knobs.items()
        if name not in configured
    ]


def _range(knob: Knob) -> str:
    if knob.values:
        return "one of " + ", ".join(map(repr, knob.values))
    return f"a {'whole ' * knob.is_whole}number from {knob.first} to {knob.last}"
