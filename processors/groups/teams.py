"""Who worked on each recent trace, so that its outcome can be credited to them."""

from msgspec import Struct, field, msgpack

from trimtab.processors.store.shelf import Shelf, ShelfState

LATEST_TRACES = 8  # that are kept unpacked


class TeamsState(Struct):
    latest: dict[str, list[str]] = {}
    older: ShelfState = field(default_factory=ShelfState)


class Teams:
    def __init__(self, state: TeamsState, horizon: int) -> None:
        self._latest, self._older = state.latest, Shelf(state.older, horizon)

    def add(self, trace: str, member: str) -> None:
        team = self._latest.get(trace)
        if team is None:
            if len(self._latest) >= LATEST_TRACES:
                self._shelve(next(iter(self._latest)))
            self._latest[trace] = [member]
        elif member not in team:
            team.append(member)

    def of(self, trace: str) -> list[str]:
        return self._shelved(trace) + self._latest.get(trace, [])

    def _shelve(self, trace: str) -> None:
        """Traces that overlap come and go many times, and each must take one place."""
        team, known = self._latest.pop(trace), self._shelved(trace)
        if new := [member for member in team if member not in known]:
            self._older.put([trace], msgpack.encode(known + new), now=0.0, counts=not known)

    def _shelved(self, trace: str) -> list[str]:
        team = self._older.get(trace)
        return [] if team is None else msgpack.decode(team, type=list[str])
