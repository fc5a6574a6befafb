"""What an agent's state says of its past. It is read on request, and changes nothing."""

from collections.abc import Iterator, Mapping
from functools import partial
from typing import Any, NamedTuple, Self

from trimtab.processors.drift.processor import Drift
from trimtab.processors.engine.agent import Agent, AgentState
from trimtab.processors.engine.population import STATES
from trimtab.processors.engine.snapshot import Snapshots
from trimtab.processors.engine.trail import Trail
from trimtab.processors.groups.processor import Groups
from trimtab.processors.monitor.curve import Point, curve
from trimtab.processors.signals.errors import Errors
from trimtab.processors.signals.outcomes import Outcomes
from trimtab.processors.slices.processor import Slices
from trimtab.processors.slices.signals import UNJUDGED

STREAMS = 6  # of scores that are charted, those that have moved first

Curve = tuple[str, str, list[Point]]  # what is measured, of which judge or signal, and its line


class Past(NamedTuple):
    states: Mapping[str, Any]  # by processor key

    @classmethod
    def of(cls, agent: Agent) -> Self:
        return cls(agent.states())

    @classmethod
    def stored(cls, agent: str, stored: Mapping[str, bytes]) -> Self:
        """From a checkpoint's keys for this agent. Raises SnapshotError."""
        if (key := f"agent/{agent}") not in stored:
            return cls({})
        return cls(Snapshots().load(key, stored, STATES, with_archives=True))

    @property
    def trail(self) -> Trail:
        state: AgentState = self.states.get("agent") or AgentState()
        return state.trail

    def curves(self) -> list[Curve]:
        return [each for each in (*self._scores(), *self._signals()) if each[2]]

    def _scores(self) -> Iterator[Curve]:
        streams = self.states[Drift.key].streams.items() if Drift.key in self.states else ()
        calm_last = sorted(streams, key=lambda each: each[1].whole.monitor.incident is None)
        for (metric, judge, member), stream in calm_last[:STREAMS]:
            for version, track in stream.tracks():
                yield *stream_line(metric, judge, member, version), curve(track.monitor)

    def _signals(self) -> Iterator[Curve]:
        states = self.states
        for name, rate in states[Errors.key].rates.items() if Errors.key in states else ():
            yield "errors", name, curve(rate.monitor)
        if (outcomes := states.get(Outcomes.key)) and outcomes.monitor:
            yield "outcomes", "", curve(outcomes.monitor)
        if group := states.get(Groups.key):
            yield "disagreement", "", curve(group.divergence.monitor)
        for name in states[Slices.key].wholes if Slices.key in states else ():
            whole = states[Slices.key].whole(name)
            yield "amount", name, curve(whole.monitor, partial(whole.natural, UNJUDGED[name]))


def stream_line(
    metric: str, judge: str, member: str | None, version: str | None
) -> tuple[str, str]:
    """The kind and the name under which a stream of scores is charted."""
    name = f"{member}: {metric} by {judge}" if member else f"{metric} by {judge}"
    return ("mean", name) if version is None else ("canary", f"{name}, version {version}")
