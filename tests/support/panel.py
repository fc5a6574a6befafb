"""A simulated voting group, on multiple-choice questions that vary in difficulty."""

import random

from tests.support.engine import START

MEMBERS = list("abcde")


class Panel:
    """`skill` is each member's accuracy; change it between rounds to inject a fault."""

    def __init__(self, seed, *, choices=4, spread=0.0, run=1, gap=60.0, skill=None):
        self.random = random.Random(seed)
        self.skill = dict(skill or dict.fromkeys(MEMBERS, 0.85))
        self.choices, self.spread, self.gap = "ABCDEFGH"[:choices], spread, gap
        self.number, self.truth, self.run, self.hard = 0, None, run, False

    def ballots(self):
        """The next round's answers. With `spread`, members tend to fail on the same questions.

        Hard and easy questions come in runs, which last twice `run` on average.
        """
        draw = self.random
        self.number += 1
        self.truth = draw.choice(self.choices)
        wrong = self.choices.replace(self.truth, "")
        if draw.random() < 1 / self.run:
            self.hard = draw.random() < 0.5
        hardness = 1 + self.spread * (1 if self.hard else -1)
        return {
            member: draw.choice(wrong) if draw.random() < (1 - skill) * hardness else self.truth
            for member, skill in self.skill.items()
        }

    def events(self, *, truth=False):
        ballots = self.ballots()
        base = {"agent": "a", "round": f"r{self.number}", "ts": START + self.number * self.gap}
        votes = [base | {"type": "vote", "member": m, "answer": a} for m, a in ballots.items()]
        return [*votes, base | {"type": "outcome", "answer": self.truth}] if truth else votes

    def play(self, engine, rounds, *, truth=False):
        """Each output, with the number of rounds played when it came."""
        for played in range(1, rounds + 1):
            for event in self.events(truth=truth):
                for output in engine.feed(event):
                    assert type(output).__name__ != "Reject", output
                    yield played, output
