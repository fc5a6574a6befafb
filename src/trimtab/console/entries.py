"""An action as the audit trail and the charts of knobs show it."""

from msgspec import Struct

from trimtab.wire.commands import KnobValue
from trimtab.wire.outputs import Action


class Change(Struct, omit_defaults=True):
    ts: float
    seq: int
    reason: str
    knobs: dict[str, KnobValue]  # a member's are called "MEMBER: KNOB"
    shadow: bool = False


def change(action: Action) -> Change:
    knobs = action.knobs | {
        f"{member}: {name}": value
        for member, setting in action.members.items()
        for name, value in setting.knobs.items()
    }
    return Change(action.ts, action.seq, action.reason, knobs, action.shadow)
