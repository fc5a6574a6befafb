from collections.abc import Callable

import click

from trimtab.cli._remote import command_options
from trimtab.cli._types import DURATION
from trimtab.wire.commands import Command


@click.command()
@click.argument("agent")
@click.option("--member", help="Only this member's loop.")
@click.option("--for", "duration", type=DURATION, help="Such as 30m.  [default: until resumed]")
@command_options
def command(
    send: Callable[[Command], None], agent: str, member: str | None, duration: float | None
) -> None:
    """Hold AGENT's knobs where they are. Watching and alerts carry on.

    An experiment is suspended, and a rollout stays at its share.
    """
    send(Command(op="pause", agent=agent, member=member, duration=duration))
