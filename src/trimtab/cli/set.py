from collections.abc import Callable
from typing import get_args

import click

from trimtab.cli._remote import command_options
from trimtab.cli._types import DURATION, FRACTION, assignments, knob_value
from trimtab.wire.commands import Command, Mode


@click.command()
@click.argument("agent")
@click.option("--effort", type=FRACTION, help="Move every knob to this effort.")
@click.option(
    "--knob",
    "knobs",
    multiple=True,
    metavar="NAME=VALUE",
    callback=assignments,
    help="Fix one knob of the config, or one that the agent gave to `connect`. Repeatable.",
)
@click.option("--mode", type=click.Choice(get_args(Mode)), help="Override the agent's mode.")
@click.option("--member", help="Only this member's loop.")
@click.option("--for", "duration", type=DURATION, help="Such as 30m.  [default: until resumed]")
@command_options
def command(
    send: Callable[[Command], None],
    agent: str,
    effort: float | None,
    knobs: dict[str, str] | None,
    mode: Mode | None,
    member: str | None,
    duration: float | None,
) -> None:
    """Override AGENT's effort, knobs or mode. It applies to everyone, even in shadow mode.

    Earlier pauses and sets stay, each until its own end.
    """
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
            knobs={name: knob_value(text) for name, text in knobs.items()} if knobs else None,
            mode=mode,
            duration=duration,
        )
    )
