"""When two answers are the same answer: case, spacing, numbers, units and dates."""

import re
import unicodedata
from collections.abc import Iterable, Mapping
from datetime import date
from decimal import Decimal
from functools import lru_cache
from typing import TypeAlias

Answer: TypeAlias = str | bool | int | float

_WRAPPING = "\"'`\u2018\u2019\u201c\u201d "
# A leading zero marks a code, such as 007, which stays text.
_QUANTITY = re.compile(
    r"([+-]?(?:(?:[1-9]\d{0,2}(?:,\d{3})+|[1-9]\d*|0)(?:\.\d+)?|\.\d+)(?:e[+-]?\d{1,2})?) ?(\D*)",
    re.ASCII,
)
_SCALES = {
    "": {"": "1"},
    "%": {"% percent": "1"},
    "m": {"mm": "0.001", "cm": "0.01", "m meter meters metre metres": "1", "km": "1000"},
    "g": {"mg": "0.001", "g gram grams": "1", "kg kilogram kilograms": "1000"},
    "l": {"ml": "0.001", "l liter liters litre litres": "1"},
    "s": {
        "ms": "0.001",
        "s sec second seconds": "1",
        "min minute minutes": "60",
        "h hr hour hours": "3600",
        "day days": "86400",
    },
}
_UNITS = {
    name: (base, Decimal(size))
    for base, sizes in _SCALES.items()
    for names, size in sizes.items()
    for name in names.split(" ")
}
_MONTH_NAMES = (
    "january february march april may june july august september october november december"
)
_MONTHS = {
    form: number
    for number, name in enumerate(_MONTH_NAMES.split(), 1)
    for form in (name, name[:3], str(number), f"{number:02}")
}
# 01/02/2025 is left as it is: it means different days in different places.
_DAY, _MONTH, _YEAR = r"(?P<d>\d\d?)(?:st|nd|rd|th)?", r"(?P<m>[a-z]+)\.?", r"(?P<y>\d{4})"
_DATES = [
    re.compile(rf"{_YEAR}[-/](?P<m>\d\d?)[-/]{_DAY}"),
    re.compile(rf"{_DAY} {_MONTH},? {_YEAR}"),
    re.compile(rf"{_MONTH} {_DAY},? {_YEAR}"),
]
_LONGEST_QUANTITY = 24  # characters; a longer one could lose digits, so it stays text


@lru_cache(maxsize=2048, typed=True)
def normalise(answer: Answer) -> str:
    """The form in which answers are compared. It is empty if the answer says nothing."""
    text = " ".join(unicodedata.normalize("NFKC", str(answer)).casefold().split())
    text = text.lstrip(_WRAPPING).rstrip(_WRAPPING + ".!")
    return _quantity(text) or _date(text) or text


def label_index(labels: Mapping[str, Iterable[Answer]]) -> dict[str, str]:
    """From each normalised spelling to its label. Raises ValueError if one has two."""
    index: dict[str, str] = {}
    for label, spellings in labels.items():
        for spelling in (label, *spellings):
            if (other := index.setdefault(normalise(spelling), label)) != label:
                raise ValueError(f"`labels`: {spelling!r} is under both {other!r} and {label!r}")
    return index


def _quantity(text: str) -> str | None:
    match = _QUANTITY.fullmatch(text) if len(text) <= _LONGEST_QUANTITY else None
    if not match or match[2] not in _UNITS:
        return None
    base, size = _UNITS[match[2]]
    amount = Decimal(match[1].replace(",", "")) * size + 0  # adding zero drops the sign of -0
    return f"{amount.normalize():f} {base}".rstrip()


def _date(text: str) -> str | None:
    for pattern in _DATES:
        if (match := pattern.fullmatch(text)) and match["m"] in _MONTHS:
            try:
                return date(int(match["y"]), _MONTHS[match["m"]], int(match["d"])).isoformat()
            except ValueError:
                return None
    return None
