"""Writes a log in the form that `replay` reads, or its events as CSV."""

import asyncio
from collections.abc import AsyncIterator

import msgspec

from trimtab.offline.flat import FlatExport
from trimtab.streams.service.runtime import Runtime
from trimtab.wire.export import ExportHeader

CHUNK_BYTES = 256 << 10


async def export_chunks(
    runtime: Runtime, env: str | None, agent: str | None = None, since: float = 0.0
) -> AsyncIterator[bytes]:
    """Whole lines. Raises Unavailable."""
    encoder = msgspec.json.Encoder()
    header = ExportHeader(partitions=await runtime.partition_count(), env=env)
    chunk = bytearray(encoder.encode_lines([header]))
    refused = await runtime.refused_commands()
    async for record in runtime.read_log(agent):
        if record.arrival < since:
            continue
        record.refused = (record.partition, record.offset) in refused
        chunk += encoder.encode(record) + b"\n"
        if len(chunk) >= CHUNK_BYTES:
            yield bytes(chunk)
            chunk.clear()
    yield bytes(chunk)


async def csv_chunks(runtime: Runtime, agent: str | None, since: float) -> AsyncIterator[bytes]:
    """The first comes once the whole log has been read. Raises Unavailable."""
    with FlatExport(agent, since) as flat:
        async for record in runtime.read_log():
            flat.add(record)
            await asyncio.sleep(0)  # a page of the log takes too long to flatten in one go
        for chunk in flat.chunks():
            yield chunk
            await asyncio.sleep(0)
