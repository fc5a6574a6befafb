"""Which alerts can be accepted, and undoing an `accept`.

No processor knows of undoing. Its state is copied before and after an `accept`, and an undo takes
back the difference.
"""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, TypeAlias

import msgspec
from msgspec import Struct

from trimtab.alerts.lifecycle import Condition
from trimtab.core.units import DAY
from trimtab.core.wording import moment
from trimtab.processors.actions.operator import signature
from trimtab.processors.seams.processor import SELECTORS, Processor, Refused
from trimtab.processors.store.frozen import Frozen, rewind
from trimtab.wire.commands import Command
from trimtab.wire.outputs import Alert
from trimtab.wire.reports.operator import Acceptable, Accepted

UNDOABLE_FOR = DAY
MOST_UNDOABLE = 16  # each holds two copies of a processor's state

Parts: TypeAlias = Mapping[str, Struct]  # of an agent's state, by key


class Conditions(Struct):
    """The part of the lifecycle that an undo takes back. What was announced stays announced."""

    holding: dict[str, Condition] = {}


class Undo(Struct):
    accepted: Accepted
    changes: dict[str, tuple[Frozen, Frozen]]  # before and after, by the key of each part


class Accepts(Struct):
    undoable: list[Undo] = []  # oldest first

    def remember(self, accepted: Accepted, before: Mapping[str, Frozen], parts: Parts) -> None:
        pairs = {key: (was, Frozen.of(parts[key])) for key, was in before.items()}
        changes = {key: pair for key, pair in pairs.items() if pair[0] != pair[1]}
        self.undoable = [*self.undoable[1 - MOST_UNDOABLE :], Undo(accepted, changes)]

    def expire(self, now: float) -> None:
        self.undoable = [undo for undo in self.undoable if now < undo.accepted.until]

    def undo(self, command: Command, parts: Parts) -> str:
        """Take back the latest, since it may rest on earlier ones. Raises Refused."""
        if not self.undoable:
            raise Refused("there is no `accept` of the last day to undo")
        last = self.undoable[-1].accepted
        given = (name for name in ("alert", *SELECTORS) if getattr(command, name) is not None)
        if any(getattr(command, name) != getattr(last.command, name) for name in given):
            raise Refused(f"only the latest `accept` can be undone, which is: {_described(last)}")
        try:
            thawed = {
                key: [frozen.thaw(type(parts[key])) for frozen in pair]
                for key, pair in self.undoable[-1].changes.items()
            }
        except (msgspec.DecodeError, KeyError):
            raise Refused("that `accept` was made under another release") from None
        for key, (before, after) in thawed.items():
            rewind(parts[key], before, after)
        self.undoable.pop()
        return f"undone {signature(command)}: {_described(last)}"


def acceptable(alerts: Iterable[Alert], processors: Sequence[Processor[Any]]) -> list[Acceptable]:
    found = []
    for alert in alerts:
        is_sliced = "incident" in alert.labels  # only the slices know of it
        owners = (each for each in processors if "where" in each.selectors or not is_sliced)
        if owner := next((each for each in owners if alert.name in each.accepts), None):
            # An empty selector picks the alert without one, where None would pick all.
            known: dict[str, Any] = {"member": "", "version": ""} | alert.labels
            known["where"] = alert.evidence["where"] if is_sliced else {}
            names = *owner.selectors, *["where"] * ("where" in alert.evidence)
            given: dict[str, Any] = {name: known.get(name) for name in names}
            command = Command(op="accept", agent=alert.agent, alert=alert.name, **given)
            found.append(Acceptable(alert.id, command))
    return found


def _described(accepted: Accepted) -> str:
    who, when = accepted.command.by or "an operator", moment(accepted.until - UNDOABLE_FOR)
    return f"{accepted.result} (accepted by {who} at {when})"
