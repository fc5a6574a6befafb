"""A generator shares its reader's context, so a turn that it opens shows through at each `yield`.

If the reader leaves with `break`, Python closes the generator only later, and till then that turn
would be the parent of whatever the reader does next.
"""

import contextlib
import inspect
import sys
import threading
from types import FrameType

_GENERATOR = inspect.CO_GENERATOR | inspect.CO_ASYNC_GENERATOR
_CONTEXTLIB = contextlib.contextmanager.__globals__


class GeneratorScope:
    """The code that a generator calls, and the tasks and threads that it starts."""

    def __init__(self, frame: FrameType) -> None:
        self._frame, self._reader = frame, _strand()

    def is_running(self) -> bool:
        """False in the reader's own code."""
        frame: FrameType | None = sys._getframe(1)
        while frame is not None and frame is not self._frame:
            frame = frame.f_back
        return frame is not None or _strand() is not self._reader


def scope_of_block() -> GeneratorScope | None:
    """For `__enter__` to call: the generator that holds its `with` block, if one does."""
    frame = sys._getframe(2)
    while (is_generator := frame.f_code.co_flags & _GENERATOR) or frame.f_globals is _CONTEXTLIB:
        # One under `@contextmanager` enters for its own caller, as `ExitStack` does.
        if (caller := frame.f_back) is None:
            break
        if is_generator and caller.f_globals is not _CONTEXTLIB:
            return GeneratorScope(frame)
        frame = caller
    return None


def _strand() -> object:
    """The running task, or else the thread."""
    task = None
    if asyncio := sys.modules.get("asyncio"):
        with contextlib.suppress(RuntimeError):
            task = asyncio.current_task()
    return task or threading.current_thread()
