"""Re-scores a frozen set of outputs, so that a change of judge can be told from one of agent."""

import inspect
import itertools
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from secrets import randbelow
from typing import Any, Self

from trimtab.client.client import Client
from trimtab.client.transport import log
from trimtab.wire.config.base import Duration


class Anchors:
    """`items` maps a name that never changes to whatever `rate`, the judge, takes.

    `fields` go on every score, and must match the judge's live ones: `judge`, `metric`, `scale`,
    `judge_version`. An item for which `rate` raises, or gives no number, is logged and skipped.
    """

    def __init__(
        self, client: Client, items: Mapping[str, Any], rate: Callable[[Any], Any], **fields: Any
    ) -> None:
        if not items:
            raise ValueError("an anchor set needs at least one item")
        self._client, self._items, self._rate, self._fields = client, dict(items), rate, fields
        self._stopped = threading.Event()
        self._scored = 0

    def score_all(self) -> int:
        """Score every item now, as from a scheduled job. Gives the number that were scored."""
        self._need_plain_judge()
        before = self._scored
        for name in self._items:
            self._score(name)
        return self._scored - before

    def start(self, every: str | float = "1d") -> Self:
        """Score each item once per `every`, evenly spread, in a background thread."""
        self._need_plain_judge()
        pause = self._pause(every)

        def work() -> None:
            for name in self._rota():
                self._score(name)
                self._stopped.wait(pause)

        threading.Thread(target=work, name="trimtab-anchors", daemon=True).start()
        return self

    async def run(self, every: str | float = "1d") -> None:
        """The same for an async judge, in the caller's event loop, until stopped or cancelled."""
        import asyncio

        pause = self._pause(every)
        for name in self._rota():
            with _logged(name):
                self._publish(name, await self._rate(self._items[name]))
            await asyncio.sleep(pause)

    def stop(self) -> None:
        """For good. A score that is under way is still published."""
        self._stopped.set()

    def _rota(self) -> Iterator[str]:
        """From a random place, so that a process that often restarts still covers the set."""
        names = itertools.islice(itertools.cycle(self._items), randbelow(len(self._items)), None)
        return itertools.takewhile(lambda _: not self._stopped.is_set(), names)

    def _pause(self, every: str | float) -> float:
        if not (seconds := Duration.parse(every)):
            raise ValueError("`every` must be longer than zero")
        return seconds / len(self._items)

    def _score(self, name: str) -> None:
        with _logged(name):
            self._publish(name, self._rate(self._items[name]))

    def _publish(self, name: str, value: Any) -> None:
        self._client.score(float(value), anchor=str(name), **self._fields)
        self._scored += 1

    def _need_plain_judge(self) -> None:
        if inspect.iscoroutinefunction(self._rate):
            raise TypeError("the judge is async: use asyncio.create_task(anchors.run())")


@contextmanager
def _logged(name: str) -> Iterator[None]:
    try:
        yield
    except Exception:
        log.exception("the judge could not score anchor %r", name)
