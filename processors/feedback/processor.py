from typing import Any

from trimtab.processors.base import Processor
from trimtab.processors.feedback.context import Context
from trimtab.processors.feedback.evaluation import Evaluation
from trimtab.processors.feedback.memory import Memories

PROCESSORS: tuple[type[Processor[Any]], ...] = (Context, Evaluation, Memories)
