"""The processors that have a say in the action. No other can reach the arbiter."""

from dataclasses import dataclass

from trimtab.processors.actions.arbiter import Arbiter
from trimtab.processors.seams.context import Context
from trimtab.processors.seams.processor import Processor, S


@dataclass(slots=True)
class ProposerContext(Context):
    arbiter: Arbiter


class Proposer(Processor[S]):
    context: ProposerContext
