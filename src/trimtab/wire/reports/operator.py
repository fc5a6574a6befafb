"""What operators have done to an agent, and what they can do."""

from typing import Literal

from msgspec import Struct, field

from trimtab.wire.commands import Command, KnobValue, Mode

HoldKind = Literal["pause", "effort", "knob", "mode"]


class HoldReport(Struct, kw_only=True):
    """One thing that a `pause` or a `set` has fixed."""

    kind: HoldKind
    knob: str | None
    value: KnobValue | None
    member: str | None  # None: the agent and all its members, except those in `exempt`
    exempt: list[str]
    by: str | None
    reason: str | None
    since: float | None
    until: float | None  # when its effect really ends; None: at a `resume`
    hidden: bool  # a later hold on the same thing counts until that one ends
    overrides: Mode | None  # the mode that safety asks for meanwhile


class KnobReport(Struct, kw_only=True, omit_defaults=True):
    """A knob that `set` takes. One outside the config has only the `type` that its agent gave."""

    name: str
    member: str | None = None
    value: KnobValue | None = None  # in force, outside arms and rollouts; unset: the agent's own
    first: int | float | None = field(default=None, name="from")
    last: int | float | None = field(default=None, name="to")
    values: tuple[KnobValue, ...] = ()
    type: str | None = None


class Acceptable(Struct):
    """A firing alert, by its id, and the narrowest command that accepts it."""

    alert: str
    command: Command


class Accepted(Struct):
    """An `accept` that can still be undone."""

    command: Command
    result: str
    until: float
