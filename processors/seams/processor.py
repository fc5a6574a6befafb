"""What a processor is."""

from collections.abc import Callable
from typing import Any, ClassVar, Generic, TypeVar

from msgspec import Struct

from trimtab.processors.seams.context import Context
from trimtab.wire.commands import Command
from trimtab.wire.reports import Report

EXAMPLES = 5  # traces that an alert names
HEARD = ("turn", "call", "tool", "vote", "outcome", "gate", "memory", "score", "anchor", "work")
SELECTORS = ("metric", "judge", "member", "version", "where")  # fields that narrow an `accept`

S = TypeVar("S", bound=Struct)
Handler = Callable[[Any, float], None]


class Refused(Exception):
    """Raised by `Processor.check`. The message says why."""


class Processor(Generic[S]):
    """One concern of one agent. All that it remembers is in `state`.

    It hears a kind of event in HEARD by defining `on_KIND`, which takes the event and its time.
    `on_score` and `on_anchor` take a `Scored`. `on_work` takes a `Work`, after every `on_turn`.
    """

    key: ClassVar[str]  # names its state in a snapshot, so it never changes
    State: ClassVar[type[Struct]]  # every field has a default, so that old snapshots open
    # Its use of `context.readings`. The lineup is checked against these.
    writes: ClassVar[tuple[str, ...]] = ()
    reads: ClassVar[tuple[str, ...]] = ()  # as this very event or tick has left them
    recalls: ClassVar[tuple[str, ...]] = ()  # as the one before left them
    # The alerts that an `accept` can end, and which of SELECTORS it can tell them apart by. It is
    # not shown an `accept` that gives any other.
    accepts: ClassVar[tuple[str, ...]] = ()
    selectors: ClassVar[tuple[str, ...]] = ("metric", "judge")
    # Unless it asks, it is not shown the turns, scores, calls and tool calls of a rollout that is
    # not promoted, or of a fallback. While one runs, it gets the other calls as their turn ends.
    hears_candidates: ClassVar[bool] = False
    stand_ins: ClassVar[tuple[str, ...]] = ()  # kinds that it hears until the agent sends a turn
    ignores: tuple[str, ...] = ()  # kinds that this agent's config makes needless to hear

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        for name in vars(cls):
            if name.startswith("on_") and name.removeprefix("on_") not in HEARD:
                known = ", ".join(f"on_{kind}" for kind in HEARD)
                raise TypeError(f"{cls.__name__}.{name} would never be called; use one of {known}")

    def __init__(self, context: Context, state: S) -> None:
        """`state` may have been learnt under another config. This must not reset it, or emit."""
        self.context = context
        self.settings = context.settings
        self.state = state

    def handler(self, kind: str) -> Handler | None:
        if kind in self.ignores or (kind in self.stand_ins and self.context.counts.turns):
            return None
        return getattr(self, f"on_{kind}", None)

    def tick(self) -> None:
        """Runs within 15 s of an event, less often in silence, and as `wake_at` asks."""

    def is_addressed(self, command: Command) -> bool:
        given = (name for name in SELECTORS if getattr(command, name))
        return command.op != "accept" or all(name in self.selectors for name in given)

    def check(self, command: Command) -> None:
        """Raise Refused, and change nothing. Every processor is asked before any applies it."""

    def command(self, command: Command) -> str | None:
        """Say what was done, or None if the command is not for this processor."""
        return None

    def report(self, report: Report) -> None:
        """Fill in this processor's fields. This must not change `state`, or share its parts."""
