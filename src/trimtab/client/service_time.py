"""The service's time, kept without trusting this machine's clock.

Actions end, and events are dated, by the service's clock. An agent that went by its own would drop
every action if it ran minutes fast, and have its events taken for history if it ran hours slow.
"""

import functools
import time
from typing import Any

from trimtab.client.transport import log
from trimtab.core.clock import uptime

AGREE = 5.0  # seconds; clocks that are closer than this are left alone
CHECKED = 1.0  # seconds around a `ts` that was found right, in which others are taken to be
JUST_NOW = 600.0  # seconds from this machine's present within which a `ts` was read off its clock


class ServiceTime:
    def __init__(self) -> None:
        self._origin = time.time() - uptime()
        self._warned = False
        self.is_known = False
        self.right_from = self.right_until = 0.0  # such a `ts` needs no `correct`

    def now(self) -> float:
        return self._origin + uptime()

    def learn(self, ts: float, asked: float, *, from_broker: bool = False) -> None:
        """The service's clock read `ts` at some moment since `asked`, which is an `uptime`."""
        up = uptime()
        own = time.time() - up
        if ts - up - AGREE <= own <= ts - asked + AGREE:
            self._origin, self._warned = own, False
        elif not (from_broker and self.is_known and abs(own - self._origin) <= AGREE):
            self._origin = ts - up  # but one broker does not outvote this clock and all before it
            if not self._warned:
                log.warning(
                    "this machine's clock is %+.0f s from Trimtab's; going by Trimtab's",
                    own - self._origin,
                )
            self._warned = True
        self.is_known, self.right_until = True, 0.0

    def correct(self, event: dict[str, Any]) -> None:
        """Restate a `ts` of this machine's present in the service's time. A turn tells the skew."""
        ts = event["ts"]
        if -AGREE <= ts - self.now() <= AGREE:
            self.right_from, self.right_until = ts - CHECKED, ts + CHECKED
            return
        skew = (own := time.time()) - self.now()
        if abs(skew) > AGREE and abs(ts - own) < min(abs(ts - own + skew), JUST_NOW):
            event["ts"] = ts - skew
            if event.get("type") == "turn":
                event["skew"] = round(skew)


@functools.cache
def time_at(address: str) -> ServiceTime:
    """One for each service, so that a forked child knows it from its first turn."""
    return ServiceTime()
