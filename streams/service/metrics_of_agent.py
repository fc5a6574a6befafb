"""An agent's series: the figures of its report, and those of its action."""

from collections.abc import Iterator
from typing import NamedTuple

from trimtab.wire.outputs import Action
from trimtab.wire.reports import Report
from trimtab.wire.reports.figures import FIGURES

HELP = {figure.name: figure.help for figure in FIGURES} | {
    "read_only": "1 while the action's mode is read_only or halted.",
    "knob": "A numeric knob's value in the current action.",
}


class Series(NamedTuple):
    name: str
    value: float | None  # None while it is unknown; then there is no series
    labels: dict[str, str] | None = None


def series_of(report: Report, action: Action | None) -> Iterator[Series]:
    """The first come first if an agent has too many."""
    if action:
        yield Series("read_only", action.mode != "normal")
        for knob, setting in action.knobs.items():
            yield Series("knob", None if isinstance(setting, str) else setting, {"knob": knob})
    for figure in FIGURES:
        for labels, value in figure.samples(report):
            yield Series(figure.name, value, labels)
