"""Keeps connections within the limit on open files, so that paging and probes always have one."""

import asyncio
import contextlib
import resource
import socket
from collections.abc import Callable, Iterator
from typing import NoReturn, cast

from aiohttp import web

from trimtab.streams.service.runtime import Unavailable

MOST_CONNECTIONS = 50_000  # each takes about 20 kB while it waits
_BACKLOG = 64  # the event loop accepts up to this many at a time, before any can be refused
_KEPT_FILES = 4 * _BACKLOG + 128  # for those, and for Kafka, SQLite and Alertmanager
_WAITING_SHARE = 0.75  # of the connections; the rest is for events, probes and people


class Full(Unavailable):
    """There is no room for this request now."""


def raise_file_limit() -> None:
    """Most systems start a process with 1,024 and allow it far more."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = 2 * MOST_CONNECTIONS  # a worker on a large cluster has many of its own
    wanted = wanted if hard == resource.RLIM_INFINITY else min(wanted, hard)
    if 0 <= soft < wanted:
        with contextlib.suppress(ValueError, OSError):  # macOS allows less than it says
            resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))


class Door:
    """`refused` is told the cause whenever someone is turned away."""

    def __init__(self, refused: Callable[[str], None]) -> None:
        self._refused = refused
        files, _ = resource.getrlimit(resource.RLIMIT_NOFILE)
        files = 2 * MOST_CONNECTIONS if files == resource.RLIM_INFINITY else files
        self._room = min(max(files - _KEPT_FILES, files // 4), files * 3 // 4, MOST_CONNECTIONS)
        self._limit = f"a limit of {files} open files allows"
        self._idle: dict[asyncio.Transport, None] = {}  # the longest idle first
        self._open: set[asyncio.Transport] = set()
        self._waiting = 0

    async def listen(self, server: web.Server, host: str, port: int) -> asyncio.Server:
        """Raises OSError."""
        listening = await asyncio.get_running_loop().create_server(
            lambda: _Counted(self, server()), host, port, backlog=_BACKLOG
        )
        for each in listening.sockets:
            with each.dup() as same:  # the kernel's queue may be longer, since it takes no files
                same.listen(socket.SOMAXCONN)
        return listening

    @contextlib.contextmanager
    def serving(self, transport: asyncio.Transport | None) -> Iterator[None]:
        if transport:
            self._idle.pop(transport, None)
        try:
            yield
        finally:
            if transport in self._open:
                self._idle[transport] = None

    @contextlib.contextmanager
    def waiting(self) -> Iterator[None]:
        """For a request that is held open until there is news. Raises Full."""
        if self._waiting >= (most := int(self._room * _WAITING_SHARE)):
            self.turn_away(f"{most} requests are waiting for news, which is all that {self._limit}")
        self._waiting += 1
        try:
            yield
        finally:
            self._waiting -= 1

    def turn_away(self, cause: str) -> NoReturn:
        self._refused(cause)
        raise Full(cause)

    def enter(self, transport: asyncio.Transport) -> None:
        """When there is no room, the longest idle connection goes, which may be this one."""
        self._open.add(transport)
        self._idle[transport] = None
        if len(self._open) > self._room:
            self.leave(idlest := next(iter(self._idle)))
            idlest.abort()
            self._refused(f"{self._room} connections are open, which is all that {self._limit}")

    def leave(self, transport: asyncio.Transport) -> None:
        self._open.discard(transport)
        self._idle.pop(transport, None)


class _Counted(asyncio.Protocol):
    """aiohttp has no hook for a connection's start and end."""

    def __init__(self, door: Door, handler: asyncio.Protocol) -> None:
        self._door, self._handler = door, handler

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)
        self._handler.connection_made(transport)
        self._door.enter(self._transport)

    def connection_lost(self, error: Exception | None) -> None:
        self._door.leave(self._transport)
        self._handler.connection_lost(error)

    def data_received(self, data: bytes) -> None:
        self._handler.data_received(data)

    def eof_received(self) -> bool | None:
        return self._handler.eof_received()

    def pause_writing(self) -> None:
        self._handler.pause_writing()

    def resume_writing(self) -> None:
        self._handler.resume_writing()


DOOR = web.AppKey("door", Door)
