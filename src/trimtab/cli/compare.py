import sys
from dataclasses import replace
from typing import TYPE_CHECKING

import click
import msgspec

from trimtab.cli import _files
from trimtab.cli._files import CannotRun
from trimtab.cli._terminal import printable
from trimtab.cli._types import FRACTION
from trimtab.offline.files import Layout
from trimtab.wire.config.loader import Config

if TYPE_CHECKING:
    from trimtab.offline.compare import Comparison, Difference
    from trimtab.offline.compare.samples import Measure

Names = tuple[str, str] | None


@click.command("compare")
@click.argument("files", nargs=-1, required=True)
@click.option("--versions", nargs=2, metavar="OLD NEW", help="Compare two versions in the files.")
@click.option("--arms", nargs=2, metavar="A B", help="Compare two arms of an experiment.")
@click.option(
    "--margin",
    type=FRACTION,
    default=0.0,
    help="A fall, on the 0-1 scale, that is not a regression.",
)
@click.option("--json", "as_json", is_flag=True, help="Print the comparison as JSON.")
@_files.file_options
def command(
    files: tuple[str, ...],
    versions: Names,
    arms: Names,
    margin: float,
    as_json: bool,
    config: Config | None,
    layout: Layout,
) -> None:
    """Compare two runs, versions or arms, to gate a release.

    Give two FILES, before and after; or a log that holds two versions or arms. Scores are paired
    by `case` where they have one. Exits 1 if a score surely fell, 2 if it could not tell, and
    otherwise 0.
    """
    from trimtab.offline.compare import CannotCompare, Sample, by_label, compare

    if versions and arms:
        raise click.UsageError("give --versions or --arms, not both")
    config = config or Config()
    layout = replace(layout, default_agent="agent")
    try:
        if len(files) == 2 and not (versions or arms):
            before, after = (Sample(file, _read((file,), layout, config)) for file in files)
        else:
            measures = _read(files, layout, config)
            before, after = by_label(measures, "arm" if arms else "version", arms or versions)
        result = compare(before, after, margin, experiment=bool(arms))
    except CannotCompare as error:
        raise CannotRun(printable(str(error))) from None
    click.echo(msgspec.json.encode(result) if as_json else _table(result))
    for warning in result.warnings:
        click.echo(printable(f"warning: {warning}"), err=True)
    if all(each.verdict == "too few" for each in result.differences if each.judge):
        raise CannotRun("there are too few scores to tell")
    sys.exit(1 if result.regression else 0)


def _read(files: tuple[str, ...], layout: Layout, config: Config) -> "list[Measure]":
    from trimtab.offline.compare import join

    history = _files.load(files, layout)
    measures = join(history, config)
    _files.show_rejects(history.rejects)
    return measures


def _table(result: "Comparison") -> str:
    several = len({each.agent for each in result.differences}) > 1
    rows = [["", result.before, result.after, "change", "95% interval", "n", ""]]
    rows += [_cells(each, several) for each in result.differences]
    rows = [[printable(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)


def _cells(row: "Difference", with_agent: bool) -> list[str]:
    name = f"{row.metric} by {row.judge}" if row.judge else f"{row.metric} per turn"
    style = ".3f" if row.judge else ".3g"
    return [
        " ".join(filter(None, (row.agent * with_agent, row.member, name))),
        f"{row.before:{style}}",
        f"{row.after:{style}}",
        f"{row.change:+{style}}",
        " to ".join(f"{end:+{style}}" for end in row.interval or ()),
        f"{row.units[0]} pairs" if row.paired else f"{row.units[0]} and {row.units[1]}",
        row.verdict,
    ]
