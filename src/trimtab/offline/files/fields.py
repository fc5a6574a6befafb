"""Turns the text of a cell into what its event field takes."""

import math
import re
import unicodedata
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import msgspec
from msgspec import inspect

from trimtab.offline.files.dates import Dates, is_compact, looks_like_excel
from trimtab.offline.files.layout import BadValue, FileError, quote
from trimtab.offline.files.numbers import Numbers
from trimtab.wire.events import AnyEvent
from trimtab.wire.records import usable_attributes

ATTRIBUTE = "attributes."  # and its name, as a field
STRAY_BYTE = re.compile("[\ud800-\udfff]")

_KINDS: dict[type[inspect.Type], str] = {
    inspect.FloatType: "number",
    inspect.IntType: "whole",
    inspect.BoolType: "flag",
    inspect.LiteralType: "word",
    inspect.StrType: "text",
}
_SPECIAL = {"ts": "ts", "value": "value", "scale": "scale", "slots": "json", "knob_types": "json"}
_SPECIAL |= {"answer": "text", "applied": "text", "attributes": "map", "span_nesting": "json"}


def _kind(field: inspect.Field) -> str:
    first = field.type.types[0] if isinstance(field.type, inspect.UnionType) else field.type
    return _SPECIAL.get(field.name) or _KINDS[type(first)]


def _kinds_by_type() -> dict[Any, dict[str, str]]:
    structs: Any = inspect.type_info(AnyEvent)
    return {
        each.tag: {field.name: _kind(field) for field in each.fields}
        for each in structs.types
        if each.tag != "passed"
    }


_BY_TYPE = _kinds_by_type()
FIELDS = {"type": "word"} | {name: kind for of in _BY_TYPE.values() for name, kind in of.items()}
NUMERIC = {name for name, kind in FIELDS.items() if kind in ("number", "whole", "value")}

_NOTHING = {"", "null", "none", "nan", "na", "n/a", "#n/a", "-", "\\n"}
_FLAGS = dict.fromkeys(["true", "t", "yes", "y", "pass", "passed", "success", "correct"], True)
_FLAGS |= dict.fromkeys(["false", "f", "no", "n", "fail", "failed", "failure", "incorrect"], False)
_BOUND = r"(-?\d+(?:\.\d+)?)"
_SCALE = re.compile(rf"[\[(]?\s*{_BOUND}\s*(?:[-,;:\N{{EN DASH}} ]|\.\.|to)\s*{_BOUND}\s*[\])]?")
_DIGITS = re.compile(r"\d+(?:[.,]\d+)?(?:[eE]\+?\d+)?")
_UNIT_SCALES = (None, [0, 1], (0, 1))


def fields_of(kind: str) -> Iterable[str]:
    return _BY_TYPE.get(kind.lower(), FIELDS)


def read_scale(text: str) -> tuple[float, float]:
    """`1-5`, `1,5`, `[1, 5]` or `1..5`."""
    if match := _SCALE.fullmatch(text.strip()):
        return float(match[1]), float(match[2])
    raise BadValue(f"{quote(text)} is not a scale such as 1-5")


