"""Each dimension's main values against their baselines, for the report."""

from collections.abc import Sequence

from trimtab.core.units import DAY
from trimtab.processors.slices.directory import WHOLE, Directory
from trimtab.processors.slices.incident import SliceIncident
from trimtab.processors.slices.signals import VOLUME, signal_of
from trimtab.processors.slices.table import EPSILON, KNOWN, Table, moments
from trimtab.wire.reports.slices import Breakdown, Level, SliceReport

MAIN_VALUES = 10  # of a dimension, besides any that an alert names
FEWEST = 2  # of volume: a value that was seen once is an id


def breakdown(
    table: Table, directory: Directory, incidents: Sequence[SliceIncident]
) -> Breakdown | None:
    state = table.state
    if not state.stretches or not directory.names:
        return None
    since = state.stretches[-1].end - DAY / 2
    tally, usual, named = table.since(since), table.usual(), set[int]()
    for incident in reversed(incidents):  # the oldest has what the table has had taken out
        tally[:, table.row(incident.signal)] = incident.figures(table.cells).tally
        named |= {*directory.state.cells[incident.cell]}
    means, volume = moments(tally)[0], table.row(VOLUME)
    # A cell has no weight from before its value came, so its mean is its share only since then.
    means[volume] = tally[1, volume] / max(tally[0, volume, WHOLE], EPSILON)
    usual.mean[volume] *= usual.weight[volume] / max(usual.weight[volume, WHOLE], EPSILON)
    scores = [key for key in state.signals if signal_of(key).alert == "ScoreDrift"]
    scores.sort(key=lambda key: -tally[0, table.row(key), WHOLE])

    def level(cell: int, *keys: str) -> Level | None:
        """Of the first of these signals that the cell has."""
        for key in filter(state.signals.__contains__, keys):
            at, signal = (table.row(key), cell), signal_of(key)
            if tally[0][at]:
                now, before = (float(f"{signal.natural(x[at]):.3g}") for x in (means, usual.mean))
                return Level(now, before if usual.weight[at] >= KNOWN else None)
        return None

    def row(cell: int, value: str) -> SliceReport:
        return SliceReport(
            value,
            round(tally[1, volume, cell]),
            level(cell, VOLUME),
            level(cell, *scores[:1]),
            level(cell, "call_errors", "turn_errors", "tool_errors"),
            level(cell, "turn_latency", "call_latency", "tool_latency"),
            level(cell, "cost"),
        )

    dimensions = {}
    for name in directory.state.dimensions:
        cells = sorted(directory.singles([name]), key=lambda cell: -tally[1, volume, cell])
        rows = [
            row(cell, directory.where(cell)[name])
            for rank, cell in enumerate(cells)
            if (rank < MAIN_VALUES and round(tally[1, volume, cell]) >= FEWEST)
            or directory.state.cells[cell][0] in named
        ]
        if rows:
            dimensions[name] = rows
    start = next(each.start for each in state.stretches if each.reaches(since))
    return Breakdown(start, state.stretches[-1].end, dimensions)
