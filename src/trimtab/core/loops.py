"""Whether a task is going in circles.

A loop is a cycle of a few calls, repeated back to back. Counting a call's repeats anywhere in a
task would stop agents that rightly run their tests after each edit.
"""

from dataclasses import dataclass
from typing import TypeAlias
from zlib import crc32

USUAL_REPEATS = 3  # two would have stopped a real run that went on to succeed
LONGEST_CYCLE = 4  # calls

Four: TypeAlias = tuple[int, ...]
NOTHING: Four = (0,) * LONGEST_CYCLE
UNKNOWN = 0  # the signature of a call that cannot be compared, and so may have been progress


def signature(member: str | None, tool: str, args: str | None, result: str | None) -> int:
    """Equal for calls that teach nothing new: polling whose answer changes is not a loop."""
    if args is None:
        return UNKNOWN
    return crc32(f"{member}\0{tool}\0{args}\0{result}".encode("utf-8", "replace"))


@dataclass(slots=True, kw_only=True)
class Cycles:
    """
    >>> cycles = Cycles()
    >>> [cycles.add(call) for call in (7, 8, 7, 8, 7, 8, 9)]
    [1, 1, 1, 2, 2, 3, 1]
    """

    rounds: int = 1  # the most that `add` has given
    recent: Four = NOTHING  # newest first
    streaks: Four = NOTHING  # calls running that have matched the one 1, 2, 3 and 4 before

    def add(self, call: int) -> int:
        """How many times running the calls now end with the same cycle."""
        recent = self.recent
        self.recent = (call, recent[0], recent[1], recent[2])
        if call == UNKNOWN or call not in recent:
            self.streaks = NOTHING
            return 1
        pairs = zip(recent, self.streaks, strict=True)
        self.streaks = tuple(streak + 1 if earlier == call else 0 for earlier, streak in pairs)
        rounds = 1 + max(streak // length for length, streak in enumerate(self.streaks, 1))
        self.rounds = max(self.rounds, rounds)
        return rounds
