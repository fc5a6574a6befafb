"""Accuracy of each way of fusing on real models' answers, with and without the true answers.

python -m benchmarks.groups.fusion FILE.csv...   # columns: item, model, answer, gold, confidence
"""

import csv
import sys
from collections import Counter, defaultdict
from pathlib import Path

import trimtab
from trimtab.wire.outputs import Decision


def majority(rounds):
    """A tie counts as its share of a right answer."""
    right = 0.0
    for votes in rounds:
        leaders = Counter(row["answer"] for row in votes if row["answer"]).most_common()
        leaders = [answer for answer, n in leaders if n == leaders[0][1]]
        right += 1 / len(leaders) if votes[0]["gold"] in leaders else 0
    return right / len(rounds)


def accuracy(rounds, fusion, truth):
    members = sorted({row["model"] for votes in rounds for row in votes})
    engine = trimtab.Engine({"defaults": {"group": {"members": members, "fusion": fusion}}})
    right = 0
    for minute, votes in enumerate(rounds):
        base, gold = {"agent": "a", "round": str(minute), "ts": 60.0 * minute}, votes[0]["gold"]
        events = [
            {"type": "vote", "member": row["model"], "answer": row["answer"]}
            | {"confidence": float(row["confidence"]) if row["confidence"] else None}
            for row in votes
        ]
        events.append({"type": "outcome", "answer": gold if truth else None})
        outputs = [output for event in events for output in engine.feed(base | event)]
        right += any(isinstance(o, Decision) and o.answer == gold for o in outputs)
    return right / len(rounds)


def main(paths):
    print("set, rounds, majority; log_odds and elastic_net with true answers; the same without")
    for path in map(Path, paths):
        items = defaultdict(list)
        for row in csv.DictReader(path.read_text().splitlines()):
            items[row["item"]].append(row)
        rounds = list(items.values())
        ours = [accuracy(rounds, f, t) for t in (True, False) for f in ("log_odds", "elastic_net")]
        print(path.stem, len(rounds), *(f"{share:.3f}" for share in (majority(rounds), *ours)))


if __name__ == "__main__":
    main(sys.argv[1:])
