"""The files that `export` writes."""

from collections.abc import Callable, Iterator

import msgspec
from msgspec import Raw

from trimtab.offline.files.layout import BadValue, Entry, FileError
from trimtab.processors.engine.validation import YEAR_2200, event_time
from trimtab.wire.events import AnyEvent, Event, Passed
from trimtab.wire.export import EXPORT_FORMAT, ExportHeader, Logged
from trimtab.wire.records import BadEvent, Forwarded, read_entry, read_event
from trimtab.wire.topics import home_partition

_MOST_PARTITIONS = 100_000
_lines: msgspec.json.Decoder[ExportHeader | Logged] = msgspec.json.Decoder(ExportHeader | Logged)


def export_header(line: str) -> ExportHeader | None:
    """None if the line does not start an export."""
    try:
        header = _lines.decode(line)
    except (ValueError, RecursionError):
        return None
    if isinstance(header, Logged):
        raise FileError("this is part of an export; put the export's first line above it")
    if header.format > EXPORT_FORMAT:
        raise FileError(f"the export has format {header.format}; it needs a newer Trimtab")
    if not 1 <= header.partitions <= _MOST_PARTITIONS:
        raise FileError(f"the export claims {header.partitions} partitions")
    return header


def logged_records(lines: Iterator[str], header: ExportHeader) -> Iterator[Entry]:
    """The lines after the header, each as a `Logged`."""
    for number, line in enumerate(lines, 2):
        try:
            logged = _lines.decode(line) if line.strip() else header
        except (ValueError, RecursionError) as error:
            yield Entry(number, BadValue(f"not a line of an export: {error!s:.200}"))
            continue
        if isinstance(logged, Logged) and _is_possible(logged, header):
            yield Entry(number, logged)
        elif logged != header:  # a later export of the same log may be appended
            yield Entry(number, BadValue("the line does not belong to this export"))


def _is_possible(logged: Logged, header: ExportHeader) -> bool:
    in_range = 0 <= logged.offset < 2**63 and 0 <= logged.arrival < YEAR_2200
    return in_range and 0 <= logged.partition < header.partitions


def events_in(
    logged: Logged, *, forwarded: bool = True, bad: Callable[[bytes | Raw], None] = lambda _: None
) -> Iterator[AnyEvent]:
    """A record's sound events, with `ts` in epoch seconds. `bad` is given each of the others."""
    try:
        entry = read_entry(logged.record)
    except BadEvent:
        bad(logged.record)
        return
    arrival, items = logged.arrival, entry if isinstance(entry, list) else [entry]
    if isinstance(entry, Forwarded):
        arrival, items = entry.arrival, [entry.event] * forwarded
    for item in items:
        try:
            event = read_event(item) if isinstance(item, Raw) else item
            if isinstance(event, Event) and not isinstance(event, Passed):
                ts = event_time(event, None)
                event.ts = arrival if ts is None else ts
                yield event
        except BadEvent:
            bad(item if isinstance(item, Raw) else logged.record)


def exported_events(lines: Iterator[str], header: ExportHeader) -> Iterator[Entry]:
    """For commands that want the events alone. One that was forwarded is taken at its home."""
    for entry in logged_records(lines, header):
        if isinstance(logged := entry.content, BadValue):
            yield entry
            continue
        for event in events_in(logged):
            if home_partition(event.agent, header.partitions) == logged.partition:
                yield Entry(entry.line, msgspec.json.decode(msgspec.json.encode(event)))
