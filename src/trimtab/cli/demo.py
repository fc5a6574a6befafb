from pathlib import Path

import click


@click.command("demo")
@click.option(
    "--kafka",
    metavar="ADDRESS|local",
    help="Run on this Kafka, or on a local one, and through Alertmanager if it is installed.",
)
@click.option("--stay", is_flag=True, help="Keep the service and the agents running afterwards.")
@click.option(
    "--html",
    type=click.Path(dir_okay=False, writable=True, path_type=Path),
    default="trimtab-demo.html",
    show_default=True,
    help="Where to write the charts.",
)
def command(kafka: str | None, stay: bool, html: Path) -> None:
    """Run simulated agents through the real pipeline, and tell what happens."""
    from trimtab.demo.stage import run_demo
    from trimtab.demo.story import DemoError
    from trimtab.streams.kafka.broker import BrokerError
    from trimtab.streams.service.runtime import Unavailable

    try:
        run_demo(kafka, html, stay)
    except* KeyboardInterrupt:
        pass
    except* (DemoError, BrokerError, Unavailable, ValueError, OSError) as errors:
        raise click.ClickException(str(errors.exceptions[0])) from None