class Speller:
    """Reads the cells of one file."""

    def __init__(
        self, numbers: Numbers, dates: Dates, labels: Mapping[str, float], *, table: bool
    ) -> None:
        self._labels = {word.casefold(): value for word, value in labels.items()}
        self._numbers = numbers
        self._dates = dates
        self._table = table
        self._first_time = True
        self._readers: dict[str, Callable[[str], Any]] = {
            "number": lambda text: numbers.read(text.removeprefix("$")),
            "whole": self._whole,
            "flag": self._flag,
            "word": lambda text: re.sub("[ -]", "_", text.lower()),
            "ts": self._time,
            "scale": read_scale,
            "json": self._json,
            "map": self._map,
            "value": str,  # needs the scale, so it is read last
        }

    def spell(self, cells: dict[str, Any]) -> dict[str, Any]:
        """Keeps the fields of the row's own type, so that a stray column cannot spoil it."""
        kind = cells.get("type")
        kind = kind.strip().lower() if isinstance(kind, str) else None
        if kind not in _BY_TYPE:
            return {name: cells[name] for name in ("type", "agent") if name in cells}
        fields: dict[str, Any] = {"type": kind}
        kinds, name = _BY_TYPE[kind], ""
        try:
            for name, cell in cells.items():
                if name in kinds and (value := self._read(kinds[name], cell)) is not None:
                    fields[name] = value
            if isinstance(fields.get(name := "value"), str):
                fields["value"] = self._score(fields["value"], fields.get("scale"))
        except (BadValue, FileError) as error:
            raise type(error)(f"{name}: {error}") from None
        if (attributes := self._attributes(cells, fields.pop("attributes", None))) is not None:
            fields["attributes"] = usable_attributes(attributes)
        return fields

    def _attributes(self, cells: dict[str, Any], whole: Any) -> Any:
        own = {
            name.removeprefix(ATTRIBUTE): self._read("text", cell)
            if isinstance(cell, str)
            else cell
            for name, cell in cells.items()
            if name.startswith(ATTRIBUTE)
        }
        own = {name: value for name, value in own.items() if value is not None}
        return (whole if isinstance(whole, dict) else {}) | own if own else whole

    def _read(self, kind: str, cell: Any) -> Any:
        if kind == "scale" and isinstance(cell, list):
            return [self._numbers.read(end) if isinstance(end, str) else end for end in cell]
        if isinstance(cell, float) and not math.isfinite(cell) and kind != "map":
            if math.isnan(cell):
                return None
            raise BadValue(f"{cell} is not a number")
        if kind == "text" and isinstance(cell, float) and cell.is_integer():
            return int(cell)  # pandas writes a column of ids so, once one is missing
        if not isinstance(cell, str):
            is_time = kind == "ts" and type(cell) in (int, float) and abs(cell) < 1e300
            return self._dates.from_number(cell) if is_time else cell
        if kind == "text":
            if not self._table:
                return cell
            return None if cell in ("", "NULL") else unicodedata.normalize("NFC", cell)
        text = cell.strip()
        if len(text) > 1 and text[0] == text[-1] == '"':  # its writer made JSON of each cell
            text = text[1:-1]
        absent = text.lower() in _NOTHING and (kind != "value" or not text)
        return None if absent else self._readers[kind](text)

    def _whole(self, text: str) -> float:
        number = self._numbers.read(text, whole=True)
        return int(number) if number.is_integer() else number

    def _flag(self, text: str) -> bool:
        flag = _FLAGS.get(text.lower())
        if flag is None and not re.fullmatch(r"[01]([.,]0+)?", text):
            raise BadValue(f"{quote(text)} is neither true nor false")
        return text[0] == "1" if flag is None else flag

    def _json(self, text: str) -> Any:
        try:
            return msgspec.json.decode(text)
        except (ValueError, RecursionError):
            raise BadValue(f"{quote(text)} is not JSON") from None

    def _map(self, text: str) -> Any:
        """Attributes never reject their event. The engine counts those that it cannot use."""
        try:
            return self._json(text)
        except BadValue:
            return text

    def _score(self, text: str, scale: Any) -> float:
        if text.casefold() in self._labels:
            return self._labels[text.casefold()]
        percent = text.endswith("%")
        if not percent and text.lower() not in _FLAGS:
            return self._numbers.read(text)
        if percent and scale in ([0, 100], (0, 100)):
            return self._numbers.read(text[:-1].strip())
        if scale not in _UNIT_SCALES:
            raise BadValue(f"{quote(text)} has no place on the scale {quote(scale)}")
        return self._numbers.read(text[:-1].strip()) / 100 if percent else _FLAGS[text.lower()]

    def _time(self, text: str) -> float:
        first, self._first_time = self._first_time, False
        if not _DIGITS.fullmatch(text) or (is_compact(text) and not self._dates.counts):
            return self._dates.from_text(text)
        number = float(text.replace(",", "."))
        if first and looks_like_excel(number) and not self._dates.counts:
            raise FileError(
                f"{quote(text)} may be a spreadsheet's day number or seconds into 1970; "
                "pass --dates excel or --dates epoch"
            )
        return self._dates.from_number(number)
