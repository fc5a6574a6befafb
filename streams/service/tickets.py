"""Alerts about this process. They do not pass through the log, which may be what is broken."""

import logging
import time
from collections.abc import Callable
from functools import partial

from trimtab.alerts.lifecycle import Lifecycle, LifecycleState
from trimtab.core.clock import CLOCK
from trimtab.processors.engine.population import OWN_NAME
from trimtab.streams.service.runtime import RuntimeHealth
from trimtab.wire.config.agent import Settings
from trimtab.wire.outputs import Alert

log = logging.getLogger(__name__)

GRACE = 30.0  # seconds unready before a ticket; a start, a rebalance or a failover takes less
CHECKPOINT_OVERDUE = 300.0  # seconds; an idle partition is stored every two minutes
REFUSALS_REMEMBERED = 300.0  # seconds after the last for which their ticket stays open


class Tickets:
    """`labels` tell this process from any other."""

    def __init__(
        self, settings: Settings, labels: dict[str, str], emit: Callable[[Alert], None]
    ) -> None:
        self._identity = identity = {"agent": OWN_NAME, **labels}
        self._lifecycle = partial(
            Lifecycle,
            LifecycleState(),
            identity=identity,
            now=CLOCK.now,
            circumstances=dict,
            emit=emit,
        )
        self._alerts = self._lifecycle(settings)
        self._ready_at = time.monotonic()
        self._refusals: dict[str, tuple[int, float]] = {}  # by cause: how many, and the latest

    def firing(self) -> list[Alert]:
        return self._alerts.firing()

    def owns(self, alert: Alert) -> bool:
        return self._identity.items() <= alert.labels.items()

    def refused(self, cause: str) -> None:
        """A request was turned away for want of room. A flood of them makes one log line."""
        count, _ = self._refusals.get(cause, (0, 0.0))
        if not count:
            log.warning("refusing requests: %s", cause)
        self._refusals[cause] = count + 1, time.monotonic()

    def review(self, health: RuntimeHealth) -> None:
        now = time.monotonic()
        if not health.problem:
            self._ready_at = now
        blind = now - self._ready_at > GRACE
        self._set("NotWatching", blind and f"Trimtab cannot do its work: {health.problem}.")

        overdue = sorted(n for n, age in health.checkpoint_age.items() if age > CHECKPOINT_OVERDUE)
        cause = health.checkpoint_problem or "the write does not finish"
        summary = f"The state of partitions {overdue} is not being stored: {cause}."
        self._set("StateNotStored", bool(overdue) and not blind and summary)

        lately = now - REFUSALS_REMEMBERED
        self._refusals = {cause: each for cause, each in self._refusals.items() if each[1] > lately}
        causes = "; ".join(f"{cause} ({n} so far)" for cause, (n, _) in self._refusals.items())
        self._set("RequestsRefused", causes and f"Trimtab is turning requests away: {causes}.")

    def review_config(self, settings: Settings, difference: str | None) -> None:
        self._alerts = self._lifecycle(settings)
        self._set("ConfigsDiffer", difference or False)

    def _set(self, name: str, summary: str | bool) -> None:
        if summary:
            self._alerts.fire(name, str(summary), {})
        else:
            self._alerts.resolve(name)
