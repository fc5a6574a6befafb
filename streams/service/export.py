"""Writes a log in the form that `replay` reads."""

from collections.abc import AsyncIterator

import msgspec

from trimtab.streams.service.runtime import Runtime
from trimtab.wire.export import ExportHeader

CHUNK_BYTES = 256 << 10


async def export_chunks(
    runtime: Runtime, env: str | None, agent: str | None = None
) -> AsyncIterator[bytes]:
    """Whole lines. Raises Unavailable."""
    encoder = msgspec.json.Encoder()
    header = ExportHeader(partitions=await runtime.partition_count(), env=env)
    chunk = bytearray(encoder.encode_lines([header]))
    refused = await runtime.refused_commands()
    async for record in runtime.read_log(agent):
        record.refused = (record.partition, record.offset) in refused
        chunk += encoder.encode(record) + b"\n"
        if len(chunk) >= CHUNK_BYTES:
            yield bytes(chunk)
            chunk.clear()
    yield bytes(chunk)
