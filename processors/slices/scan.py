"""Finds a cell that has surely left both its own baseline and the rest of the traffic."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from trimtab.core.units import DAY
from trimtab.processors.monitor.history import Floats, Mask
from trimtab.processors.slices.directory import WHOLE, Directory
from trimtab.processors.slices.signals import VOLUME, Signal, signal_of
from trimtab.processors.slices.table import EPSILON, Table, Usual

STRICTNESS = 10.0  # log-odds demanded, on top of the price of choosing among cells
FEWEST, FEWEST_USUAL = 6.0, 20.0  # weights, of the change and of its baseline
SMALLEST_REST = 0.03  # of the traffic; less is lost in the rounding of the table
EACH_HALF = 1 / 3  # of a shift must show in both its older and its newer half
LEAST_VARIANCE = 0.02  # of a bounded signal, as a share of the most that its mean allows
SURGE_SD, SURGE_DAYS, LEAST_SURGE = 3.5, 0.25, 0.1
SURGE_HISTORY = 7.0  # days, so that a weekend has been seen


class Finding(NamedTuple):
    signal: str
    onset: float
    sign: int
    cell: int = 0
    mix: bool = False


def scan(table: Table, usual: Usual, directory: Directory) -> Iterator[Finding]:
    """For each signal, the cell that is surest to have changed; then any change of mix."""
    stretches, signals = table.state.stretches[::-1], [*map(signal_of, table.state.signals)]
    weights, means = table.recent()
    excess = weights * (means - usual.mean.astype(np.float32))
    n, total = np.cumsum(weights, axis=0), np.cumsum(excess, axis=0)
    least = np.array([[signal.least] for signal in signals], np.float32)
    # Nearly always this rough test rules out everything.
    noise = (STRICTNESS * usual.variance).astype(np.float32)
    possible = (total * total > n * np.maximum(noise, n * least**2)) & (n >= FEWEST)
    possible &= (usual.weight >= FEWEST_USUAL) & (weights[0] > 0)
    possible[:, :, WHOLE] = False  # the whole has a monitor of its own
    spans = np.array([stretches[0].end - each.start for each in stretches])
    possible[spans[:, None] < [signal.lasting for signal in signals]] = False
    for row in np.flatnonzero(possible.any(axis=(0, 2))).tolist():
        own = Usual(*(each[row] for each in usual))
        shifts = total[:, row] / np.maximum(n[:, row], EPSILON)
        sure = sureness(signals[row], own, n[:, row].astype(float), shifts, spans[:, None] / DAY)
        margin = np.where(possible[:, row], sure - STRICTNESS - directory.choices(), 0.0)
        for place in np.argsort(-margin, axis=None)[: np.count_nonzero(margin > 0)].tolist():
            reach, cell = divmod(place, table.cells)
            if _persists(weights[: reach + 1, row, cell], excess[: reach + 1, row, cell]):
                sign = 1 if shifts[reach, cell] > 0 else -1
                yield Finding(table.state.signals[row], stretches[reach].start, sign, cell)
                break
    if table.state.days >= SURGE_HISTORY:
        yield from _surges(table, usual, directory, n, total)


def _surges(
    table: Table, usual: Usual, directory: Directory, n: Floats, total: Floats
) -> Iterator[Finding]:
    """Harder traffic shows in its share long before the whole's mean can prove it.

    A share is held to its spread between batches, over a good part of a day's volume. No daily
    cycle can put so much traffic so far out.
    """
    state, volume = table.state, table.row(VOLUME)
    grown = total[:, volume] / np.maximum(n[:, volume], EPSILON)
    day = usual.weight[volume, WHOLE] / max(state.remembered, EPSILON)
    surging = grown > np.maximum(SURGE_SD * np.sqrt(usual.variance[volume]), LEAST_SURGE)
    surging &= n[:, volume] > max(SURGE_DAYS * day, FEWEST_USUAL)
    for reach, cell in np.argwhere(surging).tolist():
        if len(where := directory.where(cell)) > 1 or "tool" in where:
            continue
        gap = (usual.mean[:, cell] - usual.mean[:, WHOLE]) / max(1 - usual.mean[volume, cell], 0.1)
        for row, key in enumerate(state.signals):
            signal, effect = signal_of(key), grown[reach, cell] * gap[row]
            sign = signal.sign or (1 if effect > 0 else -1)
            seen = total[reach, row, WHOLE] / max(n[reach, row, WHOLE], FEWEST_USUAL)
            if (
                min(sign * effect, sign * seen) > signal.least
                and usual.weight[row, cell] >= FEWEST_USUAL
            ):
                yield Finding(key, state.stretches[-1 - reach].start, sign, cell, mix=True)


def sureness(signal: Signal, usual: Usual, n: Floats, shift: Floats, days: Floats) -> Floats:
    """The log-odds that each cell has moved by more than the rest has. The last axis is cells."""
    sign = signal.sign or np.sign(shift)
    rest = np.maximum(n[..., :1] - n, EPSILON)
    along = sign * np.maximum(sign * rest_shift(n, shift), 0.0)
    expected, now = usual.mean + along, usual.mean + shift
    odds, variance = log_odds(signal, usual, n, now, expected)
    noise = variance / np.maximum(n, EPSILON)
    doubt = variance * (1 / (usual.weight + EPSILON) + (along != 0) / rest)
    doubt += usual.wander / np.maximum(days, 1.0)
    matters = (sign * (now - expected) > signal.least) & _has_rest(n)
    return np.where(matters, odds * noise / (noise + doubt), 0.0)


def _has_rest(n: Floats) -> Mask:
    return np.asarray(n[..., :1] - n >= np.maximum(SMALLEST_REST * n[..., :1], 1))


def rest_shift(n: Floats, shift: Floats) -> Floats:
    """For each cell, how far everything outside it has moved."""
    rest = n[..., :1] - n
    return np.where(
        _has_rest(n), (n[..., :1] * shift[..., :1] - n * shift) / np.maximum(rest, 1), 0.0
    )


def log_odds(
    signal: Signal, usual: Usual, n: Floats, now: Floats, expected: Floats
) -> tuple[Floats, Floats]:
    """For a mean of `now` against `expected`; and the variance of one value at the latter.

    A bounded signal is skewed, so it is weighed like a share, scaled to its own variance.
    """
    if not signal.is_bounded:
        variance = np.maximum(usual.variance, (signal.least / 4) ** 2)
        return n * (now - expected) ** 2 / (2 * variance), variance
    unseen = 0.5 / (usual.weight + 2)  # a clean baseline does not make a failure impossible
    p, q = np.clip(now, EPSILON, 1 - EPSILON), np.clip(expected, unseen, 1 - unseen)
    base = np.clip(usual.mean, unseen, 1 - unseen)
    spread = np.clip(usual.variance / (base * (1 - base)), LEAST_VARIANCE, 1.0)
    if signal.scale == "share":
        spread[:] = 1.0
    divergence = p * np.log(p / q) + (1 - p) * np.log((1 - p) / (1 - q))
    return n * divergence / spread, spread * q * (1 - q)


def _persists(weights: Floats, excess: Floats) -> bool:
    """Whether both halves of a run of stretches, newest first, show its shift."""
    n, total = np.cumsum(weights), np.cumsum(excess)
    cut = int(np.argmin(np.abs(n - n[-1] / 2)))
    halves = (n[cut], total[cut]), (n[-1] - n[cut], total[-1] - total[cut])
    shift = total[-1] / n[-1]
    return all(weight > 0.5 and part / weight / shift > EACH_HALF for weight, part in halves)
