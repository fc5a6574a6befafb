from collections.abc import Callable
from typing import Any

import click

from trimtab.cli._remote import command_options
from trimtab.cli._types import assignments
from trimtab.wire.commands import Command


@click.command("accept")
@click.argument("agent")
@click.option("--judge", help="Recalibrate this judge; or, with no JudgeDrift, accept its scores.")
@click.option("--alert", help="Only this alert, such as ErrorRateHigh.")
@click.option("--metric", help="Only alerts with this `metric` label.")
@click.option("--member", help="Only alerts with this `member` label.")
@click.option("--version", help="Only alerts with this `version` label.")
@click.option(
    "--where",
    multiple=True,
    metavar="ATTRIBUTE=VALUE",
    callback=assignments,
    help="Only the alert about this slice, such as tenant=t3. Repeatable.",
)
@click.option("--undo", is_flag=True, help="Take back the latest accept of the last day.")
@command_options
def command(agent: str, send: Callable[[Command], None], undo: bool, **only: Any) -> None:
    """Adopt a lasting change as AGENT's new normal.

    Each signal that has left its baseline starts a new one from the onset of the change, and its
    alert resolves. Exits 1 if there was nothing to accept.
    """
    send(Command(op="undo" if undo else "accept", agent=agent, **only))
