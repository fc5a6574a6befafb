"""Who worked on each recent trace, so that its outcome can be credited to them."""

from msgspec import Struct, field, msgpack

from trimtab.processors.shelf import Shelf, ShelfState, hash_of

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
                oldest = next(iter(self._latest))
                self._older.put([oldest], msgpack.encode(self._latest.pop(oldest)), now=0.0)
            self._latest[trace] = [member]
        elif member not in team:
            team.append(member)

    def of(self, trace: str) -> list[str]:
        older = [name for team in self._older.find(hash_of(trace)) for name in msgpack.decode(team)]
        return older + self._latest.get(trace, [])
