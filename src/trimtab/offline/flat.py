"""The events of a log as CSV: one flat row each, for pandas, DuckDB or a spreadsheet."""

import re
import tempfile
from collections.abc import Iterator
from datetime import UTC, datetime
from typing import Any, Self

import msgspec
from msgspec import Raw

from trimtab.offline.files.exports import events_in
from trimtab.offline.files.fields import ATTRIBUTE, FIELDS
from trimtab.wire.attributes import read_attributes
from trimtab.wire.events import AnyEvent
from trimtab.wire.export import Logged
from trimtab.wire.records import named_agent

FIRST = ("ts", "agent", "type")
COLUMNS = (*FIRST, *(name for name in FIELDS if name not in FIRST))
MOST_ATTRIBUTES = 500  # with a column each; any others share the column `attributes`, as JSON
REMEMBERED_IDS = 500_000  # at least, among which a repeat is left out; about 70 MB at most
CHUNK_BYTES = 256 << 10

_FORMULA = re.compile(r"\s*[=+\-@']|[\t\r\n]")  # and an apostrophe, so that ours can be taken off
_NUMBER = re.compile(r" *[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)? *", re.ASCII)
_KEPT_AS_WRITTEN = re.compile(r"(?=.{1,15}$)-?(0|[1-9]\d*)(\.\d*[1-9])?", re.ASCII)


class FlatExport:
    """Rows wait in a temporary file, since the header depends on every attribute."""

    def __init__(self, agent: str | None, since: float) -> None:
        self._agent, self._since = agent, since
        self.rows = self.repeats = self.unreadable = 0
        self._attributes: set[str] = set()
        self._ids: list[set[int]] = [set(), set()]  # the older, and the newer

    def __enter__(self) -> Self:
        self._spool = tempfile.TemporaryFile()
        return self

    def __exit__(self, *exception: object) -> None:
        self._spool.close()

    def add(self, logged: Logged) -> None:
        """An event is taken where it was published, which holds however partitions have grown."""
        if logged.arrival < self._since:
            return
        for event in events_in(logged, forwarded=False, bad=self._count_bad):
            if self._agent in (None, event.agent) and event.ts >= self._since:  # type: ignore[operator]
                self._keep(event)

    def chunks(self) -> Iterator[bytes]:
        columns = (*COLUMNS, *sorted(self._attributes))
        chunk = bytearray(_line(columns))
        self._spool.seek(0)
        for row in map(msgspec.json.decode, self._spool):
            chunk += _line(map(row.get, columns))
            if len(chunk) >= CHUNK_BYTES:
                yield bytes(chunk)
                chunk.clear()
        yield bytes(chunk)

    def summary(self) -> str:
        counts = f"events: {self.rows:,}, repeats left out: {self.repeats:,}"
        return f"{counts}, unreadable: {self.unreadable:,}"

    def _count_bad(self, item: bytes | Raw) -> None:
        self.unreadable += self._agent is None or named_agent(item) == self._agent

    def _keep(self, event: AnyEvent) -> None:
        if event.id is not None and self._is_repeat(hash((event.agent, event.id))):
            self.repeats += 1
            return
        row = {name: getattr(event, name) for name in event.__struct_fields__}
        row["type"] = event.__struct_config__.tag
        row["ts"] = f"{datetime.fromtimestamp(row['ts'], UTC):%Y-%m-%dT%H:%M:%S.%f}Z"
        others = {}
        for name, value in read_attributes(row.pop("attributes") or b"{}")[0].items():
            if ATTRIBUTE + name in self._attributes or len(self._attributes) < MOST_ATTRIBUTES:
                self._attributes.add(ATTRIBUTE + name)
                row[ATTRIBUTE + name] = value
            else:
                others[name] = value
        row["attributes"] = others or None
        self._spool.write(msgspec.json.encode({k: v for k, v in row.items() if v is not None}))
        self._spool.write(b"\n")
        self.rows += 1

    def _is_repeat(self, key: int) -> bool:
        older, newer = self._ids
        if key in newer or key in older:
            return True
        newer.add(key)
        if len(newer) >= REMEMBERED_IDS:
            self._ids = [newer, set()]
        return False


def _line(values: Any) -> bytes:
    return (",".join(map(_cell, values)) + "\n").encode()


def _cell(value: object) -> str:
    """Text is quoted, or a reader that samples the first rows may decide that none is."""
    if value is None:
        return ""
    if isinstance(value, bool | int | float):
        return str(value).lower()
    text = value if isinstance(value, str) else msgspec.json.encode(value).decode()
    if not _KEPT_AS_WRITTEN.fullmatch(text):
        if _NUMBER.fullmatch(text):  # a spreadsheet would turn 1.10 into 1.1
            return f"'{text}"  # in quotes, DuckDB takes the apostrophe for an escape
        if _FORMULA.match(text):
            text = f"'{text}"
    return '"' + text.replace('"', '""') + '"'
