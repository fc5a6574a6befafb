"""The processors, in the order in which they see an event."""

from collections.abc import Sequence
from typing import Any

from trimtab.processors.actions.arbiter import Arbiter
from trimtab.processors.actions.operator import Operator
from trimtab.processors.control.processor import Controller
from trimtab.processors.drift.processor import Drift
from trimtab.processors.engine.admission import Admission
from trimtab.processors.engine.passed import PassedSpans
from trimtab.processors.engine.rejects import Rejects
from trimtab.processors.feedback.cuts import Cuts
from trimtab.processors.feedback.evaluation import Staleness
from trimtab.processors.feedback.memory import Memories
from trimtab.processors.feedback.safety import Safety
from trimtab.processors.fleet.processor import Sources
from trimtab.processors.groups.consistency import Consistencies
from trimtab.processors.groups.processor import Groups
from trimtab.processors.rollouts.processor import Rollouts
from trimtab.processors.seams.processor import Processor
from trimtab.processors.signals.clocks import Clocks
from trimtab.processors.signals.depth import DepthDecay
from trimtab.processors.signals.errors import Errors
from trimtab.processors.signals.outcomes import Outcomes
from trimtab.processors.signals.rules import Rules
from trimtab.processors.signals.silence import Silence
from trimtab.processors.signals.traffic import Traffic
from trimtab.processors.signals.windows import Windows
from trimtab.processors.slices.processor import Slices
from trimtab.processors.tasks.processor import Tasks

LINEUP: tuple[type[Processor[Any]], ...] = (
    Windows,
    Silence,
    Traffic,
    Clocks,
    Sources,
    Drift,
    Errors,
    Slices,
    Outcomes,
    DepthDecay,
    Controller,
    Operator,  # after the controller has taken in a new config; before those that heed a hold
    Groups,
    Consistencies,
    Tasks,
    Safety,
    Cuts,
    Staleness,
    Memories,
    Rollouts,
    Rules,
)
# Every agent has these around its lineup, even the one that speaks for a partition.
EVERY_KIND: tuple[type[Processor[Any]], ...] = (Admission, *LINEUP, PassedSpans, Rejects, Arbiter)


def check_order(kinds: Sequence[type[Processor[Any]]]) -> None:
    """Each reading has one writer, which comes before those that read it and after the rest."""
    writers: dict[str, int] = {}
    for place, kind in enumerate(kinds):
        for name in kind.writes:
            if writers.setdefault(name, place) != place:
                raise TypeError(f"{kind.__name__} is a second writer of {name}")
    for place, kind in enumerate(kinds):
        for name in kind.reads:
            if writers.get(name, place) >= place:
                raise TypeError(f"{kind.__name__} reads {name}, which nothing before it writes")
        for name in kind.recalls:
            if writers.get(name, place) <= place:
                raise TypeError(f"{kind.__name__} recalls {name}, which nothing after it writes")


check_order(EVERY_KIND)
