"""`status --sources`: each model, judge and tool against its baseline."""

import click
import msgspec
from rich.text import Text

from trimtab.cli._remote import Remote
from trimtab.cli._tables import print_table, table_of
from trimtab.cli._terminal import printable
from trimtab.wire.reports.sources import Signal, SourceFigure, SourceReport

NAMED = 4  # agents of each source, unless all are asked for
FORMATS: dict[Signal, str] = {"quality": "{:.2f}", "failures": "{:.1%}", "latency": "{:.3g} s"}


def show_sources(remote: Remote, agent: str | None, limit: int | None, as_json: bool) -> None:
    """With `agent`, only those that it uses."""
    sources = msgspec.json.decode(remote.get("/v1/sources"), type=list[SourceReport])
    sources = [source for source in sources if agent is None or agent in source.agents]
    if as_json:
        click.echo(msgspec.json.encode(sources))
        return
    if not sources:
        whose = "" if agent is None else f" of {agent!r}"
        click.echo(f"No event{whose} has named a model, a judge or a tool in the last day.")
        return
    table = table_of(["Source", "State", "Agents"], [signal.title() for signal in FORMATS])
    for source in sources[:limit]:
        names = [*dict.fromkeys(source.affected + source.agents)]
        shown = names[: limit and NAMED]
        more = f" and {len(names) - len(shown)} more" * (shown != names)
        table.add_row(
            Text(printable(f"{source.kind} {source.name}")),
            Text(f"shared cause in {len(source.affected)}", "red") if source.affected else "-",
            Text(printable(", ".join(shown) + more)),
            *(_against_baseline(source.figures.get(s), form) for s, form in FORMATS.items()),
        )
    print_table(table)
    click.echo("\nQuality is over a day, and the others over an hour. Baselines are in brackets.")
    if limit and len(sources) > limit:
        click.echo(f"There are {len(sources)} sources; --all shows them.")


def _against_baseline(figure: SourceFigure | None, form: str) -> str:
    if figure is None:
        return "-"
    current = "-" if figure.current is None else form.format(figure.current)
    return current if figure.baseline is None else f"{current} ({form.format(figure.baseline)})"
