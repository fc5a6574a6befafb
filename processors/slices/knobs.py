"""Takes out of latency, cost and behaviour what Trimtab's own knobs have done to them.

Each setting of the knobs has an offset, which is how far its first values lay from the level just
before. A change that begins at the very moment of a move is therefore taken for the move's.
"""

import numpy as np
from msgspec import Struct, field

from trimtab.processors.monitor.history import Floats, Ints

EFFORT_LEVELS = 20  # finer steps than these share an offset
MOST_SETTINGS = 48
LEARNING = 40  # values that an offset rests on; until then, the setting's are withheld
LEVEL_MEMORY = 200  # values


class Offset(Struct, array_like=True, gc=False):
    n: int = 0
    size: float = 0.0


class KnobEffects(Struct, array_like=True):
    """On one signal."""

    offsets: dict[str, Offset] = {}  # by setting, oldest first
    level: Offset = field(default_factory=Offset)  # the mean of recent corrected values

    def corrections(self, values: Floats, places: Ints, settings: list[str]) -> Floats:
        """What to take from each value, whose setting is at its place; NaN if not yet known."""
        counts, totals = np.bincount(places).tolist(), np.bincount(places, values).tolist()
        sizes = [
            self._learn(setting, n, total / n) if n else 0.0
            for setting, n, total in zip(settings, counts, totals, strict=False)
        ]
        return np.take(sizes, places)

    def _learn(self, setting: str, n: int, mean: float) -> float:
        level, offset = self.level, self.offsets.get(setting)
        if offset is None:
            if len(self.offsets) >= MOST_SETTINGS:
                del self.offsets[next(iter(self.offsets))]
            # The first setting to be seen is the one that the others are measured against.
            offset = self.offsets[setting] = Offset(0 if level.n else LEARNING)
        if offset.n < LEARNING:
            offset.n += n
            offset.size += (mean - level.size - offset.size) * n / offset.n
            return np.nan
        level.n = min(level.n + n, max(LEVEL_MEMORY, n))
        level.size += (mean - offset.size - level.size) * n / level.n
        return offset.size
