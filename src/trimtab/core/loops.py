"""Whether a task is going in circles.

A loop is a cycle of a few calls, repeated back to back. Counting a call's repeats anywhere in a
task would stop agents that rightly run their tests after each edit.
"""

from dataclasses import dataclass, field
from zlib import crc32

LONGEST_CYCLE = 4  # calls
USUAL_REPEATS = 3  # two would have stopped a real run that went on to succeed


def signature(member: str | None, tool: str, args: str, result: str | None) -> int:
    """Equal for calls that teach nothing new: polling whose answer changes is not a loop."""
    return crc32(f"{member}\0{tool}\0{args}\0{result}".encode(errors="replace"))


@dataclass(slots=True)
class Cycles:
    """
    >>> cycles = Cycles()
    >>> [cycles.add(call) for call in (7, 8, 7, 8, 7, 8, 9)]
    [1, 1, 1, 2, 2, 3, 1]
    """

    recent: list[int] = field(default_factory=list)  # newest first
    # For each length of cycle, how many calls running have matched the one that far back.
    streaks: list[int] | None = None

    def add(self, call: int) -> int:
        """How many times running the calls now end with the same cycle."""
        recent, rounds = self.recent, 1
        if call in recent:
            streaks = self.streaks = self.streaks or [0] * LONGEST_CYCLE
            for back, earlier in enumerate(recent):
                streaks[back] = streaks[back] + 1 if earlier == call else 0
                rounds = max(rounds, 1 + streaks[back] // (back + 1))
        else:
            self.streaks = None
        recent.insert(0, call)
        del recent[LONGEST_CYCLE:]
        return rounds

    def interrupt(self) -> None:
        """A call that cannot be compared may have been progress."""
        self.recent.clear()
        self.streaks = None
