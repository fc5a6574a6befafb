"""Publishing a round of reports without holding up the scores that arrive meanwhile."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Iterable

from trimtab.streams.service.runtime import REPORTS_PER_SECOND
from trimtab.wire.reports import Report

_IN_A_WRITE = 10  # each write costs the broker, and every worker, a round trip
_PAUSE_SECONDS = 0.005  # several times what a report takes to make
_SLACK_SECONDS = 1.0  # by which a round may fall behind REPORTS_PER_SECOND


async def publish_paced(
    due: Iterable[Report], publish: Callable[[list[Report]], Awaitable[None]]
) -> None:
    """Pauses after each report, since a score needs many turns of the event loop.

    In a backlog each pause lasts a whole fetch, so a round that is late skips some. Waiting for
    an idle loop instead would make reports over 5 s late.
    """
    made: list[Report] = []
    late_at = time.monotonic() + _SLACK_SECONDS
    for report in due:
        made.append(report)
        if len(made) == _IN_A_WRITE:
            await publish(made)
            made = []
        late_at += 1 / REPORTS_PER_SECOND
        if time.monotonic() < late_at:
            await asyncio.sleep(_PAUSE_SECONDS)
    await publish(made)
