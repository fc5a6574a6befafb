"""A report's rollout, fallback and arms, for the terminal."""

from collections.abc import Iterator, Mapping

import click

from trimtab.cli._terminal import printable
from trimtab.core.wording import duration
from trimtab.wire.reports import Report
from trimtab.wire.reports.control import ArmReport
from trimtab.wire.reports.rollouts import Measure, RolloutReport, Standing


def show_candidates(report: Report) -> bool:
    """False if there was nothing to show."""
    lines = list(_lines(report))
    for line in lines:
        click.echo(printable(line))
    return bool(lines)


def _lines(report: Report) -> Iterator[str]:
    if spare := report.fallback:
        yield f"Fallback {spare.name} ({_knobs(spare.knobs)}): {spare.state}; {spare.reason}"
        yield from _measures(spare.measures, "  ")
    if report.rollout:
        yield from _rollout(report.rollout)
    for name, knobs in report.promoted.items():
        yield f"Promoted earlier, and still in force: {name} ({_knobs(knobs)})"
    for name, arm in report.control.arms.items() if report.control else ():
        yield from _arm(name, arm)


def _rollout(rollout: RolloutReport) -> Iterator[str]:
    title = f"Rollout {rollout.name} ({_knobs(rollout.knobs)})"
    if rollout.by is None and rollout.overall:
        yield from _standing(title, rollout.overall, "")
    else:
        yield f"{title}, by {rollout.by}: {rollout.state.replace('_', ' ')}"
        for value, standing in rollout.values.items():
            yield from _standing(value, standing, "  ")
        if rollout.overall:
            yield from _standing("other values", rollout.overall, "  ")
        elif not rollout.values:
            yield f"  waiting for a turn that has the attribute {rollout.by}"
    if rollout.saved:
        verb = "saved" if rollout.saved > 0 else "cost an extra"
        yield f"  It has {verb} {abs(rollout.saved):,.2f} so far, in the unit of `cost`."


def _standing(title: str, standing: Standing, indent: str) -> Iterator[str]:
    state = f"on {standing.share:.0%}," if standing.state == "ramping" else standing.state
    eta = f" (about {duration(standing.eta)})" if standing.eta else ""
    yield f"{indent}{title}: {state.replace('_', ' ')} {standing.reason}{eta}"
    yield from _measures(standing.measures, indent + "  ")


def _measures(measures: dict[str, Measure], indent: str) -> Iterator[str]:
    for name, each in measures.items():
        limit = "" if each.limit is None else f"; the limit is {each.limit:+.3g}"
        yield (
            f"{indent}{name.replace('_', ' ')} {each.candidate:.3g} against {each.usual:.3g}: "
            f"{_interval(each.low, each.high)}{limit}"
        )


def _arm(name: str, arm: ArmReport) -> Iterator[str]:
    warning = f"; {arm.warning}" if arm.warning else ""
    yield f"Arm {name}: on {arm.share:.0%} for {arm.days:.1f} days{warning}"
    for measure, effect in arm.effects.items():
        # An effect is the steered arm's less this one's, and the line speaks of this one.
        ends = (None if end is None else -end for end in (effect.high, effect.low))
        yield f"  {measure} {effect.other:.3g} against {effect.steered:.3g}: {_interval(*ends)}"


def _interval(low: float | None, high: float | None) -> str:
    if low is None or high is None:
        return "too few conversations to say"
    return f"a difference of {low:+.2g} to {high:+.2g}"


def _knobs(knobs: Mapping[str, object]) -> str:
    return ", ".join(f"{name}={value}" for name, value in knobs.items())
