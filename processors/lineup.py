"""The processors, in the order in which they see an event."""

from typing import Any

from trimtab.processors import consistency, rules, safety, tasks
from trimtab.processors.base import Processor
from trimtab.processors.control import processor as control
from trimtab.processors.drift import processor as drift
from trimtab.processors.feedback import processor as feedback
from trimtab.processors.groups import processor as groups
from trimtab.processors.signals import processor as signals
from trimtab.processors.silence import Silence
from trimtab.processors.windows import Windows

LINEUP: tuple[type[Processor[Any]], ...] = (
    Windows,
    Silence,
    *drift.PROCESSORS,
    *signals.PROCESSORS,
    *control.PROCESSORS,
    *groups.PROCESSORS,
    *consistency.PROCESSORS,
    *tasks.PROCESSORS,
    *safety.PROCESSORS,
    *feedback.PROCESSORS,
    *rules.PROCESSORS,
)
