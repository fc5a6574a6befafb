"""A task at rest, in a few bytes. Most are over by then, but any may go on."""

import struct

from trimtab.core.budgets import Spending
from trimtab.core.loops import LONGEST_CYCLE

# began, latest, waited; tokens, calls, tools; recent calls; their streaks, rounds; paused; ended
_PACKED = struct.Struct("<ddfdII4I4II??")
_PROGRESS = struct.Struct("<8xd56x??")  # of those: latest, paused, ended


def pack(task: Spending, ended: bool) -> bytes:
    spent = task.began, task.latest, task.waited, task.tokens, task.calls, task.tools
    return _PACKED.pack(*spent, *task.recent, *task.streaks, task.rounds, task.paused, ended)


def unpack(packed: bytes | bytearray) -> Spending:
    began, latest, waited, tokens, calls, tools, *cycles, rounds, paused, _ = _PACKED.unpack(packed)
    task = Spending(began, latest, calls, tools, int(tokens), waited, paused, rounds=rounds)
    task.recent, task.streaks = tuple(cycles[:LONGEST_CYCLE]), tuple(cycles[LONGEST_CYCLE:])
    return task


def was_going(packed: bytes, since: float) -> bool:
    """Whether it waits for a person, or has worked after `since` and not ended."""
    latest, paused, ended = _PROGRESS.unpack(packed)
    return bool(paused or (not ended and latest > since))
