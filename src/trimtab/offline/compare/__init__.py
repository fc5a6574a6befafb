"""Two runs, versions or arms side by side, with intervals."""

from trimtab.offline.compare.samples import CannotCompare, Sample, by_label, join
from trimtab.offline.compare.verdicts import Comparison, Difference, compare

__all__ = ["CannotCompare", "Comparison", "Difference", "Sample", "by_label", "compare", "join"]
