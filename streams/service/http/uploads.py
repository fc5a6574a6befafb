"""Bounds the memory, and the time, that bodies take while they are still arriving."""

import asyncio
from dataclasses import dataclass, field

from aiohttp import StreamReader, web

from trimtab.streams.service.http.door import Door

SHARED_BYTES = 128 << 20  # twice the largest body that any route takes
DEADLINE = 30.0  # seconds for a whole body; senders give up sooner


@dataclass(eq=False)
class _Upload:
    deadline: asyncio.Timeout
    chunks: list[bytes] = field(default_factory=list)
    size: int = 0


class Uploads:
    """Over the cap the largest gives way, so stalled senders cannot shut out a small batch."""

    def __init__(self, door: Door) -> None:
        self._door = door
        self._arriving: dict[_Upload, None] = {}  # the oldest first
        self._size = 0

    async def read(self, content: StreamReader, limit: int) -> bytes:
        """The body, or its start once that is over `limit` bytes. Raises Full."""
        upload = _Upload(asyncio.timeout(DEADLINE))
        self._arriving[upload] = None
        try:
            async with upload.deadline:
                while upload.size <= limit and (chunk := await content.readany()):
                    self._add(upload, chunk)
                if upload not in self._arriving:  # it gave way just as it ended
                    raise TimeoutError
            return b"".join(upload.chunks)
        except TimeoutError:
            if upload in self._arriving:
                self._door.turn_away(f"a body did not arrive within {DEADLINE:g} s")
            self._door.turn_away(f"unfinished bodies hold over {SHARED_BYTES >> 20} MiB")
        finally:
            self._drop(upload)

    def _add(self, upload: _Upload, chunk: bytes) -> None:
        if upload in self._arriving:
            upload.chunks.append(chunk)
            upload.size += len(chunk)
            self._size += len(chunk)
        while self._size > SHARED_BYTES:
            largest = max(self._arriving, key=lambda each: each.size)
            self._drop(largest)
            if not largest.deadline.expired():
                largest.deadline.reschedule(0)

    def _drop(self, upload: _Upload) -> None:
        if upload in self._arriving:
            del self._arriving[upload]
            self._size -= upload.size
            upload.chunks = []


UPLOADS = web.AppKey("uploads", Uploads)
