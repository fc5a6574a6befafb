from collections.abc import Callable

import click

from trimtab.cli._remote import command_options
from trimtab.wire.commands import Command


@click.command("forget")
@click.argument("agent")
@click.option("--yes", is_flag=True, help="Do not ask first.")
@command_options
def command(send: Callable[[Command], None], agent: str, yes: bool) -> None:
    """Remove AGENT's state, history, alerts, action and metrics. This cannot be undone.

    Its events stay in the log until retention removes them. A new event starts it afresh.
    """
    if not yes:
        question = f"Forget {agent!r} for good, with its baselines, and end any halt or override?"
        click.confirm(question, abort=True, err=True)
    send(Command(op="forget", agent=agent))
