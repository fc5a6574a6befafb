"""A bench that makes up days of scores."""

import numpy as np

from tests.support.engine import DAY, Bench

ANCHORS = np.linspace(0.3, 0.8, 40).tolist()  # the true worth of each
PER_DAY = 200


class Traffic(Bench):
    def __init__(self, config=None, seed=0):
        super().__init__(config)
        self.rng, self.sent = np.random.default_rng(seed), 0

    def draw(self, mean):
        return self.rng.beta(8 * mean, 8 * (1 - mean))

    def scores(self, days, mean, anchors=None, **fields):
        """`mean` may be {segment: (share, mean)}. `anchors` sends them, with that bias."""
        for _ in range(round(days * PER_DAY)):
            self.sent += 1
            own, level = {k: v() if callable(v) else v for k, v in fields.items()}, mean
            if isinstance(mean, dict):
                own["segment"] = str(self.rng.choice(list(mean), p=[p for p, _ in mean.values()]))
                level = mean[own["segment"]][1]
            self.score(self.draw(level), trace=f"t{self.sent}", after=DAY / PER_DAY, **own)
            if anchors is not None and self.sent % 4 == 0:
                item = self.sent // 4 % len(ANCHORS)
                value = np.clip(ANCHORS[item] + anchors + self.rng.normal(0, 0.05), 0, 1)
                self.score(float(value), anchor=f"item{item}", **own)
        return self
