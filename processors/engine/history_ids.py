"""The ids of backfilled events. An export reaches far further back than the recent ids do."""

import numpy as np
from msgspec import Struct
from xxhash import xxh3_64_intdigest

from trimtab.core.units import DAY
from trimtab.processors.store.blob import Blob
from trimtab.processors.store.recent import among_sorted

MAX_DAYS = 800
UNSORTED = 4096  # ids in one day, at most
SETTLED = 10.0  # seconds without a new id, after which a day's are sorted for storage


class DayOfIds(Struct):
    """Their 64-bit hashes."""

    touched: float = 0.0
    fresh: dict[int, None] = {}
    ordered: Blob | None = None  # little-endian

    def __contains__(self, hashed: int) -> bool:
        if self.ordered is None or hashed in self.fresh:
            return hashed in self.fresh
        return among_sorted(self.ordered, hashed)

    def count(self) -> int:
        return len(self.fresh) + (len(self.ordered.data) // 8 if self.ordered else 0)

    def settle(self) -> None:
        old = np.frombuffer(self.ordered.data if self.ordered else b"", "<u8")
        hashes = np.concatenate([old, np.fromiter(self.fresh, "<u8")])
        self.ordered, self.fresh = Blob(np.sort(hashes).tobytes()), {}


class HistoryIds(Struct):
    days: dict[int, DayOfIds] = {}

    def seen(self, name: str, ts: float, cap: int, now: float) -> bool:
        """Whether `name` is a repeat; if not, it is from now on."""
        hashed, number = xxh3_64_intdigest(name.encode()), int(ts // DAY)
        day = self.days.get(number)
        if day and hashed in day:
            return True
        if day is None or len(day.fresh) >= UNSORTED:
            self._make_room(cap)
            day = self.days.setdefault(number, DayOfIds())
        day.fresh[hashed], day.touched = None, now
        return False

    def tidy(self, now: float, keep: float) -> None:
        """Forget the days that were last added to over `keep` ago."""
        for number, day in list(self.days.items()):
            if now - day.touched > keep:
                del self.days[number]
            elif day.fresh and now - day.touched > SETTLED:
                day.settle()

    def _make_room(self, cap: int) -> None:
        days = self.days
        for day in days.values():
            if day.fresh:
                day.settle()
        while len(days) >= MAX_DAYS or sum(day.count() for day in days.values()) > cap:
            del days[min(days)]
