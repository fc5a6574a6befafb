"""Reads one file into events."""

import gzip
import io
import re
import reprlib
import sys
import zlib
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from itertools import chain
from pathlib import Path
from typing import IO, Any

from trimtab.offline.files import notes
from trimtab.offline.files.columns import Binding, bind
from trimtab.offline.files.dates import Dates
from trimtab.offline.files.documents import read_json
from trimtab.offline.files.exports import export_header, exported_events
from trimtab.offline.files.fields import NUMERIC, STRAY_BYTE, Speller
from trimtab.offline.files.history import INPUT_SHOWN, History, Row, give_ids
from trimtab.offline.files.layout import NOT_UTF8, BadValue, Entry, FileError, Layout, NoScore
from trimtab.offline.files.nested import unnest
from trimtab.offline.files.numbers import Numbers
from trimtab.offline.files.otlp import PROTOBUF_SUFFIXES, read_protobuf, unpack_requests
from trimtab.offline.files.tables import read_table
from trimtab.wire.events import MAX_NAME, Passed
from trimtab.wire.outputs import Reject
from trimtab.wire.records import BadEvent, encode_event, read_event

STDIN = "-"
_JSON_SUFFIXES = (".json", ".jsonl", ".ndjson")
_YEAR_2000 = 946_684_800
_A_LABEL = re.compile(r"value: '(?!(nan|n/?a|none|null|inf)')[^\W\d]\D*' is not a number", re.I)


def read_files(paths: Iterable[str | Path], layout: Layout | None = None) -> History:
    """Every event in the files, in the order in which they stand. Raises FileError."""
    history, layout = History(), layout or Layout()
    for path in map(str, paths):
        if suffix_of(path) in PROTOBUF_SUFFIXES:
            with open_bytes(path) as stream:
                entries = read_protobuf(stream.read(), path, layout.otlp)
                _File(path, layout, history).read_objects(entries)
        else:
            with open_text(path, layout) as lines:
                read_lines(lines, path, layout, history)
    history.note_lookalikes()
    return history


def display_name(path: str) -> str:
    return "<stdin>" if path == STDIN else path


def suffix_of(path: str) -> str:
    return Path(path.lower().removesuffix(".gz")).suffix


@contextmanager
def open_bytes(path: str) -> Iterator[IO[bytes]]:
    """Whatever goes wrong inside leaves as a FileError that names the file."""
    if path == STDIN and sys.stdin.buffer.closed:
        raise FileError("- is given twice, and standard input can be read only once")
    opener: Any = gzip.open if path.lower().endswith(".gz") else open
    try:
        with sys.stdin.buffer if path == STDIN else opener(path, "rb") as stream:
            yield stream
    except (FileError, EOFError, UnicodeError, zlib.error) as error:
        raise FileError(f"{display_name(path)}: {error}") from None
    except BrokenPipeError:
        raise
    except OSError as error:
        raise FileError(f"{display_name(path)}: {error.strerror or error}") from None


@contextmanager
def open_text(path: str, layout: Layout) -> Iterator[Iterator[str]]:
    with open_bytes(path) as stream:
        # A stray byte then spoils only the field that holds it.
        yield io.TextIOWrapper(stream, layout.encoding, errors="surrogateescape")


def read_lines(lines: Iterator[str], path: str, layout: Layout, history: History) -> None:
    top = []
    for line in lines:
        top.append(line)
        if line.strip():
            break
    else:
        history.notes.append(f"{display_name(path)}: the file is empty, so it holds no events")
        return
    if "\x00" in top[-1] or top[-1].startswith("\x1f\udc8b"):
        raise FileError(
            f"line {len(top)} is not text; pass --encoding if it is UTF-16, "
            "name the file *.gz if it is gzipped, and save a workbook as CSV"
        )
    file = _File(display_name(path), layout, history)
    suffix = suffix_of(path)
    if header := export_header(top[-1]):
        history.exports.append(display_name(path))
        file.read_objects(exported_events(lines, header))
    elif suffix in _JSON_SUFFIXES or (
        suffix not in (".csv", ".tsv") and top[-1].lstrip()[0] in "[{"
    ):
        values = unpack_requests(read_json(chain(top, lines)), layout.otlp)
        file.read_objects(unnest(values, layout))
    else:
        file.read_table(chain(top, lines))


