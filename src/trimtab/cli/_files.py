"""The options and messages of every command that reads files of events."""

import functools
import io
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, get_args
from zoneinfo import ZoneInfo

import click

from trimtab.cli._terminal import printable
from trimtab.offline.files import FileError, History, Layout, read_files
from trimtab.offline.files.fields import ATTRIBUTE, FIELDS, read_scale
from trimtab.offline.files.layout import BadValue, DateStyle
from trimtab.wire.config.loader import Config, ConfigError, load_config
from trimtab.wire.outputs import Reject

CONFIG_FILES = "trimtab.config"  # in the context's `meta`, for a command that writes a file
_REJECTS_SHOWN = 20
_NO_SCALE = "give its `scale`"  # the engine's advice, which names a field and not the option


class CannotRun(click.ClickException):
    exit_code = 2  # 1 means that the command ran, and that some input was rejected


def _assignments(ctx: click.Context, param: click.Parameter, texts: list[str]) -> dict[str, str]:
    pairs = {}
    for text in texts:
        field, equals, value = text.partition("=")
        if not equals or not (field in FIELDS or field.startswith(ATTRIBUTE)):
            raise click.BadParameter(
                f"{text!r} is not {param.metavar}; the fields are {', '.join(FIELDS)} "
                f"and {ATTRIBUTE}NAME"
            )
        if field in pairs:
            raise click.BadParameter(f"{field} is given twice")
        pairs[field] = value
    return pairs


def _labels(ctx: click.Context, param: click.Parameter, texts: list[str]) -> dict[str, float]:
    labels = {}
    for text in texts:
        if not (match := re.fullmatch(r"(.+)=\s*(-?\d*\.?\d+)", text)):
            raise click.BadParameter(f"{text!r} is not {param.metavar}, such as good=1")
        labels[match[1].strip()] = float(match[2])
    return labels


def _checked(read: Callable[[str], Any], advice: str) -> Callable[..., Any]:
    def callback(ctx: click.Context, param: click.Parameter, text: str | None) -> Any:
        try:
            return None if text is None else read(text)
        except (BadValue, LookupError, ValueError, OSError):
            raise click.BadParameter(f"{text!r} is not {advice}") from None

    return callback


def _config(ctx: click.Context, param: click.Parameter, path: str | None) -> Config | None:
    ctx.meta[CONFIG_FILES] = [path] if path else []
    try:
        return None if path is None else load_config(path)
    except ConfigError as error:
        raise CannotRun(printable(str(error))) from None


decimal_option = click.option(
    "--decimal", type=click.Choice(["point", "comma"]), help="How to read 1,234."
)
encoding_option = click.option(
    "--encoding",
    metavar="NAME",
    default=Layout.encoding,
    callback=_checked(
        lambda name: io.TextIOWrapper(io.BytesIO(), name).encoding, "a text encoding"
    ),
    help="Such as cp1252 or utf-16.  [default: UTF-8]",
)
_OPTIONS = [
    click.option("--config", metavar="FILE", callback=_config, help="A YAML config."),
    click.option(
        "--map",
        "columns",
        multiple=True,
        metavar="FIELD=COLUMN",
        callback=_assignments,
        help="Take an event field from a column. Repeatable.",
    ),
    click.option(
        "--set",
        "fixed",
        multiple=True,
        metavar="FIELD=VALUE",
        callback=_assignments,
        help="Give every row this value. Repeatable.",
    ),
    click.option(
        "--label",
        "labels",
        multiple=True,
        metavar="WORD=NUMBER",
        callback=_labels,
        help="The value of a score that is given in words. Repeatable.",
    ),
    click.option("--agent", metavar="NAME", help="The agent of every row."),
    click.option(
        "--scale",
        metavar="WORST,BEST",
        callback=_checked(read_scale, "a scale such as 1,5"),
        help="The scale of every score.",
    ),
    click.option(
        "--timezone",
        metavar="ZONE",
        callback=_checked(ZoneInfo, "a time zone such as Europe/Berlin"),
        help="The zone of times that state none.  [default: UTC]",
    ),
    click.option(
        "--dates",
        type=click.Choice(get_args(DateStyle)),
        help="How to read 01/02/26, or a bare number.",
    ),
    decimal_option,
    encoding_option,
]


def file_options(command: Callable[..., Any]) -> Callable[..., Any]:
    """Adds the options, and hands them to the command as `layout` and `config`."""

    @functools.wraps(command)
    def with_layout(**given: Any) -> Any:
        fixed = given.pop("fixed")
        for name in "agent", "scale":
            if (value := given.pop(name)) is not None:
                if name in fixed:
                    raise click.UsageError(f"give --{name} or --set {name}=, not both")
                fixed[name] = value
        names = ("columns", "labels", "timezone", "dates", "decimal", "encoding")
        options, config = {name: given.pop(name) for name in names}, given["config"] or Config()
        layout = Layout(
            fixed=fixed, otlp=config.otlp, attributes=config.files.attributes, **options
        )
        return command(layout=layout, **given)

    for option in reversed(_OPTIONS):
        with_layout = option(with_layout)
    return with_layout


def load(paths: Iterable[str], layout: Layout) -> History:
    """Reads the files and prints what was assumed. Exits with 2 if one cannot be read."""
    with explained():
        history = read_files(paths, layout)
    show_notes(history)
    return history


@contextmanager
def explained() -> Iterator[None]:
    try:
        yield
    except FileError as error:
        raise CannotRun(printable(str(error))) from None


def show_notes(history: History) -> None:
    for note in history.notes:
        click.echo(printable(note), err=True)


def show_rejects(rejects: Sequence[Reject]) -> None:
    """The first few, on standard error."""
    for reject in rejects[:_REJECTS_SHOWN]:
        click.echo(printable(f"{_place(reject)}: rejected: {reject.reason}"), err=True)
    if len(rejects) > _REJECTS_SHOWN:
        click.echo(f"... and {len(rejects) - _REJECTS_SHOWN:,} more rejected", err=True)
    if any(reject.reason.endswith(_NO_SCALE) for reject in rejects):
        click.echo("To give every score one scale, pass it as in --scale 1,5.", err=True)


def _place(reject: Reject) -> str:
    line = "" if reject.line is None else f", line {reject.line}"
    item = "" if reject.index is None else f", item {reject.index + 1}"
    return f"{reject.file}{line}{item}"
