import shlex
import time
from urllib.parse import quote

import click
import msgspec
from rich.table import Table
from rich.text import Text

from trimtab.cli._candidates import show_candidates
from trimtab.cli._holds import show_accepts, show_configs, show_holds
from trimtab.cli._remote import Remote, remote_options
from trimtab.cli._slices import dimensions, slice_table
from trimtab.cli._sources import show_sources
from trimtab.cli._tables import print_table, table_of
from trimtab.cli._terminal import printable
from trimtab.core.wording import duration
from trimtab.wire.outputs import Action, Alert
from trimtab.wire.reports import Report

SHOWN = 40  # agents, and alerts; about a screen
PASSED_SHOWN = 3  # names of spans, for each agent of the fleet
COLOURS = {"page": "red", "ticket": "yellow", "none": "dim"}


@click.command("status")
@click.argument("agent", required=False)
@click.option("--all", "everything", is_flag=True, help=f"Show more than the worst {SHOWN}.")
@click.option("--sources", is_flag=True, help="Show each model, judge and tool instead.")
@click.option("--json", "as_json", is_flag=True, help="Print the reports and alerts as JSON.")
@click.option("--by", metavar="DIMENSION", help="Compare AGENT's tenants, models or the like.")
@remote_options
def command(
    agent: str | None,
    everything: bool,
    sources: bool,
    as_json: bool,
    by: str | None,
    remote: Remote,
) -> None:
    """Show the fleet, worst first, or one AGENT."""
    if by is not None and agent is None:
        raise click.UsageError("--by needs an AGENT")
    if problem := remote.problem():
        click.echo(f"The service is not ready, so this may be stale: {problem}", err=True)
    if sources:
        show_sources(remote, agent, None if everything else SHOWN, as_json)
        return
    if agent is not None:
        _show_agent(remote, quote(agent, safe=""), as_json, by)
        return
    reports, alerts = remote.get("/v1/agents"), remote.get("/v1/alerts")
    if as_json:
        click.echo(b'{"agents":%b,"alerts":%b}' % (reports, alerts))
        return
    _show_fleet(
        msgspec.json.decode(reports, type=list[Report]),
        [a for a in msgspec.json.decode(alerts, type=list[Alert]) if a.name != "Watchdog"],
        None if everything else SHOWN,
    )


def _show_fleet(reports: list[Report], alerts: list[Alert], limit: int | None) -> None:
    if not reports:
        click.echo("No agent has sent an event yet. Try `trimtab send`, or `trimtab demo`.")
    else:
        shown = sorted(reports, key=_badness)[:limit]
        print_table(_agents(shown))
        for report in shown:
            _show_passed(report, PASSED_SHOWN)
        for report in reports:  # a forgotten halt is not to be missed among healthy agents
            show_holds(report)
        show_configs(reports)
    _show_alerts(alerts[:limit])
    if limit and max(len(reports), len(alerts)) > limit:
        click.echo(f"\nThere are {len(reports)} agents and {len(alerts)} alerts; --all shows them.")


def _show_agent(remote: Remote, quoted: str, as_json: bool, by: str | None) -> None:
    body = remote.get(f"/v1/agents/{quoted}")
    if as_json:
        click.echo(body)
        return
    report = msgspec.json.decode(body, type=Report)
    if by is not None:
        print_table(slice_table(report, by))
        return
    print_table(_agents([report]))
    _show_passed(report, None)
    if report.scores:
        click.echo()
        print_table(_scores(report))
    if report.control:
        click.echo(printable(f"Control: {report.control.status}; {report.control.reason}"))
    if body := remote.get(f"/v1/control/{quoted}"):
        action = msgspec.json.decode(body, type=Action)
        knobs = "".join(f", {name}={value}" for name, value in action.knobs.items())
        shadow = " (in shadow: the knobs are not applied)" * action.shadow
        click.echo(printable(f"Action: mode {action.mode}{knobs}{shadow}"))
    show_candidates(report)
    show_holds(report)
    show_accepts(report)
    if known := dimensions(report):
        click.echo(printable(f"Compare its slices with --by: {', '.join(known)}"))
    _show_alerts(report.alerts, with_examples=True)


def _agents(reports: list[Report]) -> Table:
    table = table_of(
        ["Agent", "State"], ["Quality", "Effort", "Disturbance", "Events", "Last event"]
    )
    for report in reports:
        worst = report.alerts[0].severity if report.alerts else None  # pages come first
        calm: str = report.control.status if report.control else "watching"
        if report.passed_over and not report.counts.events:
            calm = "not watched"
        table.add_row(
            Text(printable(report.agent)),
            Text(worst, COLOURS[worst]) if worst else calm,
            *map(_figure, (report.quality, report.effort, report.disturbance)),
            f"{report.counts.events:,}",
            f"{_age(report.last_event)} ago",
        )
    return table


def _scores(report: Report) -> Table:
    table = table_of(["Metric", "Judge", "Drift"], ["Mean", "Baseline", "Scores", "Over"])
    drifts = {(d.metric, d.judge): d for d in report.drift if not (d.member or d.version)}
    for metric, judges in report.scores.items():
        for judge, window in judges.items():
            drift = drifts.get((metric, judge))
            table.add_row(
                Text(printable(metric)),
                Text(printable(judge)),
                drift.state if drift else "-",
                _figure(window.mean),
                _figure(drift.baseline.mean if drift and drift.baseline else None),
                f"{window.n:,}",
                duration(window.span),
            )
    return table


def _show_passed(report: Report, limit: int | None) -> None:
    if spans := [f"{name} ({count:,})" for name, count in report.passed_over.items()]:
        more = ", ..." if limit and len(spans) > limit else ""
        click.echo(printable(f"Passed over for {report.agent}: {', '.join(spans[:limit])}{more}"))


def _show_alerts(alerts: list[Alert], with_examples: bool = False) -> None:
    if not alerts:
        click.echo("\nNo alert is firing.")
    for alert in alerts:
        title = click.style(f"{alert.severity} {printable(alert.name)}", bold=True)
        click.echo(f"\n{title}  {printable(alert.agent)}, for {_age(alert.since)}")
        click.echo(f"  {printable(alert.summary)}")
        if with_examples and (traces := alert.evidence.get("traces")):
            click.echo(printable(f"  Examples, for `trimtab trace`: {shlex.join(traces)}"))


def _badness(report: Report) -> tuple[int, int, float, str]:
    pages = sum(alert.severity == "page" for alert in report.alerts)
    quality = 1.0 if report.quality is None else report.quality
    return -pages, -len(report.alerts), quality, report.agent


def _figure(value: float | None) -> str:
    return "-" if value is None else f"{value:z.2f}"


def _age(ts: float) -> str:
    return duration(max(time.time() - ts, 0))
