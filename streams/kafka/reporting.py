"""Publishing a round of reports in the time that scores leave over."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Iterable

from trimtab.streams.runtime import REPORTS_PER_SECOND
from trimtab.wire.reports import Report

_IN_A_WRITE = 5  # each write costs the broker, and every worker, a round trip
_PAUSE_SECONDS = 0.005  # several times what a report takes to make
_BUSY_SECONDS = 0.008  # a pause that lasts this long was filled by other work
_SLACK_SECONDS = 2.0  # by which a round may fall behind REPORTS_PER_SECOND


async def publish_paced(
    due: Iterable[Report], publish: Callable[[list[Report]], Awaitable[None]]
) -> None:
    """Waits for a lull after each report, since a score needs many turns of the event loop.

    A backlog has no lulls, so a round that is late stops waiting until it has caught up.
    """
    made: list[Report] = []
    late_at = time.monotonic() + _SLACK_SECONDS
    for report in due:
        made.append(report)
        if len(made) == _IN_A_WRITE:
            await publish(made)
            made = []
        late_at += 1 / REPORTS_PER_SECOND
        await _lull(late_at)
    await publish(made)


async def _lull(deadline: float) -> None:
    while (began := time.monotonic()) < deadline:
        await asyncio.sleep(_PAUSE_SECONDS)
        if time.monotonic() - began < _BUSY_SECONDS:
            return
