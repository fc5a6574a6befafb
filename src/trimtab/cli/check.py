import difflib
from collections.abc import Iterator
from pathlib import Path

import click
import msgspec

from trimtab.cli._remote import Remote, remote_options
from trimtab.cli._terminal import printable
from trimtab.wire.config.agent import Settings
from trimtab.wire.config.loader import ConfigError, load_config
from trimtab.wire.reports import Report

NO_ANCHORS = (
    "a controller holds live scores at the setpoint, so only anchors can show that a judge has "
    "grown kinder while real quality falls"
)


@click.command("check")
@click.argument("file", type=Path, envvar="TRIMTAB_CONFIG")
@click.option("--live", is_flag=True, help="Also compare it with what the service has seen.")
@remote_options
def command(file: Path, live: bool, remote: Remote) -> None:
    """Validate a config, and warn of what is valid but unwise. Exits with 1 if it is not valid."""
    try:
        config = load_config(file)
    except ConfigError as error:
        raise click.ClickException(printable(str(error))) from None
    reports = msgspec.json.decode(remote.get("/v1/agents"), type=list[Report]) if live else []
    seen = {report.agent: report for report in reports}
    warnings = [] if live else [f"defaults: {each}" for each in _warnings(config.defaults, None)]
    for name in {**config.agents, **seen}:
        if live and name not in seen:
            warnings.append(f"{name}: {_unseen(name, seen.keys() - config.agents.keys())}")
        warnings += (f"{name}: {each}" for each in _warnings(config.of(name), seen.get(name)))
    for warning in warnings:
        click.echo(f"{click.style('warning', fg='yellow')}: {printable(warning)}")
    steered = sum(map(_steers, config.agents.values()))
    click.echo(f"{file} is valid. Agents: {len(config.agents)}; steered: {steered}.")


def _warnings(settings: Settings, report: Report | None) -> Iterator[str]:
    """A config does not say what agents send, so without a report these can only be cautions."""
    if not _steers(settings):
        return
    if report is None:
        yield f"it is steered, so make sure that it sends anchors: {NO_ANCHORS}"
        declared = _candidates(settings, list(settings.judges))
        if len(declared) > 1 and len(declared) > len(settings.metric_weights):
            yield _unchosen("a metric", declared)
        return
    if not report.counts.anchors:
        yield f"it is steered and has sent no anchors: {NO_ANCHORS}"
    for metric in settings.metric_weights:
        if len(judges := _candidates(settings, list(report.scores.get(metric, ())))) > 1:
            yield _unchosen(f"`{metric}`", judges)


def _steers(settings: Settings) -> bool:
    loops = settings.control, *(member.control for member in settings.members.values())
    return any(loop and loop.knobs and not loop.shadow for loop in loops)


def _candidates(settings: Settings, judges: list[str]) -> list[str]:
    """Those with an equal claim to steer."""
    steer = {name: judge.steer for name, judge in settings.judges.items()}
    chosen = [name for name in judges if steer.get(name)]
    return chosen or [name for name in judges if steer.get(name) is None]


def _unchosen(metric: str, judges: list[str]) -> str:
    return (
        f"several judges could steer {metric} ({', '.join(judges)}), and control holds while they "
        "share it; give exactly one of them `steer: true`"
    )


def _unseen(name: str, others: set[str]) -> str:
    nearest = difflib.get_close_matches(name, sorted(others), n=1)
    return "no such agent has sent events" + (f"; is it `{nearest[0]}`?" if nearest else "")
