"""A simulated agent that learns from tools, a judge and a memory, and can break at each."""

import random

from tests.support.engine import START

FAULTS = {
    "cut_results": "FeedbackTruncated",
    "cut_context": "FeedbackTruncated",
    "backlog": "FeedbackStale",
    "bad_memory": "MemoryPolluted",
    "worse_model": None,
    "release": None,
}
GAP = 30.0  # seconds between tasks
BAD_ITEM = "easy-3"


class Learner:
    """Healthy traffic has stray cuts, late scores, and a hard segment with its own memories."""

    def __init__(self, seed):
        self.random, self.fault = random.Random(seed), None
        self.number, self.release, self.released_at = 0, 1, 0

    def begin(self, fault):
        self.fault = fault
        if fault in ("backlog", "release"):
            self.release, self.released_at = self.release + 1, self.number

    def task(self):
        draw, fault = self.random, self.fault
        self.number += 1
        segment = "hard" if draw.random() < 0.25 else "easy"
        items = [f"{segment}-{n}" for n in draw.sample(range(15), 2)]
        success = {"easy": 0.85, "hard": 0.55}[segment]
        success -= 0.3 * (fault in ("cut_results", "cut_context", "worse_model"))
        success -= 0.5 * (fault == "bad_memory" and BAD_ITEM in items)
        quality = min(max(draw.gauss(success, 0.15), 0), 1)
        # A judge with a backlog goes on scoring the old release; a sound one is minutes behind.
        lag = 10**6 if fault == "backlog" else draw.randrange(10)
        scored = self.release - (self.number - lag < self.released_at and self.release > 1)
        own = {"agent": "a", "ts": START + self.number * GAP, "trace": f"t{self.number}"}
        events = [
            *({"type": "memory", "op": "cite", "item": i, "segment": segment} for i in items),
            {"type": "tool", "tool": "search", "size": 800, "truncated": self._cut("cut_results")},
            {"type": "call", "tokens_in": 2000, "feedback_tokens": 500}
            | {"truncated": self._cut("cut_context")},
            {"type": "turn", "version": f"v{self.release}", "segment": segment},
            {"type": "score", "value": quality, "version": f"v{scored}"},
            {"type": "outcome", "success": draw.random() < success},
        ]
        return [own | event for event in events]

    def play(self, engine, tasks):
        """Each feedback alert, with the number of tasks played when it came."""
        alerts = []
        for played in range(1, tasks + 1):
            for event in self.task():
                for output in engine.feed(event):
                    assert type(output).__name__ != "Reject", output
                    if getattr(output, "name", "") in FAULTS.values():
                        alerts.append((played, output))
        return alerts

    def _cut(self, fault):
        chance = self.random.random()
        if chance < (0.3 if self.fault == fault else 0.01):
            return "silent"
        return "marked" if chance > 0.8 else None
