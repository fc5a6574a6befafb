"""Numbers as people and spreadsheets write them."""

import re
import unicodedata
from collections.abc import Callable, Iterable
from functools import cached_property

from trimtab.offline.files.layout import BadValue, FileError, quote

_SPELLINGS = {
    "point": re.compile(r"[+-]?((\d+|[1-9]\d{0,2}([, ']\d{3})+)(\.\d*)?|\.\d+)([eE][+-]?\d+)?"),
    "comma": re.compile(r"[+-]?((\d+|[1-9]\d{0,2}([. ']\d{3})+)(,\d*)?|,\d+)([eE][+-]?\d+)?"),
}
_TO_PYTHON = {"point": str.maketrans("", "", ", '"), "comma": str.maketrans(",", ".", ". '")}


def _readings(text: str) -> dict[str, float]:
    """What the text means under each decimal mark that it fits."""
    text = unicodedata.normalize("NFKC", text).replace("\N{MINUS SIGN}", "-")
    return {
        mark: float(text.translate(_TO_PYTHON[mark]))
        for mark, spelling in _SPELLINGS.items()
        if spelling.fullmatch(text)
    }


class Numbers:
    """Reads one file's numbers. `1,234` is settled by the file's other numbers, or not at all."""

    def __init__(
        self, mark: str | None, cells: Callable[[], Iterable[str]], *, semicolons: bool
    ) -> None:
        self._mark = mark
        self._cells = cells
        self._semicolons = semicolons

    def read(self, text: str, *, whole: bool = False) -> float:
        readings = _readings(text)
        if self._mark:
            readings = {mark: value for mark, value in readings.items() if mark == self._mark}
        if not readings:
            with_mark = f" with a decimal {self._mark}" if self._mark else ""
            raise BadValue(f"{quote(text)} is not a number{with_mark}")
        values = set(readings.values())
        if whole:
            values = {value for value in values if value.is_integer()} or values
        return values.pop() if len(values) == 1 else self._settle(text, readings)

    def _settle(self, text: str, readings: dict[str, float]) -> float:
        if len(self._marks_in_use) == 1:
            return readings[self._marks_in_use[0]]
        # Spreadsheets separate by semicolons where the point marks thousands.
        if "." in text and not self._semicolons:
            return readings["point"]
        raise FileError(
            f"{quote(text)} is {readings['point']:g} with --decimal point "
            f"and {readings['comma']:g} with --decimal comma; pass one of them"
        )

    @cached_property
    def _marks_in_use(self) -> list[str]:
        fits = map(_readings, set(self._cells()))
        return sorted({mark for readings in fits if len(readings) == 1 for mark in readings})
