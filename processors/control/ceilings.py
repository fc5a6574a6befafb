"""Caps effort so that the mean cost and latency of a turn stay under their ceilings.

They limit effort and stay out of the controlled score, where they could flip the sign of the gain.
"""

import math

from msgspec import Struct, field

from trimtab.wire.config.control import Ceilings, Control

REVIEW_TURNS = 20  # fewest turns behind a verdict
REVIEW_SECONDS = 5.0  # and the shortest time, for a busy agent
LONGEST_WAIT = 64  # reviews between tries of a level that keeps proving too dear
ROOMY = 0.5  # load under which the cap is lifted a notch at every review


class Spending(Struct, array_like=True):
    turns: int = 0
    cost: float = 0.0
    latency: float = 0.0
    timed: int = 0
    effort: float = 0.0

    def add(self, cost: float | None, latency: float | None, effort: float) -> None:
        self.turns += 1
        self.cost += cost or 0.0
        self.effort += effort
        if latency is not None:
            self.latency += latency
            self.timed += 1

    def loads(self, ceilings: Ceilings) -> dict[str, float]:
        """Each mean as a share of its ceiling."""
        loads = {}
        if ceilings.cost:
            loads["cost"] = self.cost / self.turns / ceilings.cost
        if ceilings.latency and self.timed:
            loads["latency"] = self.latency / self.timed / ceilings.latency
        return loads


class Governor(Struct):
    cap: float = 1.0
    cause: str = ""
    tally: Spending = field(default_factory=Spending)
    reviewed_at: float = 0.0
    loads: dict[str, float] = {}
    patience: int = 1  # reviews to wait before trying one notch more; breaches lengthen it
    waited: int = 0

    def is_due(self, now: float) -> bool:
        return self.tally.turns >= REVIEW_TURNS and now - self.reviewed_at >= REVIEW_SECONDS

    def review(self, control: Control, now: float) -> None:
        ran = self.tally.effort / self.tally.turns
        self.loads = self.tally.loads(control.ceilings)
        self.tally, self.reviewed_at = Spending(), now
        notches = control.steps - 1
        load = max(self.loads.values(), default=0.0)
        if load > 1:
            # As if spending were in proportion to effort. It has a fixed part too, so this errs
            # towards cutting too little, and the next review cuts again.
            affordable = math.floor(ran / load * notches) / notches
            self.cap, self.cause = (
                min(self.cap, affordable),
                max(self.loads, key=self.loads.__getitem__),
            )
            self.patience, self.waited = min(4 * self.patience, LONGEST_WAIT), 0
        elif self.cap < 1:
            self.waited += 1
            if self.waited >= self.patience or load < ROOMY:
                self.cap, self.waited = min(1.0, (round(self.cap * notches) + 1) / notches), 0
                self.patience = max(1, self.patience // 2)
