"""Whether a source explains a change in several agents, and whether another explains it as well."""

from collections.abc import Callable, Sequence
from itertools import permutations
from typing import NamedTuple

from trimtab.processors.fleet.notes import Source
from trimtab.processors.fleet.pooling import (
    Cell,
    CellReading,
    Estimate,
    pool,
    pooled_shifts,
    read,
    worst_first,
)
from trimtab.processors.fleet.signals import SCALES, SPANS
from trimtab.wire.reports.sources import Kind, Signal

FEWEST_AGENTS = 3  # two may break by coincidence
# Standard errors. The first is high because every source is looked at all day, over every span.
SURE = 4.5
SURE_WITHOUT_WORST = 3.3
SURE_APART = 2.5  # from a rival that explains less
SURE_ALONE = 4.0  # of one agent, or apart from a rival that explains more
PART = 0.2  # of its users: failures or latency may strike only one region or one account
INSEPARABLE = 0.25  # of the evidence; with less outside their overlap, two sources are named
MANY_CELLS = 16  # from here on, NumPy is quicker
JUST_NOW = 900.0  # seconds within which alerts of several agents count as starting together


class Suspicion(NamedTuple):
    z: float
    span: int
    size: float  # the shift in the agents that it has struck


def suspect(
    cells: Sequence[Cell], signal: Signal, wander: float, span: int, now: float, told: set[str]
) -> Suspicion | None:
    """`cells` are one source's, and `wander` is the variance of its healthy spells.

    The alerts of agents in `told` have another cause already.
    """
    readings, least = read(cells, span, now), SCALES[signal].least
    since = now - max(SPANS[span], JUST_NOW)
    alarmed = {agent for agent, tally in cells if (tally.alarmed or 0.0) > since} - told
    if signal == "failures" and len(alarmed) >= FEWEST_AGENTS:
        least = wander = 0.0  # a busy agent pages for far less, and the only question is why
    whole = pool(readings)
    if whole.shift < PART * least:
        return None
    agents = worst_first(readings)
    if len(agents) < FEWEST_AGENTS:
        return None
    rest = pool(agents[max(FEWEST_AGENTS - 1, len(agents) // 3) :])
    is_wide = rest.z(wander) >= SURE_WITHOUT_WORST and rest.shift >= whole.shift / 3
    if is_wide and whole.shift >= least and whole.z(wander) >= SURE:
        return Suspicion(whole.z(wander), span, whole.shift)
    struck = [each for each in agents if each.z(wander) >= SURE_ALONE and each.shift >= least]
    if signal != "quality" and len(struck) >= max(FEWEST_AGENTS, PART * len(agents)):
        return Suspicion(pool(struck).z(wander), span, pool(struck).shift)
    return None


def calm_spans(cells: Sequence[Cell], signal: Signal, now: float) -> set[int]:
    """Those in which `suspect` would find nothing. In a large fleet, asking it takes too long."""
    if len(cells) < MANY_CELLS or (signal == "failures" and _alarmed(cells) >= FEWEST_AGENTS):
        return set()
    shifts = pooled_shifts(cells, signal, now)
    return {span for span, shift in enumerate(shifts) if shift < PART * SCALES[signal].least}


def _alarmed(cells: Sequence[Cell]) -> int:
    return sum(tally.alarmed is not None for _, tally in cells)


def place(
    source: Source, readings_of: Callable[[Source], list[CellReading]]
) -> dict[Kind, str] | None:
    """What to name: the source, with any that it cannot be told from. None while time will tell."""
    ours, where = readings_of(source), dict([source])
    rivals = dict.fromkeys(each for r in ours for each in r.key.sources() if each != source)
    whole = pool(ours)
    for rival in rivals:
        theirs = readings_of(rival)
        sure = SURE_APART if whole.z() >= pool(theirs).z() else SURE_ALONE
        if not _is_clear_of(source, rival, ours, theirs, sure):
            apart = max(_without(ours, rival).weight, _without(theirs, source).weight)
            if apart >= INSEPARABLE * whole.weight:
                return None
            where[rival[0]] = rival[1]
    return dict(sorted(where.items(), reverse=True))


def told_apart(readings: dict[Source, list[CellReading]]) -> Source | None:
    """Which of two sources that were named together is at fault, once other agents show it."""
    for source, rival in permutations(readings):
        if _is_clear_of(source, rival, readings[source], readings[rival], SURE_ALONE):
            return source
    return None


def _is_clear_of(
    source: Source, rival: Source, ours: list[CellReading], theirs: list[CellReading], sure: float
) -> bool:
    """It is down where the rival has no part, or else the rival is well wherever else it is."""
    whole, only_ours = pool(ours), _without(ours, rival)
    if only_ours.z() >= sure and only_ours.shift >= whole.shift / 2:
        return True
    is_within = only_ours.weight < INSEPARABLE * whole.weight and whole.z() >= sure
    return is_within and _without(theirs, source).is_short_of(whole.shift, SURE_ALONE)


def _without(readings: list[CellReading], source: Source) -> Estimate:
    kind, name = source
    return pool(each for each in readings if getattr(each.key, kind) != name)
