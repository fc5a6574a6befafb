from collections.abc import Callable
from typing import get_args

import click
import msgspec

from trimtab.cli._remote import command_options
from trimtab.cli._types import DURATION, FRACTION
from trimtab.wire.commands import Command, KnobValue, Mode


def _knobs(ctx: click.Context, param: click.Parameter, texts: list[str]) -> dict[str, KnobValue]:
    knobs: dict[str, KnobValue] = {}
    for text in texts:
        name, equals, value = text.partition("=")
        if not (name and equals):
            raise click.BadParameter(f"{text!r} is not NAME=VALUE")
        try:
            knobs[name] = msgspec.json.decode(value, type=KnobValue)
        except msgspec.DecodeError:
            knobs[name] = value
    return knobs


@click.command()
@click.argument("agent")
@click.option("--effort", type=FRACTION, help="Move every knob to this effort.")
@click.option(
    "--knob",
    "knobs",
    multiple=True,
    metavar="NAME=VALUE",
    callback=_knobs,
    help="Fix one declared knob. Repeatable.",
)
@click.option("--mode", type=click.Choice(get_args(Mode)), help="Override the agent's mode.")
@click.option("--member", help="Only this member's loop.")
@click.option("--for", "duration", type=DURATION, help="Such as 30m.  [default: until resumed]")
@command_options
def command(
    send: Callable[[Command], None],
    agent: str,
    effort: float | None,
    knobs: dict[str, KnobValue],
    mode: Mode | None,
    member: str | None,
    duration: float | None,
) -> None:
    """Override AGENT's effort, knobs or mode. It applies even in shadow mode."""
    if effort is None and not knobs and mode is None:
        raise click.UsageError("give --effort, --knob or --mode")
    if mode and member:
        raise click.UsageError("a mode belongs to the whole agent, so --mode takes no --member")
    send(
        Command(
            op="set",
            agent=agent,
            member=member,
            effort=effort,
            knobs=knobs or None,
            mode=mode,
            duration=duration,
        )
    )
