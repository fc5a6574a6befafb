"""Five simulated reviewers vote, and Trimtab learns whom to believe.

trimtab serve --config examples/panel/config.yaml
python examples/panel/panel.py
"""

import random
import sys
import uuid
from collections import Counter

import trimtab

SKILL = {"expert": 0.95, "steady": 0.75, "hasty": 0.4, "sloppy": 0.35, "lost": 0.3}
VERDICTS = ["approve", "revise", "reject"]
BATCHES, ROUNDS = 4, 100


def ask(member: str, truth: str) -> tuple[str, float]:
    """Stands in for a model: an answer, and the confidence that it states."""
    wrong = [verdict for verdict in VERDICTS if verdict != truth]
    answer = truth if random.random() < SKILL[member] else random.choice(wrong)
    return answer, random.uniform(0.7, 1.0)


def review(tab: trimtab.Client, tally: Counter[str]) -> None:
    round, truth = uuid.uuid4().hex, random.choice(VERDICTS)
    votes = {member: ask(member, truth) for member in SKILL}

    fused = tab.fuse(votes, round=round)  # decided here; the votes go out in the background
    tab.emit({"type": "outcome", "round": round, "answer": truth})  # whenever it is known

    majority = Counter(answer for answer, _ in votes.values()).most_common(1)[0][0]
    tally.update(fused=fused.answer == truth, majority=majority == truth, close=fused.escalate)


def main(url: str = "http://127.0.0.1:8470") -> None:
    with trimtab.connect(url, agent="review-panel") as tab:
        for _ in range(BATCHES):
            tally: Counter[str] = Counter()
            for _ in range(ROUNDS):
                review(tab, tally)
                # Real reviewers take seconds, in which new weights arrive by themselves.
                if not tab.flush(30):
                    sys.exit(f"Nothing answers at {url}; start `trimtab serve` first.")
            weights = tab.action.weights if tab.action else {}
            print(
                f"Of {ROUNDS} rounds: fused right {tally['fused']}, majority right "
                f"{tally['majority']}, escalated {tally['close']}. Weights: "
                + (", ".join(f"{name} {weight:.2f}" for name, weight in weights.items()) or "none")
            )


if __name__ == "__main__":
    main(*sys.argv[1:])
