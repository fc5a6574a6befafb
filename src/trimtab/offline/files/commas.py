"""Between commas, an unquoted 0,85 is two cells. It must not read as 0."""

import re
from collections.abc import Sequence

from trimtab.offline.files.columns import plain_name

_WITH_COMMA = re.compile(r"[$+-]?\d+,\d[\d.]*%?")
_NUMBER = re.compile(r"[$+-]?\d[\d.,]*%?")
_PROSE = re.compile(r"(note|comment|remark|reason|reasoning|explanation|rationale)s?")


def cut_number(cells: list[str], columns: Sequence[int]) -> str | None:
    """The first of these columns that makes a number together with the cell after it."""
    pairs = (",".join(cells[at : at + 2]) for at in columns if at + 1 < len(cells))
    return next(filter(_WITH_COMMA.fullmatch, pairs), None)


def columns_in_doubt(header: list[str], rows: list[list[str]], numeric: list[int]) -> list[int]:
    """Where a row that is not too long may still hold a cut number.

    That takes a row that leaves off its last cells. It is likely if other rows do, or if the next
    column is for prose, unless that column is seen to hold numbers of its own.
    """
    ragged = any(len(cells) < len(header) for cells in rows)
    return [
        at
        for at in numeric
        if at + 1 < len(header)
        and (ragged or _PROSE.fullmatch(plain_name(header[at + 1])))
        and not _has_numbers_after(rows, at)
    ]


def _has_numbers_after(rows: list[list[str]], at: int) -> bool:
    followed = [cells for cells in rows if len(cells) > at + 1 and _NUMBER.fullmatch(cells[at + 1])]
    if any(not cut_number(cells, [at]) for cells in followed):
        return True
    # Among scores of 0 and 1, a 1,250 would be off the scale.
    binary = all(cells[at] in ("0", "1") for cells in followed)
    return binary and any(cells[at] == "1" and cells[at + 1].strip("0") for cells in followed)
