"""The processors, in the order in which they see an event."""

from typing import Any

from trimtab.processors.base import Processor
from trimtab.processors.control.processor import Controller
from trimtab.processors.drift.processor import Drift
from trimtab.processors.feedback.context import Context
from trimtab.processors.feedback.evaluation import Evaluation
from trimtab.processors.feedback.memory import Memories
from trimtab.processors.feedback.safety import Safety
from trimtab.processors.groups.consistency import Consistencies
from trimtab.processors.groups.processor import Groups
from trimtab.processors.signals.depth import DepthDecay
from trimtab.processors.signals.errors import Errors
from trimtab.processors.signals.outcomes import Outcomes
from trimtab.processors.signals.rules import Rules
from trimtab.processors.signals.silence import Silence
from trimtab.processors.signals.windows import Windows
from trimtab.processors.tasks.processor import Tasks

LINEUP: tuple[type[Processor[Any]], ...] = (
    Windows,
    Silence,
    Drift,
    Errors,
    Outcomes,
    DepthDecay,
    Controller,
    Groups,
    Consistencies,
    Tasks,
    Safety,
    Context,
    Evaluation,
    Memories,
    Rules,
)
