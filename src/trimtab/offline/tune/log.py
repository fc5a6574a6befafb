"""The scores of each loop, with the effort behind each."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

from trimtab.core.arms import UNSTEERED
from trimtab.offline.files import Row
from trimtab.processors.engine.validation import DEFAULT_JUDGE, DEFAULT_METRIC, unit_value
from trimtab.wire.config.control import Control
from trimtab.wire.config.loader import Config
from trimtab.wire.events import Score, Turn
from trimtab.wire.outputs import Reject
from trimtab.wire.records import BadEvent


class TunedStream(NamedTuple):
    agent: str
    member: str | None
    metric: str
    judge: str


class Sample(NamedTuple):
    ts: float | None
    effort: float
    value: float
    delay: int | None  # turns that were logged between its turn and itself


@dataclass
class TuningLog:
    samples: dict[TunedStream, list[Sample]] = field(default_factory=dict)
    rejects: list[Reject] = field(default_factory=list)


def control_of(config: Config, agent: str, member: str | None) -> Control:
    settings = config.of(agent)
    owner = settings if member is None else settings.members.get(member)
    return (owner and owner.control) or Control()


def gather(rows: Iterable[Row], config: Config) -> TuningLog:
    """`rows` are in the order in which they were logged. A stream with no efforts is left empty."""
    log, counts, seen = TuningLog(), Counter[tuple[str, str | None]](), set()
    turns: dict[tuple[str | None, ...], tuple[Turn, float | None, int]] = {}
    for row in rows:
        event, agent = row.event, row.event.agent
        if event.id is not None and (agent, event.id) in seen:
            continue
        seen.add((agent, event.id))
        if isinstance(event, Turn):
            counts[agent, event.member] += 1
            known = (event, row.ts, counts[agent, event.member])
            turns[agent, event.id] = turns[agent, event.trace, event.member] = known
        if not isinstance(event, Score) or event.anchor is not None:
            continue
        try:
            value = unit_value(event, config.of(agent))
        except BadEvent as error:
            log.rejects.append(row.reject(str(error)))
            continue
        found = turns.get((agent, event.turn)) if event.turn else None
        found = found or (turns.get((agent, event.trace, event.member)) if event.trace else None)
        turn, ts, number = found or (Turn(agent=agent), row.ts, None)
        metric, judge = event.metric or DEFAULT_METRIC, event.judge or DEFAULT_JUDGE
        samples = log.samples.setdefault(TunedStream(agent, event.member, metric, judge), [])
        effort = _effort(event, turn, control_of(config, agent, event.member))
        if effort is not None:
            delay = None if number is None else counts[agent, turn.member] - number
            samples.append(Sample(ts, effort, value, delay))
    for samples in log.samples.values():
        if all(sample.ts is not None for sample in samples):
            samples.sort(key=lambda sample: sample.ts or 0.0)
    return log


def _effort(score: Score, turn: Turn, control: Control) -> float | None:
    arm = score.arm or turn.arm or ""
    if arm in control.arms and control.arms[arm].knobs:
        return None  # its knobs are not those that any effort maps to
    effort = turn.effort if score.effort is None else score.effort
    if effort is None and (arm == UNSTEERED or arm in control.arms):
        return control.start
    return effort
