"""Lets requests wait for what is published, at no cost to the agents that they do not follow."""

import asyncio
from collections import Counter
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from typing import TypeAlias

from aiohttp import web

from trimtab.streams.service.view import Item

BACKLOG = 10_000  # items; a follower that falls further behind is ended
_EVERY_TYPE = "*"

Feed: TypeAlias = asyncio.Queue[Item | None]  # None ends it


class Followers:
    def __init__(self) -> None:
        self._feeds: dict[str | None, dict[Feed, Collection[str]]] = {}
        self._wanted: Counter[str] = Counter()  # followers, by type

    @contextmanager
    def follow(self, agent: str | None, types: Collection[str]) -> Iterator[Feed]:
        """What is published from now on. With no `agent` or no `types`, that of all."""
        feed: Feed = asyncio.Queue()
        self._feeds.setdefault(agent, {})[feed] = types
        self._wanted.update(types or [_EVERY_TYPE])
        try:
            yield feed
        finally:
            self._wanted -= Counter(types or [_EVERY_TYPE])
            del self._feeds[agent][feed]
            if not self._feeds[agent]:
                del self._feeds[agent]

    def is_followed(self, kind: str) -> bool:
        return kind in self._wanted or _EVERY_TYPE in self._wanted

    def offer(self, item: Item) -> None:
        for key in item.agent, None:
            for feed, types in self._feeds.get(key, {}).items():
                if (not types or item.__struct_config__.tag in types) and feed.qsize() <= BACKLOG:
                    feed.put_nowait(item if feed.qsize() < BACKLOG else None)

    def end_all(self) -> None:
        for feeds in self._feeds.values():
            for feed in feeds:
                feed.put_nowait(None)


FOLLOWERS = web.AppKey("followers", Followers)
