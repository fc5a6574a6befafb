"""The demo's agents. Only their models and judges are simulated."""

import random
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from trimtab.client.client import Client
from trimtab.core.units import DAY

STEERED, TWIN, SUMMARISER, PANEL = "support", "support-twin", "summariser", "review-panel"
AGENTS = STEERED, TWIN, SUMMARISER, PANEL
MEMBERS = ["ada", "bo", "cy", "dee", "eli"]
JUDGES = {STEERED: "grader", TWIN: "grader", SUMMARISER: "critic"}
USUAL_QUALITY, USUAL_EXAMPLES = 0.85, 3
GAIN_PER_EXAMPLE = 0.035
JUDGE_NOISE = 0.05
ANCHORS = 60
HISTORY_DAYS, HISTORY_TURNS_PER_DAY = 37, 60

CONFIG = {
    "defaults": {"window": "5s"},  # the story takes seconds, not hours
    "agents": {
        STEERED: {
            "control": {
                "setpoint": USUAL_QUALITY,
                "start": 2 / 9,
                "steps": 10,
                "min_interval": "200ms",
                "knobs": {"examples": {"from": 1, "to": 10}},
            }
        },
        PANEL: {"group": {"members": MEMBERS}},
    },
}


@dataclass
class World:
    """What has gone wrong so far. Trimtab is told none of it."""

    harder_questions: float = 0.0
    judge_bias: float = 0.0
    broken_member: str | None = None
    rng: random.Random = field(default_factory=lambda: random.Random(0))

    def support_score(self, examples: int = USUAL_EXAMPLES) -> float:
        lift = GAIN_PER_EXAMPLE * (examples - USUAL_EXAMPLES)
        return self._judged(USUAL_QUALITY + lift - self.harder_questions)

    def summary_score(self) -> float:
        return self._judged(USUAL_QUALITY + self.judge_bias)

    def anchor_scores(self, number: int) -> Iterator[dict[str, Any]]:
        """Each judge re-scores a frozen output, which only a change in the judge can move."""
        item = number % ANCHORS
        for agent, judge in JUDGES.items():
            bias = self.judge_bias if agent == SUMMARISER else 0.0
            value = self._judged(0.5 + 0.4 * item / ANCHORS + bias)
            yield _score(agent, judge, value) | {"anchor": f"frozen-{item}"}

    def answers(self) -> dict[str, str]:
        skill = {member: 0.3 if member == self.broken_member else 0.92 for member in MEMBERS}
        return {
            member: "approve" if self.rng.random() < chance else self.rng.choice(["reject", "ask"])
            for member, chance in skill.items()
        }

    def _judged(self, quality: float) -> float:
        return round(min(max(self.rng.gauss(quality, JUDGE_NOISE), 0.0), 1.0), 3)


def _score(agent: str, judge: str, value: float) -> dict[str, Any]:
    return {"type": "score", "agent": agent, "judge": judge, "value": value}


def history(world: World, until: float) -> Iterator[dict[str, Any]]:
    """Healthy weeks, as an export of past work would hold them."""
    turns = HISTORY_DAYS * HISTORY_TURNS_PER_DAY
    for number in range(turns):
        ts = until - (turns - number) * DAY / HISTORY_TURNS_PER_DAY
        for agent, judge in JUDGES.items():
            value = world.summary_score() if agent == SUMMARISER else world.support_score()
            yield _score(agent, judge, value) | {"ts": ts}
        for anchor in world.anchor_scores(number):
            yield anchor | {"ts": ts}
        for member, answer in world.answers().items():
            vote = {"round": f"past-{number}", "member": member, "answer": answer}
            yield {"type": "vote", "agent": PANEL, "ts": ts, **vote}


def work(world: World, tabs: dict[str, Client], number: int) -> None:
    """One piece of work by each agent, reported as a real one would report it."""
    for agent in STEERED, TWIN:
        with tabs[agent].turn() as turn:
            examples = turn.knobs["examples"]
            turn.call("small", tokens_in=300 * examples, cost=0.0003 * examples)
            turn.score(world.support_score(examples), judge=JUDGES[agent])
    with tabs[SUMMARISER].turn() as turn:
        turn.score(world.summary_score(), judge=JUDGES[SUMMARISER])
    for anchor in world.anchor_scores(number):
        tabs[anchor["agent"]].emit(anchor)
    for member, answer in world.answers().items():
        tabs[PANEL].vote(f"review-{number}", member, answer)
