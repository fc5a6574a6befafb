from collections.abc import Callable
from typing import Any
from urllib.parse import quote

import click
import msgspec

from trimtab.cli._candidates import show_candidates
from trimtab.cli._remote import Remote, command_options, remote_options
from trimtab.cli._types import assignments, knob_value
from trimtab.wire.commands import Command
from trimtab.wire.config.rollouts import DEFAULT_MARGIN, RolloutPlan
from trimtab.wire.reports import Report

Send = Callable[[Command], None]
_RATIO = "The most that a turn's mean {} may be, as a multiple of the usual."


@click.group("rollout")
def command() -> None:
    """Try other knobs on live traffic, then promote them or roll them back."""


@command.command()
@click.argument("agent")
@click.argument("name")
@click.option(
    "--knob",
    "knobs",
    multiple=True,
    required=True,
    metavar="NAME=VALUE",
    callback=assignments,
    help="A knob that the candidate changes. Repeatable.",
)
@click.option(
    "--margin",
    type=float,
    default=DEFAULT_MARGIN,
    show_default=True,
    help="How much lower quality may be.",
)
@click.option("--by", metavar="ATTRIBUTE", help="Decide for each of its values apart.")
@click.option("--latency-ratio", type=float, help=_RATIO.format("latency"))
@click.option("--cost-ratio", type=float, help=_RATIO.format("cost"))
@command_options
def start(send: Send, agent: str, knobs: dict[str, str], **given: Any) -> None:
    """Give a small share of AGENT's conversations the candidate NAME."""
    given["knobs"] = {name: knob_value(text) for name, text in knobs.items()}
    try:
        plan = msgspec.convert(given, RolloutPlan)
    except msgspec.ValidationError as error:
        raise click.UsageError(str(error).replace("`$.", "`")) from None
    send(Command(op="rollout", agent=agent, step="start", plan=plan))


@command.command()
@click.argument("agent")
@click.option("--json", "as_json", is_flag=True, help="Print those parts of the report as JSON.")
@remote_options
def status(agent: str, as_json: bool, remote: Remote) -> None:
    """Show AGENT's rollout and fallback, and what they are waiting for."""
    if problem := remote.problem():
        click.echo(f"The service is not ready, so this may be stale: {problem}", err=True)
    report = msgspec.json.decode(remote.get(f"/v1/agents/{quote(agent, safe='')}"), type=Report)
    if as_json:
        parts = "rollout", "promoted", "fallback"
        click.echo(msgspec.json.encode({part: getattr(report, part) for part in parts}))
    elif not show_candidates(report):
        click.echo("There is no rollout. Begin one with `trimtab rollout start`.")


@command.command()
@click.argument("agent")
@click.argument("name", required=False)
@click.option("--value", help="Only this value of the rollout's --by.")
@command_options
def promote(send: Send, agent: str, name: str | None, value: str | None) -> None:
    """Give the candidate all of AGENT's traffic now, whatever the evidence."""
    send(Command(op="rollout", agent=agent, step="promote", name=name, value=value))


@command.command()
@click.argument("agent")
@click.argument("name", required=False)
@click.option("--value", help="Only this value of the rollout's --by.")
@command_options
def abort(send: Send, agent: str, name: str | None, value: str | None) -> None:
    """Take back AGENT's rollout, promotion or fallback: NAME, or else the one in force."""
    send(Command(op="rollout", agent=agent, step="abort", name=name, value=value))
