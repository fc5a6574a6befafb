"""The part of `status` that shows what operators have done."""

import click

from trimtab.cli._terminal import printable, timestamp
from trimtab.wire.reports import Report
from trimtab.wire.reports.operator import HoldReport


def show_holds(report: Report) -> None:
    for hold in report.holds:
        click.echo(printable(f"Hold on {report.agent}: {_describe(hold)}"))


def show_accepts(report: Report) -> None:
    for accepted in report.accepted:
        who, until = accepted.command.by or "an operator", timestamp(accepted.until)
        click.echo(printable(f"Accepted by {who}, undoable until {until}: {accepted.result}"))


def show_configs(reports: list[Report]) -> None:
    partitions: dict[str, set[int]] = {}
    for report in reports:
        partitions.setdefault(report.config or "unknown", set()).add(report.partition)
    if len(partitions) > 1:
        each = (f"{name} in partitions {sorted(where)}" for name, where in partitions.items())
        click.echo(printable(f"Workers' configs differ: {', '.join(each)}; see `trimtab reload`"))


def _describe(hold: HoldReport) -> str:
    parts = (
        hold.member and f"{hold.member}:",
        "paused" if hold.kind == "pause" else f"{hold.knob or hold.kind} set to {hold.value}",
        f"by {hold.by or 'an operator'}",
        f"until {'resumed' if hold.until is None else timestamp(hold.until)}",
        hold.reason and f"({hold.reason})",
    )
    notes = (
        hold.exempt and f"except for {', '.join(hold.exempt)}",
        hold.hidden and "a later one counts for now",
        hold.overrides and f"it overrides safety's {hold.overrides}",
    )
    return "; ".join([" ".join(filter(None, parts)), *map(str, filter(None, notes))])
