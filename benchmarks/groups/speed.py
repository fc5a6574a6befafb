"""CPU time of fusing five members, beside a plain majority; and of the engine's handlers.

python -m benchmarks.groups.speed
"""

import time
from collections import Counter
from statistics import median
from types import SimpleNamespace

import trimtab
from tests.support.engine import Bench
from tests.support.panel import MEMBERS, Panel
from trimtab.processors.seams.admitted import Scored
from trimtab.wire.events import Call, Tool, Turn, Vote

ROUNDS, REPEATS = 4000, 5
OURS = ("groups", "consistency", "safety", "context", "evaluation", "memory")


def microseconds(work, items):
    start = time.process_time()
    for item in items:
        work(item)
    return (time.process_time() - start) / len(items) * 1e6


def best(work, items):
    return min(microseconds(work, items) for _ in range(REPEATS))


def main():
    bench, panel = Bench({"defaults": {"group": {"members": MEMBERS}}}), Panel(0)
    bench.send("turn")
    ours = [each for each in bench.partition.agents["a"].processors if each.key in OURS]
    groups = ours[0]

    def rounds():
        return [{m: (a, 0.9) for m, a in panel.ballots().items()} for _ in range(ROUNDS)]

    def vote(event):
        groups.on_vote(event, bench.now)

    voting, closing = [], []
    for repeat in range(REPEATS * 8):
        events = [
            [
                Vote(agent="a", round=f"{repeat}-{n}", member=m, answer=a, confidence=c)
                for m, (a, c) in votes.items()
            ]
            for n, votes in enumerate(rounds()[:400])
        ]
        voting.append(microseconds(vote, [each for round in events for each in round[:-1]]))
        closing.append(microseconds(vote, [round[-1] for round in events]))

    client, ballots = SimpleNamespace(action=groups.context.arbiter.state.action), rounds()
    plain = best(lambda votes: Counter(a for a, _ in votes.values()).most_common(1), ballots)
    fused = best(lambda votes: trimtab.Client.fuse(client, votes), ballots)
    print(f"tab.fuse: {fused:.1f} µs, {fused / plain:.1f} times a plain majority ({plain:.1f} µs)")
    print(f"a vote: {median(voting):.1f} µs; the one that closes a round: {median(closing):.1f} µs")

    idle = Bench()
    idle.send("turn")
    ours = [each for each in idle.partition.agents["a"].processors if each.key in OURS]
    for kind, event in {
        "call": Call(agent="a", tokens_in=900),
        "tool": Tool(agent="a", tool="t", size=9),
        "turn": Turn(agent="a"),
        "score": Scored(0.5, "quality", "default", *[None] * 12),
    }.items():
        handlers = [handler for each in ours if (handler := getattr(each, f"on_{kind}", None))]
        cost = sum(best(lambda e, h=h: h(e, idle.now), [event] * 50_000) for h in handlers)
        print(f"a healthy {kind}, through {len(handlers)} handlers: {cost:.2f} µs")


if __name__ == "__main__":
    main()
