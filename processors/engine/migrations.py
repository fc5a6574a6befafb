"""What an older format stored in one place or form, and today's keeps in another.

A checkpoint rewrites only the agents that changed, so one partition can hold several formats. Each
step therefore goes by what it finds in an agent's own parts, and does nothing to a current one.
"""

import re
import zlib
from collections.abc import Mapping
from typing import Any

from msgspec import Raw, Struct, msgpack

from trimtab.processors.actions.holds import Hold
from trimtab.processors.store.shelf import ShelfState, packed_block
from trimtab.wire.commands import KnobValue, Mode

_ZLIB_MARK = 0x78  # the first byte of its stream


class _Unbilled(Struct):
    unbilled: float | None = None


class _LoopHold(Struct):
    reason: str
    until: float | None = None
    knobs: dict[str, KnobValue] = {}
    forced: bool = False


class _Overrides(Struct):
    holds: dict[str, _LoopHold] = {}
    operator_mode: tuple[Mode, float | None] | None = None


def migrate(parts: Mapping[str, Raw], states: Mapping[str, Any]) -> None:
    """`states` were decoded from `parts`, by processor key."""
    if "windows" in parts:  # format 1 kept the cost of the turn in progress there
        unbilled = msgpack.decode(parts["windows"], type=_Unbilled).unbilled
        states["admission"].open.unbilled += unbilled or 0.0
    if "arbiter" in parts:
        _split_holds(msgpack.decode(parts["arbiter"], type=_Overrides), states["arbiter"])
    if "admission" in parts:
        repack(states["admission"].turns)
    if "tasks" in parts:
        repack(states["tasks"].resting)
    if "groups" in parts:
        repack(states["groups"].rounds.closed)
        repack(states["groups"].teams.older)


def repack(shelf: ShelfState) -> None:
    """In format 1, a full block had whole keys, and then its values under zlib."""
    for block in shelf.full:
        data, size = block.blob.data, block.size
        if data[size] == _ZLIB_MARK:
            block.size, block.blob = packed_block(data[:size], zlib.decompress(data[size:]))


def _split_holds(old: _Overrides, arbiter: Any) -> None:
    """Format 1 had one hold for each loop, whose sentence alone said who gave it and why."""
    for loop, was in old.holds.items():
        said = re.search(r" by (.+?) (?:until resumed|for \S+s)(?: \((.*)\))?$", was.reason, re.S)
        by, why = said.groups() if said else (None, None)
        given: dict[str, Any] = {"member": loop, "by": by, "why": why, "until": was.until}
        proposal = arbiter.proposals.get(loop)
        if not was.forced or proposal is None:
            arbiter.held.append(Hold("pause", **given))
            continue
        arbiter.displaced[loop] = proposal
        if proposal.shadow or not was.knobs or was.reason.startswith("effort set"):
            arbiter.held.append(Hold("effort", proposal.effort, **given))
        arbiter.held += [Hold("knob", value, name, **given) for name, value in was.knobs.items()]
    if old.operator_mode:
        arbiter.held.append(Hold("mode", old.operator_mode[0], until=old.operator_mode[1]))
