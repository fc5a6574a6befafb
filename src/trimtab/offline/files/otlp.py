"""OTLP requests saved as files, such as the Collector's file exporter and Tempo write."""

import json
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import msgspec

from trimtab.offline.files.layout import BadValue, Entry, FileError, NoScore
from trimtab.wire.config.otlp import Otlp
from trimtab.wire.otlp.requests import decode, to_events
from trimtab.wire.otlp.telemetry import BadRequest, Signal

PROTOBUF_SUFFIXES = (".pb", ".binpb")
_OTHER_SIGNALS = {"resourceMetrics", "resourceProfiles"}


def read_protobuf(body: bytes, path: str, settings: Otlp) -> list[Entry]:
    """The bytes do not say which signal they hold, so the file's name must."""
    name = Path(path).name.lower()
    signal: Signal = "logs" if "logs" in name else "traces"
    if "metrics" in name and "logs" not in name and "traces" not in name and "spans" not in name:
        return [Entry(None, NoScore("a file named for metrics is not read"))]
    try:
        return _entries(body, signal, None, settings)
    except BadRequest as error:
        raise FileError(f"{error}; a file of log records has `logs` in its name") from None


def unpack_requests(entries: Iterable[Entry], settings: Otlp) -> Iterator[Entry]:
    """Puts the events of each JSON request in its place."""
    for entry in entries:
        value = entry.content if isinstance(entry.content, dict) else {}
        if _is_request(value.get("trace")):  # as the second version of Tempo's API wraps it
            value = value["trace"]
        if _is_request(value):
            try:
                yield from _entries(json.dumps(value).encode(), None, entry.line, settings)
            except (ValueError, RecursionError) as error:
                yield Entry(entry.line, BadValue(str(error)))
        elif not _OTHER_SIGNALS.isdisjoint(value):
            yield Entry(entry.line, NoScore("OTLP metrics and profiles are not read"))
        else:
            yield entry


def _is_request(value: Any) -> bool:
    if not isinstance(value, dict):
        return False
    first = batches[0] if isinstance(batches := value.get("batches"), list) and batches else None
    from_tempo = isinstance(first, dict) and "resource" in first
    return from_tempo or "resourceSpans" in value or "resourceLogs" in value


def _entries(body: bytes, signal: Signal | None, line: int | None, settings: Otlp) -> list[Entry]:
    items = decode(body, signal or "traces", is_json=signal is None)
    export = to_events(items, settings, live=False)
    contents: list[Any] = msgspec.json.decode(msgspec.json.encode(export.events))
    contents += export.passed
    contents += (BadValue(reason) for _, reason in export.rejected)
    contents += map(NoScore, export.warnings)
    return [Entry(line, content) for content in contents]
