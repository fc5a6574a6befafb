"""Recognises an event that has been counted already."""

from msgspec import Struct, field

from trimtab.processors.recent import Recent, Table, digest

DAY = 86_400
MAX_HISTORY_DAYS = 800


class Repeats(Struct):
    recent: Recent = field(default_factory=Recent)
    # An export is far longer than the recent ids reach, so backfilled ids are kept apart, by day.
    history: dict[int, Table] = {}

    def seen(self, name: str, horizon: int, now: float) -> bool:
        """Whether `name` is a repeat; if not, it is from now on."""
        key, recent = digest(name), self.recent
        if recent.get(key) is not None:
            return True
        recent.next_entry(horizon, now).put(key)
        return False

    def seen_in_history(self, name: str, ts: float, cap: int, now: float) -> bool:
        key, day = digest(name), int(ts // DAY)
        table = self.history.get(day)
        if self.recent.get(key) is not None or (table and table.get(key) is not None):
            return True
        if table is None or table.count % 1024 == 0:
            self._make_room(cap)
            table = self.history.setdefault(day, Table())
        table.put(key)
        table.count += 1
        table.since = now
        return False

    def tidy(self, now: float, keep: float) -> None:
        """Seal the days that have stopped growing, and forget those sent over `keep` ago."""
        for day, table in list(self.history.items()):
            if now - table.since > keep:
                del self.history[day]
            elif table.open and now - table.since > 10:
                table.seal()

    def _make_room(self, cap: int) -> None:
        days = self.history
        while len(days) >= MAX_HISTORY_DAYS or sum(table.count for table in days.values()) > cap:
            del days[min(days)]
