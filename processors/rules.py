from typing import Any

from trimtab.processors.base import Processor

PROCESSORS: tuple[type[Processor[Any]], ...] = ()
