"""Samples of an agent's slots, from turn events or from a table with a column for each slot."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import chain, islice
from typing import Any

import msgspec

from trimtab.core.slots import Observed, observe
from trimtab.offline.files.documents import read_json
from trimtab.offline.files.fields import FIELDS
from trimtab.offline.files.headers import find_header
from trimtab.offline.files.layout import NOT_UTF8, BadValue, Entry, FileError, Layout, quote
from trimtab.offline.files.numbers import Numbers
from trimtab.offline.files.reader import display_name, open_text, suffix_of
from trimtab.offline.files.tables import read_table
from trimtab.wire.events import MAX_NAME
from trimtab.wire.outputs import Reject

_TOP_LINES = 50  # within which the header stands
_STRAYS_SHOWN = 5
_IDENTIFIERS = {"agent", "ts", "id", "trace", "turn", "conversation", "case"}  # never slots


@dataclass
class Samples:
    rows: list[dict[str, Observed]] = field(default_factory=list)
    rejects: list[Reject] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


def read_samples(paths: Iterable[str], slots: Sequence[str], layout: Layout) -> Samples:
    """With no `slots` named, takes all that look like one. Raises FileError."""
    samples = Samples()
    for path in paths:
        with open_text(path, layout) as lines:
            for entry in _entries(lines, suffix_of(path), slots, layout, samples.notes):
                try:
                    if row := _read(entry.content, slots):
                        samples.rows.append(row)
                except (BadValue, ValueError) as error:
                    place = {"file": display_name(path), "line": entry.line, "index": entry.item}
                    samples.rejects.append(_reject(str(error), place))
    found = dict.fromkeys(name for row in samples.rows for name in row)
    if missing := [name for name in slots if name not in found]:
        raise FileError(f"no sample has the slot {quote(missing[0])}")
    if not slots:
        _drop_free_text(samples, list(found))
    _note_strays(samples, list(found))
    if not any(samples.rows):
        first = "".join(f" (line {bad.line}: {bad.reason})" for bad in samples.rejects[:1])
        raise FileError(f"found no slots{first}; give a column for each, or turns with `slots`")
    return samples


def _reject(reason: str, place: dict[str, Any]) -> Reject:
    return Reject(agent="", ts=0.0, reason=reason, input="", **place)


def _entries(
    lines: Iterator[str], suffix: str, slots: Sequence[str], layout: Layout, notes: list[str]
) -> Iterable[Entry]:
    lines = ("\n" if line.startswith("```") else line for line in lines)  # a pasted code fence
    top = list(islice(lines, _TOP_LINES))
    start = "".join(top).lstrip()
    if "\x00" in start.partition("\n")[0]:
        raise FileError("this is not text; pass --encoding if it is UTF-16")
    opens_json = any(line.lstrip().startswith(("[", "{")) for line in top)
    if not start or (opens_json and suffix not in (".csv", ".tsv")):
        return read_json(chain(top, lines))
    header, top, note = find_header(top, slots)
    notes += [note] if note else []
    wanted = ["slots"] if "slots" in header else slots or header
    # The reader looks for event fields unless told that there are none.
    columns = dict.fromkeys(FIELDS, "") | {f"slot {name}": name for name in wanted}
    try:
        table = read_table(chain(top, lines), Layout(columns, fixed={"type": "turn"}))
    except FileError as error:
        raise FileError(str(error).replace("--map slot", "slot")) from None
    names = {table.binding.sources[f"slot {name}"][0]: name for name in wanted}
    rows = [entry.content for entry in table.entries if isinstance(entry.content, dict)]
    for column in names:
        _respell_numbers(rows, column, layout, semicolons=table.separator == ";")
    return [entry._replace(content=_cells(entry.content, names)) for entry in table.entries]


def _respell_numbers(
    rows: list[dict[str, str]], column: str, layout: Layout, *, semicolons: bool
) -> None:
    """A spreadsheet's 1.200 or 1,5 must match the number that the agent will give."""
    cells = sorted({row[column] for row in rows if row.get(column)})
    numbers = Numbers(layout.decimal, lambda: cells, semicolons=semicolons)
    try:
        spelled = {cell: repr(numbers.read(cell)) for cell in cells if not cell.isdigit()}
    except BadValue:
        return  # it is not a column of numbers
    for row in rows:
        if row.get(column) in spelled:
            row[column] = spelled[row[column]]


def _cells(row: Any, names: dict[str, str]) -> Any:
    if isinstance(row, BadValue):
        return row
    try:
        return {
            names[column]: msgspec.json.decode(cell) if cell[0] in "[{" else cell
            for column, cell in row.items()
            if cell
        }
    except (ValueError, RecursionError) as error:
        return BadValue(f"a cell starts like JSON and is not: {error}")


def _read(content: Any, wanted: Sequence[str]) -> dict[str, Observed]:
    if isinstance(content, BadValue):
        raise content
    if not isinstance(content, dict):
        raise BadValue("a sample must be a JSON object")
    if "slots" in content or {"type", "agent"} <= content.keys():
        content = content.get("slots") or {}
        if not isinstance(content, dict):
            raise BadValue("slots: must be a JSON object")
    elif not wanted:
        content = {name: slot for name, slot in content.items() if name not in _IDENTIFIERS}
    return {
        name: _observe(name, slot)
        for name, slot in content.items()
        if slot is not None and (name in wanted or not wanted)
    }


def _observe(name: str, slot: Any) -> Observed:
    try:
        observed = observe(slot)
        "".join([name, *observed.shares]).encode()
    except UnicodeError:
        raise BadValue(f"{quote(name)} {NOT_UTF8}") from None
    except ValueError as error:
        raise BadValue(f"{quote(name)}: {error}") from None
    if len(name) > MAX_NAME:
        raise BadValue(f"{quote(name)} is over {MAX_NAME} characters")
    return observed


def _drop_free_text(samples: Samples, names: list[str]) -> None:
    """Ids, times and prose seldom repeat, and a slot's values do."""
    for name in names:
        filled = [row[name] for row in samples.rows if name in row]
        values = {value for slot in filled for value in slot.shares}
        if all(slot.is_label for slot in filled) and len(values) > max(len(filled) / 2, 10):
            samples.notes.append(f"leaving out {quote(name)}: most of its values occur only once")
            for row in samples.rows:
                row.pop(name, None)


def _note_strays(samples: Samples, names: list[str]) -> None:
    """A value that occurs once is often a typing error, or a line that is no sample."""
    for name in names:
        seen = Counter(value for row in samples.rows if name in row for value in row[name].shares)
        if once := [quote(value) for value, count in seen.items() if count == 1]:
            samples.notes.append(f"{quote(name)} has only once: {', '.join(once[:_STRAYS_SHOWN])}")
