"""Who gives way when a table of names is full, and `LimitReached` when anything is turned away.

A name that comes once displaces nothing, so a flood of them is cheap and harmless. One that keeps
coming takes the place of a name that has come less often, or has long been idle.
"""

from collections.abc import Callable, Hashable, Mapping
from typing import TypeVar

from msgspec import Struct
from xxhash import xxh3_64_intdigest

from trimtab.alerts.lifecycle import Lifecycle
from trimtab.core.units import DAY, HOUR

K = TypeVar("K", bound=Hashable)
V = TypeVar("V")
Use = tuple[float, float]  # how often a name has come, and the seconds since it last did

ESTABLISHED = 100  # events; enough for a baseline, which only a long silence may cost
IDLE, IDLE_ESTABLISHED = HOUR, DAY
WAITING = 512  # names that were turned away, and whose visits are counted
LOOK_EVERY = 16  # visits, after the first few; a look reads the whole table
QUIET = 900.0  # seconds with nothing turned away that end the ticket
KEPT_CAUSES = 4


class RoomState(Struct):
    visits: dict[int, int] = {}  # by the hash of a table and a name; the latest last
    causes: list[str] = []
    overflow: int | None = None  # the agent's count, when it was last looked at
    count: int = 0  # turned away in this spell
    last: float = 0.0  # watched time


class Room:
    def __init__(self, state: RoomState, overflow: int) -> None:
        self._state = state
        if state.overflow is None:  # what an earlier release turned away is no news
            state.overflow = overflow

    def displaced(
        self, what: str, name: Hashable, table: Mapping[K, V], use: Callable[[K, V], Use | None]
    ) -> K | None:
        """The name that the caller must forget to let `name` in, or None if it is turned away.

        `what` names the table and its limit for a person. `use` gives None for one that must stay.
        Where several tables share a `what`, `name` must say which this is.
        """
        waiting, key = self._state.visits, xxh3_64_intdigest(repr((what, name)).encode())
        visits = waiting.pop(key, 0) + 1
        if visits in (2, 4, 8) or not visits % LOOK_EVERY:
            uses = ((known, use(known, each)) for known, each in table.items())
            weak = [(u[0], -u[1], repr(k), k) for k, u in uses if u and _gives_way(*u, visits)]
            if weak:
                return min(weak)[-1]
        waiting[key] = visits
        if len(waiting) > WAITING:
            del waiting[next(iter(waiting))]
        self.blame(what)
        return None

    def blame(self, what: str) -> None:
        """Name the limit behind something that is being added to `counts.overflow`."""
        if what not in (causes := self._state.causes):
            self._state.causes = [*causes, what][-KEPT_CAUSES:]

    def review(self, agent: str, overflow: int, watched: float, alerts: Lifecycle) -> None:
        state = self._state
        if new := overflow - (state.overflow or 0):
            state.overflow, state.count, state.last = overflow, state.count + new, watched
            causes = " and ".join(state.causes) or "more than its `limits` allow"
            summary = (
                f"Trimtab has not followed {state.count} events of {agent}, which has {causes}."
            )
            alerts.fire("LimitReached", summary, {"count": state.count, "limits": state.causes})
        elif state.count and watched - state.last >= QUIET:
            state.count, state.causes = 0, []
            alerts.resolve("LimitReached")


def _gives_way(count: float, idle: float, visits: int) -> bool:
    return idle > IDLE_ESTABLISHED if count >= ESTABLISHED else count < visits or idle > IDLE


def too_many(things: str, limit: str) -> str:
    return f"more {things} than `limits.{limit}`"


JUDGES = too_many("metrics and judges", "streams")
MEMBERS = too_many("members", "names")
