"""The demo's agents. Only their models and judges are simulated."""

import random
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from trimtab.client.client import Client
from trimtab.core.units import DAY
from trimtab.wire.events import ErrorClass

SUPPORT, WRITER, SUMMARISER = "support", "writer", "summariser"
SHARERS = "billing", "search", "triage"  # three is the fewest that can show a shared cause
SHARED_MODEL, SPARE_MODEL = "birch", "cedar"
OLD_PROMPT, NEW_PROMPT = "v1", "v2"
TENANTS = "acme", "globex", "initech", "umbrella"

USUAL_QUALITY, JUDGE_NOISE = 0.85, 0.05  # a score's mean and sd
TENANT_LOSS, PROMPT_LOSS, JUDGE_SHIFT = 0.4, 0.2, 0.15  # of quality, in each fault
OUTAGE_FAILURES = 0.6  # the share of a failing model's calls
ANCHORS = 60  # frozen outputs, of which one is scored again with each turn
IDLE_STRIDE = 13  # turns of an agent in the scene, for each of another; prime, to meet every anchor
HISTORY_DAYS, HISTORY_TURNS_PER_DAY = 30, 48


class Role(NamedTuple):
    model: str
    judge: str | None = None

    @property
    def knobs(self) -> dict[str, str]:
        return {"model": self.model, "prompt": OLD_PROMPT}


VETERANS = {  # those with a history
    SUPPORT: Role("alder", "grader"),
    **dict.fromkeys(SHARERS, Role(SHARED_MODEL)),
    SUMMARISER: Role("alder", "critic"),
}
CAST = VETERANS | {WRITER: Role("alder", "editor")}

_FALLBACK = {"name": "spare", "knobs": {"model": SPARE_MODEL}}
CONFIG = {
    "defaults": {"window": "5s"},  # the story takes seconds, not hours
    "agents": {
        **{agent: {"fallback": _FALLBACK} for agent in SHARERS},
        WRITER: {"rollout": {"name": f"prompt-{NEW_PROMPT}", "knobs": {"prompt": NEW_PROMPT}}},
    },
}


class Reply(NamedTuple):
    attributes: dict[str, str]
    error: ErrorClass | None
    score: float | None


@dataclass
class World:
    """What has gone wrong so far. Trimtab is told none of it."""

    working: list[str] = field(default_factory=lambda: [*VETERANS])
    busy: list[str] = field(default_factory=list)  # those in the scene
    wronged_tenant: str | None = None
    failing_model: str | None = None
    harsh_judge: str | None = None
    rng: random.Random = field(default_factory=lambda: random.Random(0))

    def reply(self, agent: str, knobs: Mapping[str, Any]) -> Reply:
        quality, attributes = USUAL_QUALITY, {}
        if agent == SUPPORT:
            attributes["tenant"] = self.rng.choice(TENANTS)
            quality -= TENANT_LOSS * (attributes["tenant"] == self.wronged_tenant)
        quality -= PROMPT_LOSS * (knobs["prompt"] == NEW_PROMPT)
        if knobs["model"] == self.failing_model and self.rng.random() < OUTAGE_FAILURES:
            return Reply(attributes, "retryable", None)
        judge = CAST[agent].judge
        return Reply(attributes, None, self._judged(judge, quality) if judge else None)

    def anchor_scores(self, agent: str, number: int) -> Iterator[dict[str, Any]]:
        """Its judge re-scores a frozen output, which only a change in the judge can move."""
        if judge := CAST[agent].judge:
            item = number % ANCHORS
            value = self._judged(judge, 0.5 + 0.4 * item / ANCHORS)
            yield {"type": "score", "judge": judge, "value": value, "anchor": f"frozen-{item}"}

    def _judged(self, judge: str, quality: float) -> float:
        quality -= JUDGE_SHIFT * (judge == self.harsh_judge)
        return round(min(max(self.rng.gauss(quality, JUDGE_NOISE), 0.0), 1.0), 3)


def history(world: World, until: float) -> Iterator[dict[str, Any]]:
    """Healthy weeks, as an export of past work would hold them."""
    turns = HISTORY_DAYS * HISTORY_TURNS_PER_DAY
    for number in range(turns):
        ts = until - (turns - number) * DAY / HISTORY_TURNS_PER_DAY
        for agent, role in VETERANS.items():
            reply, past = world.reply(agent, role.knobs), {"agent": agent, "ts": ts}
            work = past | {"trace": f"past-{number}", "attributes": reply.attributes}
            yield work | {"type": "call", "model": role.model}
            yield work | {"type": "turn"}
            if role.judge:
                yield work | {"type": "score", "judge": role.judge, "value": reply.score}
            yield from (past | anchor for anchor in world.anchor_scores(agent, number))


def work(world: World, tabs: Mapping[str, Client], number: int) -> None:
    """One turn by each agent that is due one, reported as a real agent would report it."""
    for agent in world.busy if number % IDLE_STRIDE else world.working:
        with tabs[agent].turn() as turn:
            reply = world.reply(agent, turn.knobs)
            turn.attributes, turn.error = reply.attributes, reply.error
            turn.call(turn.knobs["model"], error=reply.error)
            if reply.score is not None:
                turn.score(reply.score, judge=CAST[agent].judge)
        for anchor in world.anchor_scores(agent, number):
            tabs[agent].emit(anchor)
