"""`/metrics`. An agent's series come only from the process that owns its partition."""

from collections.abc import Iterator

from prometheus_client import CollectorRegistry, ProcessCollector, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric

from trimtab.alerts.delivery import Delivery
from trimtab.streams.runtime import Runtime
from trimtab.streams.view import View


class Metrics:
    def __init__(self, runtime: Runtime, view: View, delivery: Delivery) -> None:
        self.rejects = 0
        self._runtime, self._view, self._delivery = runtime, view, delivery
        self._registry = CollectorRegistry()
        self._registry.register(self)
        ProcessCollector(registry=self._registry)

    def render(self) -> bytes:
        return generate_latest(self._registry)

    def collect(self) -> Iterator[Metric]:
        ready = not self._runtime.health().problem
        yield GaugeMetricFamily("trimtab_ready", "1 if /readyz succeeds.", ready)
        yield CounterMetricFamily("trimtab_rejects", "Input that did not count.", self.rejects)
