from dataclasses import replace

import click

from trimtab.cli._files import CannotRun, file_options, load, show_rejects
from trimtab.cli._terminal import printable
from trimtab.cli._types import FRACTION
from trimtab.offline.files import Layout
from trimtab.wire.config.loader import Config


@click.command()
@click.argument("files", nargs=-1, required=True, metavar="FILE...")
@click.option(
    "--setpoint",
    type=FRACTION,
    help="The quality to hold.  [default: the config's, or the log's mean]",
)
@file_options
def command(
    files: tuple[str, ...], config: Config | None, setpoint: float | None, layout: Layout
) -> None:
    """Fit gain, noise and delay from a log, and print a config with its predicted result.

    Exits with 1 if no loop could be tuned, or if any input was rejected.
    """
    import yaml

    from trimtab.offline.tune.advice import advise, as_config
    from trimtab.offline.tune.log import gather

    config = config or Config()
    history = load(files, replace(layout, default_agent="agent"))
    log = gather(history.rows, config)
    show_rejects(rejects := [*history.rejects, *log.rejects])
    if not (advice := advise(log, config, setpoint)):
        raise CannotRun("the log cannot tell: it holds no scores from a judge that may steer")
    for each in advice:
        agent, member, metric, judge = each.stream
        title = f"{agent}{f', member {member}' if member else ''}: {metric}, judged by {judge}"
        for line in (title, *(f"  {note}" for note in each.notes)):
            click.echo(f"# {printable(line)}")
    tuned = as_config(advice)
    if tuned["agents"]:
        click.echo("# Keep the `knobs` that the log ran under: the gain is theirs.")
        click.echo(yaml.safe_dump(tuned, sort_keys=False), nl=False)
    if rejects or not tuned["agents"]:
        raise SystemExit(1)
