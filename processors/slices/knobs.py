"""Takes out of latency, cost and behaviour what Trimtab's own knobs have done to them.

Each setting of the knobs has an offset, which is how far its first values lay from the level just
before. A change that begins at the very moment of a move is therefore taken for the move's.
"""

import numpy as np
from msgspec import Struct

from trimtab.processors.monitor.history import Floats, Ints

EFFORT_LEVELS = 20  # finer steps than these share an offset
MOST_SETTINGS = 48
LEARNING = 40  # values that an offset rests on; until then, the setting's are withheld
LEVEL_MEMORY = 200  # values


class Offset(Struct, array_like=True, gc=False):
    n: int = 0
    size: float = 0.0


class KnobEffects(Struct):
    settings: list[str] = []  # a row names one by its place
    offsets: dict[str, dict[int, Offset]] = {}  # by signal, then setting
    levels: dict[str, Offset] = {}  # by signal: the mean of recent corrected values

    def place_of(self, setting: str) -> int:
        if setting not in self.settings:
            if len(self.settings) == 255:  # a batch's worth beyond the cap; `tidy` makes room
                return 254
            self.settings.append(setting)
        return self.settings.index(setting)

    def correct(self, signal: str, values: Floats, settings: Ints) -> None:
        """In place. A value that cannot be corrected yet becomes unknown."""
        known = ~np.isnan(values)
        level, offsets = (
            self.levels.setdefault(signal, Offset()),
            self.offsets.setdefault(signal, {}),
        )
        for setting in dict.fromkeys(settings[known].tolist()):
            rows = known & (settings == setting)
            n, mean = int(rows.sum()), float(values[rows].mean())
            # The first setting to be seen is the one that the others are measured against.
            offset = offsets.setdefault(setting, Offset(0 if level.n else LEARNING))
            if offset.n < LEARNING:
                offset.n += n
                offset.size += (mean - level.size - offset.size) * n / offset.n
                values[rows] = np.nan
            else:
                values[rows] -= offset.size
                level.n = min(level.n + n, max(LEVEL_MEMORY, n))
                level.size += (mean - offset.size - level.size) * n / level.n

    def tidy(self) -> None:
        """Forget the oldest settings. Only between batches, as it moves the others' places."""
        if (gone := len(self.settings) - MOST_SETTINGS) > 0:
            del self.settings[:gone]
            self.offsets = {
                signal: {at - gone: each for at, each in offsets.items() if at >= gone}
                for signal, offsets in self.offsets.items()
            }
