"""Evidence from many agents as one estimate, each agent against its own baseline."""

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from trimtab.processors.fleet.notes import Key, Tally
from trimtab.processors.fleet.signals import SCALES, SPANS
from trimtab.wire.reports.sources import Signal

COIN = 0.25  # the most variance that one failure or success can have

Cell = tuple[str, Tally]  # an agent, and one of its tallies


class CellReading(NamedTuple):
    """One cell over one span."""

    agent: str
    key: Key
    n: float
    usual: float
    shift: float
    weight: float  # 1 over the variance of the shift


class Estimate(NamedTuple):
    shift: float = 0.0
    weight: float = 0.0

    def z(self, wander: float = 0.0) -> float:
        """`wander` is the variance of what moves every reading together."""
        return self.shift / math.sqrt(1 / self.weight + wander) if self.weight else 0.0

    def is_short_of(self, size: float, sure: float) -> bool:
        """Under a third of `size`, and `sure` standard errors below it."""
        return self.shift < size / 3 and (size - self.shift) * math.sqrt(self.weight) >= sure


def read(
    cells: Iterable[Cell], span: int, now: float, fresh_only: bool = False
) -> list[CellReading]:
    """An agent speaks up when it is doing badly, so a stale window counts as a usual one.

    Leaving it out would pool only the unlucky. Silence proves no recovery, hence `fresh_only`.
    """
    rows, seconds, n, total = [], SPANS[span], 0.0, 0.0
    for agent, tally in cells:
        window, freshness = tally.window(span), 2 - 2 * (now - tally.ts) / seconds
        if window.n and window.usual_n and (freshness >= 1 or not fresh_only):
            shift = (window.mean - window.usual) * min(max(freshness, 0.0), 1.0)
            rows.append((agent, tally, window, shift))
            n, total = n + window.n, total + window.n * (window.usual + shift)
    if not rows:
        return []
    signal = rows[0][1].key.signal
    # Failures are too rare for their usual variance to say how odd a few of them are.
    least = min(total / n, COIN) if signal == "failures" else 0.0
    own = SCALES[signal].own_wander ** 2
    return [
        CellReading(
            agent,
            tally.key,
            window.n,
            window.usual,
            shift,
            1 / (max(tally.dispersion, least) * (1 / window.n + 1 / window.usual_n) + own),
        )
        for agent, tally, window, shift in rows
    ]


def pooled_shifts(cells: Sequence[Cell], signal: Signal, now: float) -> list[float]:
    """The shift of `pool(read(...))` for every span, in a small part of the time."""
    figures = np.frombuffer(b"".join([tally.windows for _, tally in cells]), "<f8")
    n, mean, usual_n, usual = figures.reshape(len(cells), len(SPANS), 4).T
    ages = np.array([now - tally.ts for _, tally in cells])
    dispersion = np.array([tally.dispersion for _, tally in cells])
    n = n * (usual_n != 0)
    shift = (mean - usual) * np.clip(2 - 2 * ages / np.array(SPANS)[:, None], 0, 1)
    with np.errstate(all="ignore"):  # an empty window gets no weight
        if signal == "failures":
            share = (n * (usual + shift)).sum(axis=1) / n.sum(axis=1)
            dispersion = np.maximum(dispersion, np.minimum(share, COIN)[:, None])
        variance = dispersion * (1 / n + 1 / usual_n) + SCALES[signal].own_wander ** 2
        weight = np.nan_to_num(1 / variance)
        return list(np.nan_to_num((weight * shift).sum(axis=1) / weight.sum(axis=1)))


def pool(readings: Iterable[CellReading | Estimate]) -> Estimate:
    weight = total = 0.0
    for each in readings:
        weight += each.weight
        total += each.weight * each.shift
    return Estimate(total / weight, weight) if weight else Estimate()


def by_agent(readings: Iterable[CellReading]) -> dict[str, list[CellReading]]:
    grouped: dict[str, list[CellReading]] = defaultdict(list)
    for each in readings:
        grouped[each.agent].append(each)
    return grouped


def worst_first(readings: Sequence[CellReading]) -> list[Estimate]:
    """One estimate for each agent."""
    return sorted(map(pool, by_agent(readings).values()), key=Estimate.z, reverse=True)
