"""What operators have fixed, each thing with an end of its own, and how such holds combine.

A hold lasts until its own end or a `resume`: no later command cuts it short. Of the holds on one
thing the latest counts, and the one beneath comes back when that ends. docs/operating.md gives
the whole order of precedence, and tests/commands/test_precedence.py checks the action against it.
"""

import math
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from msgspec import Struct

from trimtab.core.wording import moment
from trimtab.wire.commands import KnobValue
from trimtab.wire.config.control import Control
from trimtab.wire.reports.operator import HoldKind

WHOLE = ""  # the name of the agent's own loop, beside those of its members


class Effect(NamedTuple):
    """What a hold does to everything that ranks under the operator."""

    stops_controller: bool  # of the loops that it is on
    applies_in_shadow: bool
    suspends_arms: bool
    holds_ramp: bool


EFFECTS: dict[HoldKind, Effect] = {
    "pause": Effect(True, False, True, True),
    "effort": Effect(True, True, True, False),
    "knob": Effect(True, True, True, False),
    "mode": Effect(False, False, False, False),  # a restricted mode holds a ramp, whoever set it
}


class Hold(Struct, omit_defaults=True):
    kind: HoldKind
    value: KnobValue | None = None
    knob: str | None = None
    member: str | None = None  # None: every loop
    exempt: list[str] = []  # members that were resumed by themselves
    by: str | None = None
    why: str | None = None
    since: float | None = None  # unknown if format 1 stored it
    until: float | None = None  # None: until resumed

    @property
    def end(self) -> float:
        return math.inf if self.until is None else self.until

    @property
    def what(self) -> str:
        verb = "paused" if self.kind == "pause" else f"{self.knob or self.kind} set to {self.value}"
        return f"{self.member}: {verb}" if self.member else verb

    @property
    def reason(self) -> str:
        lasting = "resumed" if self.until is None else moment(self.until)
        why = f" ({self.why})" if self.why else ""
        return f"{self.what} by {self.by or 'an operator'} until {lasting}{why}"

    def addresses(self, loop: str) -> bool:
        return self.member in (None, loop) and loop not in self.exempt

    def is_on(self, loop: str, control: Control) -> bool:
        """Whether it takes this loop from the controller. A knob outside the config takes none."""
        declared = self.knob is None or self.knob in control.knobs
        return EFFECTS[self.kind].stops_controller and declared and self.addresses(loop)

    def covers(self, other: "Hold") -> bool:
        """Whether it is on all that `other` is on."""
        same = (self.kind, self.knob) == (other.kind, other.knob)
        wider = self.member in (None, other.member)
        return same and wider and all(not other.addresses(name) for name in self.exempt)


def added(holds: Sequence[Hold], new: Iterable[Hold]) -> list[Hold]:
    """Oldest first, without those that could never count again."""
    kept = list(holds)
    for hold in new:
        kept = [old for old in kept if not (hold.covers(old) and hold.end >= old.end)] + [hold]
    return kept


def latest(holds: Sequence[Hold], kind: HoldKind) -> Hold | None:
    return next((hold for hold in reversed(holds) if hold.kind == kind), None)


def is_hidden(hold: Hold, holds: Sequence[Hold]) -> bool:
    """A later one counts in its place, for now."""
    return any(later.covers(hold) for later in holds[holds.index(hold) + 1 :])


def real_end(hold: Hold, holds: Sequence[Hold]) -> float:
    """When its effect ends, which is after its own end if what lies beneath does the same."""
    end = hold.end
    for under in reversed(holds[: holds.index(hold)]):
        if under.covers(hold) and under.end > end:
            if under.value != hold.value:
                break
            end = under.end
    return end
