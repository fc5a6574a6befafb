"""Plain thresholds on the figures of a report."""

from typing import Annotated, Literal

from msgspec import Meta, field, inspect

from trimtab.wire.config.base import Duration, Section
from trimtab.wire.events import Name, Number
from trimtab.wire.reports import Report
from trimtab.wire.reports.figures import BY_NAME
from trimtab.wire.reports.monitor import MonitorReport


class Rule(Section, frozen=True):
    figure: Name  # a dotted path into the report, or a row of the table of figures
    above: Number | None = None
    below: Number | None = None
    sigmas: Annotated[float, Meta(gt=0, le=1000)] | None = None
    sd: Literal["daily", "single"] = "daily"  # of the baseline's daily means, or of its values
    hold: Duration = field(default=Duration(0), name="for")
    severity: Literal["page", "ticket"] = "ticket"

    def __post_init__(self) -> None:
        limited, banded = self.above is not None or self.below is not None, self.sigmas is not None
        if limited == banded:
            raise ValueError("a rule needs either `above` or `below` (or both), or else `sigmas`")
        if self.above is not None and self.below is not None and self.below >= self.above:
            raise ValueError("`below` must be less than `above`, or the rule would always fire")
        path = self.figure.split(".")
        tabled = path[0] in BY_NAME and path[0] not in Report.__struct_fields__ and not banded
        if not (tabled or _leads_to(inspect.type_info(Report), path, banded)):
            wanted = (
                "a signal with a baseline, such as drift.quality.default or signals.errors.calls"
                if banded
                else "a number in a report, such as latency.p90 or scores.quality.default.mean"
            )
            raise ValueError(f"`figure`: {self.figure!r} is not {wanted}")


def _leads_to(kind: inspect.Type, path: list[str], monitor: bool) -> bool:
    """Whether `path` can lead from a value of this type to a monitor, or else to a number."""
    if isinstance(kind, inspect.Metadata):
        return _leads_to(kind.type, path, monitor)
    if isinstance(kind, inspect.UnionType):
        return any(_leads_to(option, path, monitor) for option in kind.types)
    if not path:
        if monitor:
            return isinstance(kind, inspect.StructType) and issubclass(kind.cls, MonitorReport)
        return isinstance(kind, inspect.FloatType | inspect.IntType | inspect.BoolType)
    if isinstance(kind, inspect.StructType):
        fields = {each.name: each.type for each in kind.fields}
        return path[0] in fields and _leads_to(fields[path[0]], path[1:], monitor)
    if isinstance(kind, inspect.DictType | inspect.ListType):
        inner = kind.value_type if isinstance(kind, inspect.DictType) else kind.item_type
        # A name, such as gpt-4.1, may hold dots.
        return any(_leads_to(inner, path[used:], monitor) for used in range(1, len(path) + 1))
    return False
