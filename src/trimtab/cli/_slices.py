"""`status AGENT --by DIMENSION`."""

import click
from rich.table import Column, Table
from rich.text import Text

from trimtab.cli._terminal import printable
from trimtab.core.wording import moment
from trimtab.wire.reports import Report
from trimtab.wire.reports.slices import Level

_COLUMNS = {
    "share": ("Share", "{:.0%}"),
    "quality": ("Quality", "{:.2f}"),
    "errors": ("Errors", "{:.1%}"),
    "latency": ("Latency, s", "{:.3g}"),
    "cost": ("Cost", "{:.2g}"),
}


def dimensions(report: Report) -> list[str]:
    return sorted(report.slices.dimensions) if report.slices else []


def slice_table(report: Report, dimension: str) -> Table:
    if report.slices is None or dimension not in report.slices.dimensions:
        known = ", ".join(dimensions(report))
        hint = f"it has {known}" if known else "send `attributes` with its turns"
        raise click.ClickException(
            printable(f"{report.agent} has no recurring values of {dimension!r}; {hint}")
        )
    rows = report.slices.dimensions[dimension]
    shown = [name for name in _COLUMNS if any(getattr(row, name) for row in rows)]
    table = Table(
        Column(Text(printable(dimension)), overflow="fold"),
        *(Column(title, justify="right") for title in ("Volume", *(_COLUMNS[n][0] for n in shown))),
        caption=f"The largest since {moment(report.slices.since)}; baselines in brackets.",
        caption_justify="left",
        box=None,
        pad_edge=False,
    )
    for row in rows:
        levels = (_against(getattr(row, name), _COLUMNS[name][1]) for name in shown)
        table.add_row(Text(printable(row.value)), f"{row.volume:,}", *levels)
    return table


def _against(level: Level | None, form: str) -> str:
    if level is None:
        return "-"
    return (
        f"{form.format(level.now)} ({'new' if level.usual is None else form.format(level.usual)})"
    )
