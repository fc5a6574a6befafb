"""Short turns on one core, for processes that would each take a whole one.

A shared machine's speed can halve for many seconds, and not on every core alike. Only work that is
interleaved this finely can be compared.
"""

import contextlib
import itertools
import threading
import time
from collections.abc import Callable, Iterator

import psutil

TURN = 0.25  # seconds; long enough to warm the caches, and far under Kafka's timeouts


@contextlib.contextmanager
def taking_turns() -> Iterator[Callable[[int], None]]:
    """Gives a function that enters a process, by its id. It leaves by ending."""
    entered: list[psutil.Process] = []
    over = threading.Event()

    def enter(pid: int) -> None:
        process = psutil.Process(pid)
        process.cpu_affinity(process.cpu_affinity()[-1:])
        entered.append(process)

    def referee() -> None:
        for turn in itertools.takewhile(lambda _: not over.is_set(), itertools.count()):
            running = [each for each in entered if each.is_running()]
            with contextlib.ExitStack() as waiting:
                for each in running:
                    if each is not running[turn % len(running)]:
                        waiting.enter_context(_suspended(each))
                time.sleep(TURN)

    thread = threading.Thread(target=referee)
    thread.start()
    try:
        yield enter
    finally:
        over.set()
        thread.join()


@contextlib.contextmanager
def _suspended(process: psutil.Process) -> Iterator[None]:
    with contextlib.suppress(psutil.NoSuchProcess):
        process.suspend()
    yield
    with contextlib.suppress(psutil.NoSuchProcess):
        process.resume()
