"""Writes a log in the form that `replay` reads."""

from collections.abc import AsyncIterator
from typing import Protocol

import msgspec

from trimtab.wire.export import ExportHeader, Logged

CHUNK_BYTES = 256 << 10


class Log(Protocol):
    async def partition_count(self) -> int: ...

    def read_log(self, agent: str | None = None) -> AsyncIterator[Logged]: ...


async def export_chunks(
    log: Log, env: str | None, agent: str | None = None
) -> AsyncIterator[bytes]:
    """Whole lines. Raises Unavailable."""
    encoder, header = (
        msgspec.json.Encoder(),
        ExportHeader(partitions=await log.partition_count(), env=env),
    )
    chunk = bytearray(encoder.encode_lines([header]))
    async for record in log.read_log(agent):
        chunk += encoder.encode(record) + b"\n"
        if len(chunk) >= CHUNK_BYTES:
            yield bytes(chunk)
            chunk.clear()
    yield bytes(chunk)
