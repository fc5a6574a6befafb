"""A wall clock that does not follow a step of the system's until the step has lasted."""

import functools
import time

STEP = 2.0  # seconds; time keepers slew anything smaller
PATIENCE = 45.0  # seconds for which a step is taken for a mistake

# Unlike `time.monotonic`, these go on while a laptop sleeps: one on Linux, the other on macOS.
_SOURCE = getattr(time, "CLOCK_BOOTTIME", getattr(time, "CLOCK_MONOTONIC", None))
uptime = time.monotonic if _SOURCE is None else functools.partial(time.clock_gettime, _SOURCE)


class SteadyClock:
    def __init__(self) -> None:
        self._origin = time.time() - uptime()
        self._doubting_since: float | None = None

    def now(self) -> float:
        wall, up = time.time(), uptime()
        if abs(wall - up - self._origin) > STEP:
            since = self._doubting_since = self._doubting_since or up
            if up - since < PATIENCE:
                return self._origin + up
        self._origin, self._doubting_since = wall - up, None
        return wall

    def step(self) -> float:
        """By how many seconds the system's clock is ahead, while it is in doubt; or else zero."""
        now = self.now()
        return time.time() - now if self._doubting_since else 0.0


CLOCK = SteadyClock()
