import contextlib
import logging
import math
import sys
import tempfile
from functools import partial
from pathlib import Path

import click

from benchmarks.faults.run import run


@click.command()
@click.option("--faults", default=300, show_default=True)
@click.option("--brokers", default=3, show_default=True)
@click.option("--minutes", default=math.inf, help="Stop striking after this long.")
@click.option("--seed", default=1, show_default=True)
@click.option("--log", type=Path, default="build/faults.log", help="For the workers' output.")
def main(faults: int, brokers: int, minutes: float, seed: int, log: Path) -> None:
    """Disturb workers on a real Kafka and Alertmanager. Exit 1 if anything is lost or doubled."""
    logging.disable(logging.ERROR)  # the traffic's producer would log each retry
    say = partial(print, file=sys.stdout, flush=True)
    log.parent.mkdir(parents=True, exist_ok=True)
    with (
        tempfile.TemporaryDirectory() as folder,
        log.open("w") as output,
        contextlib.redirect_stdout(output),
    ):
        verdict = run(faults, seed, Path(folder), say, brokers, 60 * minutes)
    for name, figure in verdict.figures.items():
        say(f"{figure:>10,} {name}")
    say("\n".join(verdict.problems) or "State, outputs and pages match an undisturbed replay.")
    sys.exit(1 if verdict.problems else 0)


main()
