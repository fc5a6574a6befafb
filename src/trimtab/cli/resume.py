from collections.abc import Callable

import click

from trimtab.cli._remote import command_options
from trimtab.wire.commands import Command


@click.command()
@click.argument("agent")
@click.option("--member", help="Only this member's loop.")
@command_options
def command(send: Callable[[Command], None], agent: str, member: str | None) -> None:
    """End every pause and set: the controller carries on from AGENT's present effort."""
    send(Command(op="resume", agent=agent, member=member))
