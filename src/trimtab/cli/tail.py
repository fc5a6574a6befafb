from urllib.parse import urlencode

import click
import msgspec

from trimtab.cli._remote import Remote, remote_options
from trimtab.cli._terminal import printable, timestamp
from trimtab.wire.outputs import Action, Alert, Audit, Decision, Output, Reject
from trimtab.wire.reports import Report

TYPES = "action", "alert", "command", "decision", "reject", "report"
USUAL_TYPES = "action", "alert", "command", "reject"  # the others come many times a minute
COLOURS = {"page": "red", "ticket": "yellow", "resolved": "green", "reject": "magenta"}


@click.command("tail")
@click.argument("agent", required=False)
@click.option(
    "--type",
    "types",
    type=click.Choice(TYPES),
    multiple=True,
    help=f"Show only this; repeatable.  [default: {', '.join(USUAL_TYPES)}]",
)
@click.option("--json", "as_json", is_flag=True, help="Print each output as a line of JSON.")
@remote_options
def command(agent: str | None, types: tuple[str, ...], as_json: bool, remote: Remote) -> None:
    """Follow what the service emits, for the fleet or one AGENT."""
    query = [("type", each) for each in types or USUAL_TYPES]
    query += [("agent", agent)] if agent else []
    decoder: msgspec.json.Decoder[Output | Report] = msgspec.json.Decoder(Output | Report)
    lines = remote.lines(
        f"/v1/tail?{urlencode(query)}",
        opened=lambda: click.echo(f"Following {remote.url}. Ctrl-C stops.", err=True),
    )
    try:
        for line in lines:
            if as_json:
                click.echo(line, nl=False)
            else:
                _show(decoder.decode(line))
    except KeyboardInterrupt:
        return
    raise click.ClickException("the service has stopped, or this reader fell too far behind it")


def _show(item: Output | Report) -> None:
    kind, text = _describe(item)
    label = click.style(f"{kind:<8}", fg=COLOURS.get(kind))
    click.echo(f"{timestamp(item.ts)}  {label}  {printable(item.agent or '-')}  {printable(text)}")


def _describe(item: Output | Report) -> tuple[str, str]:
    match item:
        case Alert(state="resolved"):
            return "resolved", item.name
        case Alert():
            return item.severity, f"{item.name}: {item.summary}"
        case Action():
            mode = None if item.mode == "normal" else item.mode
            state = _pairs({"mode": mode, "effort": item.effort, **item.knobs})
            return "shadow" if item.shadow else "action", f"{state} ({item.reason})".lstrip()
        case Audit():
            return "command", f"{item.command.op} by {item.command.by or 'unknown'}: {item.result}"
        case Decision():
            escalated = ", escalated" if item.escalate else ""
            return "decision", f"round {item.round}: {item.answer!r}{escalated}"
        case Reject():
            return "reject", item.reason
        case Report():
            figures = {"quality": item.quality, "effort": item.effort}
            return "report", _pairs({"events": item.counts.events, **figures})


def _pairs(values: dict[str, object]) -> str:
    known = ((name, value) for name, value in values.items() if value is not None)
    return " ".join(f"{name}={round(v, 3) if isinstance(v, float) else v}" for name, v in known)
