"""OTLP requests saved as files, such as the Collector's file exporter writes."""

from collections.abc import Iterable, Iterator
from pathlib import Path

import msgspec

from trimtab.offline.files.layout import BadValue, Entry, FileError
from trimtab.wire.config.otlp import Otlp
from trimtab.wire.otlp.requests import decode, to_events
from trimtab.wire.otlp.telemetry import BadRequest, Signal

PROTOBUF_SUFFIXES = (".pb", ".binpb")


def read_protobuf(body: bytes, path: str, settings: Otlp) -> list[Entry]:
    """The bytes do not say which signal they hold, so the file's name must."""
    signal: Signal = "logs" if "logs" in Path(path).name.lower() else "traces"
    try:
        return _entries(body, signal, None, settings)
    except BadRequest as error:
        raise FileError(f"{error}; a file of log records has `logs` in its name") from None


def unpack_requests(entries: Iterable[Entry], settings: Otlp) -> Iterator[Entry]:
    """Puts the events of each JSON request in its place."""
    for entry in entries:
        value = entry.content
        if not (isinstance(value, dict) and ("resourceSpans" in value or "resourceLogs" in value)):
            yield entry
            continue
        try:
            yield from _entries(msgspec.json.encode(value), None, entry.line, settings)
        except (ValueError, RecursionError) as error:
            yield Entry(entry.line, BadValue(str(error)))


def _entries(body: bytes, signal: Signal | None, line: int | None, settings: Otlp) -> list[Entry]:
    items = decode(body, signal or "traces", is_json=signal is None)
    export = to_events(items, settings, live=False)
    events = [Entry(line, msgspec.to_builtins(event)) for event in export.events]
    return events + [Entry(line, BadValue(reason)) for _, reason in export.rejected]
