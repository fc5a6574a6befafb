"""The newest entries of a log, in a bounded number of bytes."""

from collections.abc import Hashable

import msgspec
from msgspec import Raw


class Journal:
    """Entries are kept as JSON, a fraction of the size of the objects that they came from."""

    def __init__(self, budget: int) -> None:
        self._budget = budget
        self._size = 0
        self._entries: dict[Hashable, tuple[float, bytes]] = {}

    def put(self, key: Hashable, ts: float, entry: object) -> None:
        """Replaces the entry under `key`, unless that one is newer."""
        entries = self._entries
        was, old = entries.get(key, (ts, b""))
        if ts < was:
            return
        new = msgspec.json.encode(entry)
        entries[key] = ts, new
        self._size += len(new) - len(old)
        while self._size > self._budget and len(entries) > 1:
            self._size -= len(entries.pop(min(entries, key=lambda each: entries[each][0]))[1])

    def times(self) -> list[float]:
        return [ts for ts, _ in self._entries.values()]

    def newest_first(self) -> list[Raw]:
        in_order = sorted(self._entries.values(), key=lambda entry: entry[0])
        return [Raw(entry) for _, entry in reversed(in_order)]
