"""CSV and TSV: finds the header and the separator, and gives each row by column name."""

import _csv
import csv
import re
from collections.abc import Iterable, Iterator
from itertools import chain, islice, tee
from typing import NamedTuple

from trimtab.offline.files.columns import Binding, bind, recognised
from trimtab.offline.files.commas import columns_in_doubt, cut_number
from trimtab.offline.files.fields import NUMERIC
from trimtab.offline.files.layout import BadValue, Entry, FileError, Layout, quote

_SEPARATORS = "\t,;|"  # the tab first: a file of one column may hold decimal commas
_HEADER_SEARCH_LINES = 50
_TOTALS = re.compile(r"(grand )?(totals?|sum|average|mean):?", re.IGNORECASE)

csv.field_size_limit(2**31 - 1)  # exports often keep whole transcripts in a column that we ignore


class Table(NamedTuple):
    separator: str
    binding: Binding
    entries: list[Entry]


def read_table(lines: Iterator[str], layout: Layout) -> Table:
    top = list(islice(lines, _HEADER_SEARCH_LINES))
    line, separator, header = _find_header(top, layout)
    binding = bind(header, layout, table=True)
    rows = _rows(chain(top[line:], lines), separator, line)
    return Table(separator, binding, list(_entries(rows, header, binding, separator, layout)))


def _find_header(top: list[str], layout: Layout) -> tuple[int, str, list[str]]:
    """The line that names the most fields: titles and export details may stand above it."""
    candidates: list[tuple[int, str, list[str]]] = [
        (number, separator, next(_reader([text], separator), []))
        for number, text in enumerate(top, 1)
        for separator in _SEPARATORS
    ]
    line, separator, cells = max(candidates, key=lambda it: (recognised(it[2], layout), len(it[2])))
    if not recognised(cells, layout):
        first = next((text.strip() for text in top if text.strip()), "")
        raise FileError(
            f"no header names an event field (the file starts with {quote(first)}); "
            "pass --map value=COLUMN, or --encoding if the file is not UTF-8"
        )
    return line, separator, [cell.strip() for cell in cells]


def _reader(lines: Iterable[str], separator: str, *, strict: bool = False) -> "_csv.Reader":
    return csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=strict)


def _rows(lines: Iterator[str], separator: str, line: int) -> Iterator[tuple[int, list[str]]]:
    """Rows that are not blank, each with the line on which it starts."""
    end = "\x00end"  # a quote that is never closed swallows this too, and so gives itself away
    lines, again = tee(chain(lines, [end]))
    reader, start = _reader(lines, separator), line + 1
    for row in reader:
        if row == [end]:
            return
        if row and row[-1].endswith(end):
            raise FileError(f"line {start}: a quote is opened and never closed")
        written = list(islice(again, line + reader.line_num + 1 - start))
        if len(written) > 1:
            _check_quotes(written, separator, start)
        cells = [cell.strip() for cell in row]
        if any(cells):
            yield start, cells
        start = line + reader.line_num + 1


def _check_quotes(written: list[str], separator: str, start: int) -> None:
    """A stray quote runs on to the next one, and would take the rows between as its text."""
    try:
        next(_reader(written, separator, strict=True))
    except csv.Error:
        raise FileError(
            f"line {start}: a quote is opened and runs on into line {start + len(written) - 1}; "
            "close it, or remove it"
        ) from None


def _entries(
    rows: Iterator[tuple[int, list[str]]],
    header: list[str],
    binding: Binding,
    separator: str,
    layout: Layout,
) -> Iterator[Entry]:
    wanted = {name: header.index(name) for name in binding.columns}
    numeric = sorted(wanted[names[0]] for of, names in binding.sources.items() if of in NUMERIC)
    may_be_cut = numeric if separator == "," else []
    body = [(line, cells) for line, cells in rows if cells != header]  # exports joined end to end
    in_doubt = columns_in_doubt(header, [cells for _, cells in body], may_be_cut)
    for line, cells in body:
        if any(cells[len(header) :]):
            problem = f"{len(cells)} cells under a header of {len(header)}; is a quote missing?"
        elif len(cells) > len(header) and (cut := cut_number(cells, may_be_cut)):
            problem = f"{quote(cut)} may be one number; quote it, or remove the row's last comma"
        elif layout.decimal != "point" and (cut := cut_number(cells, in_doubt)):
            problem = f"{quote(cut)} may be one number; quote it, or else pass --decimal point"
        elif _is_summary(cells, header, binding):
            problem = f"{quote(cells[0])} marks a summary row, not an event"
        else:
            yield Entry(line, {name: cells[at] for name, at in wanted.items() if at < len(cells)})
            continue
        yield Entry(line, BadValue(problem))


def _is_summary(cells: list[str], header: list[str], binding: Binding) -> bool:
    """A question may be called "sum" too, and then its row has a time."""
    if not _TOTALS.fullmatch(cells[0]) or binding.sources.get("metric") == (header[0],):
        return False
    places = map(header.index, binding.sources.get("ts", ()))
    return not any(0 < at < len(cells) and cells[at] for at in places)