class _File:
    def __init__(self, name: str, layout: Layout, history: History) -> None:
        self._name = name
        self._layout = layout
        self._history = history
        self._entries: list[Entry] = []
        self._rows: list[Row] = []
        self._foreign = False
        self._bindings: dict[tuple[str, ...], Binding] = {}  # by an object's keys
        self._filled: set[str] = set()  # the fields that any row had
        self._left_out: Counter[str] = Counter()
        self._passed: Counter[str] = Counter()
        self._guessed: set[str] = set()  # optional fields that a column feeds only by its name
        self._dates = Dates(layout, lambda: self._cells({"ts"}))

    def read_table(self, lines: Iterator[str]) -> None:
        separator, binding, entries = read_table(lines, self._layout)
        self._check_agent(binding)
        guessed = binding.sources.keys() - {"agent", "value", "ts"} if binding.foreign else {"type"}
        self._guessed = guessed - self._layout.columns.keys()
        self._bind(entries, lambda row: binding)
        self._note(notes.on_columns([binding] if entries else [], self._filled, self._layout))
        self._convert(table=True, semicolons=separator == ";")
        self._finish()

    def read_objects(self, entries: Iterable[Entry]) -> None:
        self._bind(entries, self._binding_of)
        foreign = [binding for binding in self._bindings.values() if binding.foreign]
        self._note(notes.on_columns(foreign, self._filled, self._layout))
        self._convert(table=False, semicolons=False)
        self._finish()

    def _binding_of(self, row: dict[str, Any]) -> Binding:
        if (keys := tuple(row)) not in self._bindings:
            self._bindings[keys] = binding = bind(keys, self._layout, table=False)
            if binding.tool:
                self._check_agent(binding)
        return self._bindings[keys]

    def _check_agent(self, binding: Binding) -> None:
        if "agent" not in {*binding.sources, *binding.fixed} and not self._layout.default_agent:
            raise FileError("no column names the agent; pass --agent NAME or --map agent=COLUMN")

    def _bind(self, entries: Iterable[Entry], binding_of: Callable[[Any], Binding]) -> None:
        for line, content, item in entries:
            if isinstance(content, dict):
                content = self._cells_of(content, binding_of(content))
            if isinstance(content, NoScore):
                self._left_out[str(content)] += 1
            elif isinstance(content, Passed):
                content.agent = self._layout.fixed.get("agent", content.agent)
                self._history.passed.append(Row(content, self._name, line))
                self._passed.update(content.spans)
            elif isinstance(content, dict | BadValue):
                self._entries.append(Entry(line, content, item))
            else:
                self._entries.append(Entry(line, BadValue("an event must be a JSON object"), item))

    def _cells_of(self, row: dict[str, Any], binding: Binding) -> dict[str, Any] | NoScore:
        self._foreign |= binding.foreign
        try:
            cells = binding.apply(row)
        except NoScore as reason:
            return reason
        self._filled.update(cells)
        if self._layout.default_agent is not None:
            cells.setdefault("agent", self._layout.default_agent)
        return cells

    def _cells(self, fields: set[str]) -> Iterator[str]:
        rows = (entry.content for entry in self._entries if isinstance(entry.content, dict))
        return (row[name] for row in rows for name in fields if isinstance(row.get(name), str))

    def _convert(self, *, table: bool, semicolons: bool) -> None:
        numbers = Numbers(self._layout.decimal, lambda: self._cells(NUMERIC), semicolons=semicolons)
        tools = filter(None, (binding.tool for binding in self._bindings.values()))
        labels = {word: value for tool in tools for word, value in tool.labels.items()}
        speller = Speller(numbers, self._dates, labels | dict(self._layout.labels), table=table)
        for entry in self._entries:
            if isinstance(entry.content, BadValue):
                self._reject(entry, str(entry.content))
                continue
            try:
                event = read_event(encode_event(speller.spell(entry.content)))
            except (BadValue, BadEvent) as error:
                self._reject(entry, str(error))
            except FileError as error:
                raise FileError(f"line {entry.line}: {error}") from None
            else:
                self._rows.append(Row(event, self._name, entry.line, entry.item))

    def _reject(self, entry: Entry, reason: str) -> None:
        cells = entry.content if isinstance(entry.content, dict) else {}
        texts = {name: cell for name, cell in cells.items() if isinstance(cell, str)}
        if spoilt := [name for name, text in texts.items() if STRAY_BYTE.search(text)]:
            reason = f"{spoilt[0]}: {NOT_UTF8}"
        elif reason == "type: is required" and "type" not in self._guessed:
            reason += "; if the file holds only scores, pass --set type=score"
        elif reason == "value: is required" and "value" not in self._filled and self._foreign:
            reason += "; --map value=PATH takes it from another key, also inside arrays"
        elif _A_LABEL.fullmatch(reason) and self._foreign:
            reason += "; --label WORD=NUMBER gives a label its value"
        elif (field := reason.partition(":")[0]) in self._guessed:
            reason += f"; if the column means something else, --map {field}= leaves it out"
        agent = "" if "agent" in spoilt else texts.get("agent", "")
        self._history.rejects.append(
            Reject(
                agent=agent[:MAX_NAME],
                ts=0.0,
                reason=reason,
                input=reprlib.repr(cells)[:INPUT_SHOWN] if cells else "",
                file=self._name,
                line=entry.line,
                index=entry.item,
            )
        )

    def _note(self, lines: Iterable[str]) -> None:
        self._history.notes += (f"{self._name}: {line}" for line in lines)

    def _finish(self) -> None:
        self._note(notes.on_rows_left_out(self._left_out))
        self._note(notes.on_spans_passed(self._passed - self._left_out))
        if not self._entries:
            self._note(["the file holds no events"])
        self._entries.clear()  # they are larger than the events
        give_ids(self._rows, foreign=self._foreign and "id" not in self._layout.columns)
        self._history.rows += self._rows
        early = (row for row in self._rows if row.ts is not None and row.ts < _YEAR_2000)
        if self._foreign and (row := next(early, None)):
            self._history.notes.append(
                f"{self._name}: line {row.line} is dated before 2000; if that column holds "
                "something else, such as a duration, pass --map ts=COLUMN or --map ts="
            )
        if self._dates.assumed_utc:
            self._note(["times are taken as UTC; see --timezone"])
