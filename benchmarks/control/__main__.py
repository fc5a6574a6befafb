"""python -m benchmarks.control: each controller as a ratio to simple-pid's best tuning."""

from functools import partial
from statistics import geometric_mean

import click

from benchmarks.control import peers
from benchmarks.control.plant import SCENARIOS, Scenario, random_scenario, simulate

CONTROLLERS = {
    "simple-pid": peers.SimplePid,
    "pyadrc": peers.PyAdrc,
    "`pid`": partial(peers.Trimtab, law="pid"),
    "`adrc`": partial(peers.Trimtab, law="adrc"),
    "`adaptive`": peers.Trimtab,
    "Limit": peers.Limit,
}
RANDOM_PLANTS = 20

Results = dict[str, dict[str, float]]  # by controller, then metric


def measure(scenario: Scenario, runs: int, seed: int) -> Results:
    results = {}
    for name, make in CONTROLLERS.items():
        if make is not peers.Limit or scenario.name in peers.BEST_WANDER:
            metrics = simulate(scenario, make, runs, seed).metrics()
            results[name] = {metric: values.mean() for metric, values in metrics.items()}
    return results


def row(label: str, metric: str, *plants: Results) -> None:
    cells = [
        f"{geometric_mean(p[name][metric] / p['simple-pid'][metric] for p in plants):.2f}"
        if name in plants[0]
        else ""
        for name in CONTROLLERS
    ]
    click.echo(f"| {label} | {' | '.join(cells)} |")


@click.command(help=__doc__)
@click.option("--runs", default=30, type=click.IntRange(1), help="Of each named plant.")
@click.option("--seed", default=1, type=click.IntRange(0))
def main(runs: int, seed: int) -> None:
    named = {name: measure(scenario, runs, seed) for name, scenario in SCENARIOS.items()}
    useless, harmful = named.pop("no_authority"), named.pop("reversed")
    drawn = [
        measure(random_scenario(seed + key), max(1, runs // 10), seed)
        for key in range(RANDOM_PLANTS)
    ]
    click.echo(f"| | {' | '.join(CONTROLLERS)} |\n|{'---|' * (len(CONTROLLERS) + 1)}")
    row(f"Error, {len(named)} named plants", "iae", *named.values())
    row(f"Error, {RANDOM_PLANTS} random plants", "iae", *drawn)
    row("Error, pass/fail scores", "iae", named["pass_fail"])
    row("Turns to recover from a step", "recovery", named["step"])
    row("Turns to recover from saturation", "recovery", named["windup"])
    row("Turns to recover, pass/fail scores", "recovery", named["pass_fail"])
    row("Knob travel", "travel", *named.values())
    row("Effort spent", "effort", *named.values())
    row("Effort spent where it buys nothing", "effort", useless)
    row("Error where effort does harm", "iae", harmful)


if __name__ == "__main__":
    main()
