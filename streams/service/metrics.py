"""`/metrics`. An agent's series come only from the process that owns its partition."""

import asyncio
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from prometheus_client import ProcessCollector, generate_latest
from prometheus_client.core import Metric
from prometheus_client.registry import Collector

from trimtab.alerts.delivery import Alertmanager
from trimtab.streams.service import metrics_of_agent
from trimtab.streams.service.metrics_of_agent import Series, series_of
from trimtab.streams.service.runtime import Runtime
from trimtab.streams.service.view import View
from trimtab.wire.outputs import Action
from trimtab.wire.reports import Report

SERIES_PER_AGENT = 250  # several times what an agent with a few judges, members and gates has
SERIES_IN_ALL = 200_000

HELP = metrics_of_agent.HELP | {
    "info": "The runtime and the environment.",
    "ready": "1 if /readyz succeeds.",
    "partitions": "Partitions that this process owns.",
    "agents": "Agents that this process owns.",
    "lag_records": "Records in the log that are not yet applied.",
    "checkpoint_age_seconds": "Time since a partition's state was stored.",
    "rejects_total": "Input that did not count, since this process started.",
    "alertmanager_up": "0 if the last delivery to a replica failed.",
    "alertmanager_requests_total": "Requests that a replica has taken.",
    "alertmanager_failures_total": "Deliveries to a replica that failed.",
    "series_omitted": "Series of agents that were left out of this scrape, by the caps.",
}


class Metrics:
    def __init__(
        self,
        runtime: Runtime,
        view: View,
        replicas: Sequence[Alertmanager],
        info: dict[str, str],
    ) -> None:
        self.rejects = 0
        self._runtime, self._view, self._replicas = runtime, view, replicas
        self._info = info

    async def render(self) -> bytes:
        """A large fleet takes a while to write out, so that is done off the event loop."""
        await self._runtime.refresh(owned_only=True)
        partitions, view = self._runtime.partitions, self._view
        names = [name for partition in partitions.values() for name in partition.agents]
        agents = [(view.reports[n], view.actions.get(n)) for n in names if n in view.reports]
        own = [Series("partitions", len(partitions)), Series("agents", len(names)), *self._own()]
        return await asyncio.to_thread(generate_latest, Scrape(own, agents))

    def _own(self) -> Iterator[Series]:
        health = self._runtime.health()
        yield Series("info", 1, self._info)
        yield Series("ready", not health.problem)
        yield Series("rejects_total", self.rejects)
        for number, lag in health.lag.items():
            yield Series("lag_records", lag, {"partition": str(number)})
        for number, age in health.checkpoint_age.items():
            yield Series("checkpoint_age_seconds", age, {"partition": str(number)})
        for replica in self._replicas:
            labels = {"alertmanager": replica.url}
            yield Series("alertmanager_up", not replica.problem, labels)
            yield Series("alertmanager_requests_total", replica.sent, labels)
            yield Series("alertmanager_failures_total", replica.failures, labels)


@dataclass
class Scrape(Collector):
    own: list[Series]
    agents: list[tuple[Report, Action | None]]

    def collect(self) -> Iterator[Metric]:
        families: dict[str, Metric] = {}
        for name, value, labels in self._series():
            if name not in families:
                stem = name.removesuffix("_total")
                kind = "gauge" if stem == name else "counter"
                families[name] = Metric(f"trimtab_{stem}", HELP[name], kind)
            families[name].add_sample(f"trimtab_{name}", labels or {}, float(value or 0))
        yield from families.values()
        yield from ProcessCollector(registry=None).collect()

    def _series(self) -> Iterator[Series]:
        """The busiest agents go first, so that a flood of junk names displaces none of them."""
        yield from self.own
        room, omitted = SERIES_IN_ALL, 0
        for report, action in sorted(self.agents, key=lambda pair: -pair[0].counts.events):
            known = [each for each in series_of(report, action) if each.value is not None]
            kept = known[: min(SERIES_PER_AGENT, room)]
            room, omitted = room - len(kept), omitted + len(known) - len(kept)
            for name, value, labels in kept:
                yield Series(name, value, {"agent": report.agent, **(labels or {})})
        yield Series("series_omitted", omitted)
