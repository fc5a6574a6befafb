"""Alpha: how far real outcomes bear out the work that a member took part in."""

from collections.abc import Iterable

from msgspec import Struct

from trimtab.core.units import DAY
from trimtab.processors.seams.context import Context
from trimtab.processors.seams.room import MEMBERS, Use
from trimtab.wire.config.feedback import Feedback
from trimtab.wire.config.groups import Group
from trimtab.wire.events import Outcome

RATES = {"decisive": 0.08, "weak": 0.02}  # of the way to its target, for a cycle of one day
LEAST_START = 0.9  # the starting alpha of a member whose first calls all failed
LEAST_ALPHA = 0.001  # keeps the sum of a group's weights above zero


def next_alpha(alpha: float, start: float, rate: float, strayed: float) -> float:
    """Moves towards a target, so unlike a product of penalties it can rise again."""
    return alpha + rate * (start * (1 - strayed) - alpha)


class Standing(Struct, gc=False, array_like=True):
    trials: int = 0  # during the freeze
    successes: float = 0.0
    makes_calls: bool = False  # if not, its outcomes stand in for them
    alpha: float | None = None
    seen: int = 0  # events
    last: float = 0.0  # watched time

    @property
    def start(self) -> float:
        rate = self.successes / self.trials if self.trials else 1.0
        return LEAST_START + (1 - LEAST_START) * rate

    def note_trial(self, success: float, freeze: int) -> None:
        self.trials += 1
        self.successes += success
        if self.trials >= freeze:
            self.alpha = self.start


class Alphas(Struct):
    members: dict[str, Standing] = {}

    def values(self) -> dict[str, float]:
        return {name: s.alpha for name, s in self.members.items() if s.alpha is not None}

    def standing(self, member: str, context: Context) -> Standing | None:
        """None if there is no room for another member. There always is for one in the config."""
        standing, settings, watched = (
            self.members.get(member),
            context.settings,
            context.clock.watched,
        )
        if standing is None:
            listed = (*settings.members, *settings.pipeline, *(settings.group or Group()).members)

            def use(name: str, known: Standing) -> Use | None:
                return (
                    None
                    if name in listed
                    else (max(known.seen, known.trials), watched - known.last)
                )

            if len(self.members) >= settings.limits.names and member not in listed:
                idle = context.room.displaced(MEMBERS, ("alpha", member), self.members, use)
                if idle is None:
                    return None
                del self.members[idle]
            standing = self.members[member] = Standing()
        standing.seen, standing.last = standing.seen + 1, watched
        return standing

    def learn(self, outcome: Outcome, team: Iterable[str], config: Feedback) -> None:
        if reaction := config.actions.get(outcome.action or ""):
            strayed, rate = reaction.strayed, RATES[reaction.strength]
        elif outcome.success is not None:
            strayed, rate = float(not outcome.success), RATES["decisive"]
        else:
            return
        for standing in filter(None, map(self.members.get, team)):
            if standing.alpha is None and standing.trials >= config.freeze:
                standing.alpha = standing.start
            if standing.alpha is not None:
                moved = next_alpha(
                    standing.alpha, standing.start, rate * DAY / config.cycle, strayed
                )
                standing.alpha = max(moved, LEAST_ALPHA)
            elif not standing.makes_calls:
                standing.note_trial(1 - strayed, config.freeze)
