"""Reads a request's body, whole or not at all.

aiohttp's own inflating is turned off, because it takes a gzip stream that stops short.
"""

import asyncio
import gzip
import io
import mmap
import zlib

import cramjam
from aiohttp import web

from trimtab.streams.service.http.uploads import UPLOADS


class BadBody(Exception):
    """Nothing in the body counts. The message says why."""

    def __init__(self, status: int, reason: str) -> None:
        super().__init__(reason)
        self.status = status


async def read_body(request: web.Request, limit: int) -> bytes:
    """At most `limit` bytes, both as sent and once inflated. Raises BadBody or Full."""
    encoding = request.headers.get("Content-Encoding", "").lower() or "identity"
    if encoding != "identity" and encoding not in _INFLATERS:
        raise BadBody(415, f"Content-Encoding may be gzip, deflate or zstd, not {encoding!r:.40}")
    too_large = BadBody(413, f"this route takes a body of at most {limit} bytes, once inflated")
    try:
        body = await request.app[UPLOADS].read(request.content, limit)
        if encoding in _INFLATERS and len(body) <= limit:
            body = await asyncio.to_thread(_INFLATERS[encoding], body, limit + 1)
    except web.RequestPayloadError:
        raise BadBody(400, "the body does not match its length") from None
    except (EOFError, gzip.BadGzipFile, zlib.error, cramjam.DecompressionError) as error:
        raise BadBody(400, f"the body is cut short, or is not {encoding}: {error}") from None
    if len(body) > limit:
        raise too_large
    return body


def _gunzip(body: bytes, most: int) -> bytes:
    return gzip.GzipFile(fileobj=io.BytesIO(body)).read(most)


def _inflate(body: bytes, most: int) -> bytes:
    stream = zlib.decompressobj()
    inflated = stream.decompress(body, most)
    if len(inflated) < most and (not stream.eof or stream.unused_data):
        raise EOFError("the stream does not end where the body does")
    return inflated


def _unzstd(body: bytes, most: int) -> bytes:
    with mmap.mmap(-1, most) as room:  # takes memory only where it is written
        try:
            return room[: cramjam.zstd.decompress_into(body, room)]
        except cramjam.DecompressionError as error:
            if "failed to write whole buffer" not in str(error):
                raise
            return room[:]


# OpenTelemetry's SDKs send the first two, and its Collector any of them.
_INFLATERS = {"gzip": _gunzip, "deflate": _inflate, "zstd": _unzstd}
