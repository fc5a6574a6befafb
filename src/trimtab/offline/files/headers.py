"""Finds a table's header when its names are the user's own, so that only its shape can tell."""

import csv
import io
from collections import Counter
from collections.abc import Sequence
from itertools import zip_longest
from statistics import median_high
from typing import NamedTuple

from trimtab.offline.files.layout import FileError, quote

_USUAL = 3  # times that a value occurs in its column; a header may be there twice


class Header(NamedTuple):
    names: list[str]
    top: list[str]
    """The same lines, with the header on one of them and its other row blank."""
    note: str | None = None


def find_header(top: list[str], wanted: Sequence[str]) -> Header:
    """The first row as wide as a usual one; a title above it has fewer cells. Raises FileError."""
    # The comma is the last choice, as decimal commas may stand on every line.
    separator = max("\t;|,", key=lambda mark: sum(mark in line for line in top))
    split = (
        [cell.strip() for cell in next(csv.reader([line], delimiter=separator), [])] for line in top
    )
    if not (found := {line: row for line, row in enumerate(split) if any(row)}):
        raise FileError("the table has no header")
    lines, rows = list(found), list(found.values())
    columns = [Counter(filter(None, cells)) for cells in zip_longest(*rows)]
    width = min(median_high(map(len, rows)), max(len(_filled(row)) for row in rows))
    at = next(at for at, row in enumerate(rows) if len(_filled(row)) >= width)

    def header(names: list[str], first: int, last: int, note: str | None = None) -> Header:
        csv.writer(line := io.StringIO(), delimiter=separator).writerow(names)
        blanks = ["\n"] * (lines[last] - lines[first])
        rewritten = [*top[: lines[first]], line.getvalue(), *blanks, *top[lines[last] + 1 :]]
        return Header(_filled(names), rewritten, note)

    if at and _is_sample(rows[at], columns):  # merged cells leave gaps in each row of the header
        first = at - 2 if at > 1 and len(rows[at - 2]) == len(rows[at - 1]) else at - 1
        names = [lower or upper for upper, lower in zip(rows[first], rows[at - 1], strict=True)]
        return header(names, first, at - 1)
    upper, lower = rows[at], rows[at + 1] if at + 1 < len(rows) else []
    if not _is_no_sample(lower, columns):
        return Header(_filled(upper), top)
    could_name = [row for row in (upper, lower) if _could_name(row, width, wanted)]
    if len(could_name) > 1:
        raise FileError(
            f"lines {lines[at] + 1} and {lines[at + 1] + 1} could each be the header; "
            f"name the slots, as in --slot {quote(lower[0])}, or remove one of the lines"
        )
    names = could_name[0] if could_name else upper
    note = f"lines {lines[at] + 1} and {lines[at + 1] + 1} are taken as one header"
    return header(names, at, at + 1, note)


def _filled(row: list[str]) -> list[str]:
    return list(filter(None, row))


def _is_sample(row: list[str], columns: list[Counter[str]]) -> bool:
    pairs = zip(row, columns, strict=False)
    return any(column[cell] >= _USUAL or cell.startswith(("{", "[")) for cell, column in pairs)


def _is_no_sample(row: list[str], columns: list[Counter[str]]) -> bool:
    """One rare value proves nothing. Several do, and so does one with nothing beside it."""
    repeating = [
        cell
        for cell, column in zip(row, columns, strict=False)
        if max(column.values(), default=0) >= _USUAL or any(text[0] in "{[" for text in column)
    ]
    return len(repeating) > 1 and any(repeating) and not _is_sample(row, columns)


def _could_name(row: list[str], width: int, wanted: Sequence[str]) -> bool:
    names = {name.casefold() for name in _filled(row)}
    if wanted:
        return names.issuperset(name.casefold() for name in wanted)
    return len(names) >= width and all(name[0].isalnum() for name in names)
