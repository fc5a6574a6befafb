"""Times as people and spreadsheets write them."""

import re
from collections.abc import Callable, Iterable
from datetime import UTC, date, datetime, timedelta, tzinfo
from functools import cached_property
from typing import Literal

from dateutil import parser, tz

from trimtab.core.units import DAY
from trimtab.offline.files.layout import BadValue, FileError, Layout, quote

_YEAR_LAST = re.compile(r"(?<![\d:./-])(\d\d?)([-/.])(\d\d?)\2(\d{4}|\d\d)(?![\d:])")
_COMPACT = re.compile(r"(19|20)\d\d[01]\d[0-3]\d(\d{6})?")
# dateutil reads GMT+1 as POSIX does, an hour behind; people and JavaScript mean an hour ahead.
_NAMED_OFFSET = re.compile(r"(?:GMT|UTC)([+-][\d:]+)(?: \(.*\))?")
_EXCEL_DAY_ZERO = datetime(1899, 12, 30)
_EXCEL_DAYS = (36_526, 73_051)  # the years 2000 to 2099
_EPOCH_MS = (10**12, 10**13)  # the years 2001 to 2286
_NO_DATE = datetime(1, 1, 1)


def looks_like_excel(days: float) -> bool:
    return _EXCEL_DAYS[0] <= days < _EXCEL_DAYS[1]


def is_compact(text: str) -> bool:
    """Whether digits such as 20260314 spell a date, and not a count of seconds."""
    return _COMPACT.fullmatch(text) is not None


class Dates:
    """Reads one file's times. `01/02/2026` is settled by the file's other dates, or not at all."""

    def __init__(self, layout: Layout, cells: Callable[[], Iterable[str]]) -> None:
        self._style = layout.dates
        self._zone = layout.timezone
        self._cells = cells
        self.assumed_utc = False
        self.counts = self._style in ("epoch", "epoch-ms", "excel")
        """The user said what a bare number counts."""

    def from_number(self, number: float) -> float:
        if not self.counts and _EPOCH_MS[0] <= number < _EPOCH_MS[1]:
            raise BadValue(f"{number:.0f} seems to be in milliseconds; pass --dates epoch-ms")
        if self._style != "excel":
            return number / 1000 if self._style == "epoch-ms" else number
        try:
            return self._epoch(_EXCEL_DAY_ZERO + timedelta(seconds=round(number * DAY)))
        except (ValueError, OverflowError):
            raise BadValue(f"{number:g} is not a spreadsheet's day number") from None

    def from_text(self, text: str) -> float:
        try:
            return self._epoch(self._parse(text))
        except (ValueError, ArithmeticError):
            raise BadValue(f"{quote(text)} is not a date") from None

    def _parse(self, text: str) -> datetime:
        try:
            return datetime.fromisoformat(text)
        except ValueError:
            pass
        if match := _YEAR_LAST.search(text):
            text = f"{text[: match.start()]}{self._to_iso(match)}{text[match.end() :]}"
        text = _NAMED_OFFSET.sub(r"\1", text)
        moment = parser.parse(text, default=_NO_DATE, tzinfos=self._named_zone)
        if moment.year == _NO_DATE.year:
            raise BadValue(f"{quote(text)} has no year")
        return moment

    def _epoch(self, moment: datetime) -> float:
        if moment.tzinfo is None:
            self.assumed_utc |= self._zone is None
            moment = moment.replace(tzinfo=self._zone or UTC)
        return moment.timestamp()

    def _named_zone(self, name: str | None, offset: int | None) -> tzinfo | None:
        if offset is not None:
            return tz.tzoffset(name, offset)
        if name and self._zone is None:
            raise FileError(f"the zone {quote(name)} has no one meaning; pass --timezone")
        return None

    def _to_iso(self, match: re.Match[str]) -> str:
        """Spelled out, because dateutil swaps day and month in silence when one does not fit."""
        first, separator, second, last = match.groups()
        style = self._style
        if style not in ("day-first", "month-first", "year-first"):
            if len(last) == 2 and (separator == "-" or self._year_may_lead):
                raise FileError(
                    f"{quote(match[0])} may start with the day, the month or the year; "
                    "pass --dates day-first, month-first or year-first"
                )
            plain = (separator == "." and not self._orders_seen[1]) or int(first) == int(second)
            style = "day-first" if plain else self._order_in_use(match[0])
        year, month, day = {
            "day-first": (last, second, first),
            "month-first": (last, first, second),
            "year-first": (first, second, last),
        }[style]
        return date(int(year) + (2000 if len(year) <= 2 else 0), int(month), int(day)).isoformat()

    def _order_in_use(self, text: str) -> Literal["day-first", "month-first"]:
        day_first, month_first = self._orders_seen
        if day_first == month_first:
            raise FileError(
                f"{quote(text)} may start with the day or the month, and the file's other dates "
                "do not settle it; pass --dates day-first or --dates month-first"
            )
        return "day-first" if day_first else "month-first"

    @cached_property
    def _written(self) -> set[tuple[int, int, int]]:
        matches = filter(None, map(_YEAR_LAST.search, self._cells()))
        return {(int(match[1]), int(match[3]), int(match[4])) for match in matches}

    @cached_property
    def _orders_seen(self) -> tuple[bool, bool]:
        dates = self._written
        return any(a > 12 >= b for a, b, _ in dates), any(b > 12 >= a for a, b, _ in dates)

    @cached_property
    def _year_may_lead(self) -> bool:
        """As in 26/03/14 and 26/03/15: a history has more days than years."""
        firsts, lasts = ({each[at] for each in self._written} for at in (0, 2))
        return len(lasts) > len(firsts) and not self._orders_seen[1]
