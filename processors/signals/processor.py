"""The signals that are watched beside scores."""

from trimtab.processors.signals.depth import DepthDecay
from trimtab.processors.signals.errors import Errors
from trimtab.processors.signals.outcomes import Outcomes

PROCESSORS = (Errors, Outcomes, DepthDecay)
