"""Decides which column, or JSON key, feeds which event field."""

import re
import unicodedata
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from trimtab.offline.files.fields import FIELDS, fields_of
from trimtab.offline.files.layout import FileError, Layout, quote

_OTHER_NAMES = {
    "value": ("score",),
    "ts": ("timestamp", "datetime", "createdat", "date", "time"),
    "trace": ("traceid",),
}
# Elsewhere these are counters. Taken as ours, they would merge scores or fake long conversations.
_FALSE_FRIENDS = ("turn", "index")
_NOT_ALPHANUMERIC = re.compile(r"[\W_]")


def plain_name(name: str) -> str:
    """`Tokens In`, `tokensIn` and `tokens_in` are one name."""
    return _NOT_ALPHANUMERIC.sub("", unicodedata.normalize("NFKC", name).casefold()) or name


_KNOWN = {*map(plain_name, FIELDS), *(name for names in _OTHER_NAMES.values() for name in names)}


@dataclass(frozen=True)
class Binding:
    sources: dict[str, tuple[str, ...]]
    fixed: dict[str, Any]
    foreign: bool
    """Another tool wrote it, so that an `id` may be a row's or a question's, not an event's."""

    @property
    def columns(self) -> list[str]:
        return [name for names in self.sources.values() for name in names]

    def apply(self, row: Mapping[str, Any]) -> dict[str, Any]:
        fields = {}
        for field, names in self.sources.items():
            value = _look_up(row, names[0]) if len(names) == 1 else _join(row, names)
            if value is not None:
                fields[field] = value
        return fields | self.fixed


def _look_up(row: Any, name: str) -> Any:
    if name in row:
        return row[name]
    for key in name.split("."):
        row = row.get(key) if isinstance(row, dict) else None
    return row


def _join(row: Mapping[str, Any], names: tuple[str, ...]) -> str:
    parts = (_look_up(row, name) for name in names)
    return " ".join(str(part) for part in parts if part is not None)


def recognised(cells: Sequence[str], layout: Layout) -> int:
    """How much a line looks like a header. A column that the user named counts double."""
    names = set(map(plain_name, cells))
    mapped = {
        plain_name(name) for text in layout.columns.values() for name in (text, *text.split("+"))
    }
    return len(names & _KNOWN) + 2 * len(names & mapped - {""})


def bind(header: Sequence[str], layout: Layout, *, table: bool) -> Binding:
    """A table is checked here as a whole; JSON objects differ, and are checked one by one."""
    named = {
        field: _mapped(text, header, field, table=table)
        for field, text in layout.columns.items()
        if text
    }
    taken = {name for names in named.values() for name in names}
    free = [name for name in header if name not in taken]
    settled = {*layout.columns, *layout.fixed}
    typed = "type" in named or ("type" not in settled and "type" in map(plain_name, free))
    # Plain JSON must be in the event format, as it must on every other way in.
    foreign = not typed and (table or bool(layout.columns or layout.fixed))
    fixed = ({"type": "score"} if foreign else {}) | dict(layout.fixed)
    found = {
        field: _by_name(field, free, table=table, other_names=table or foreign)
        for field in (fields_of(str(fixed["type"])) if foreign else FIELDS)
        if field not in settled and not (foreign and field in _FALSE_FRIENDS)
    }
    sources = {field: names for field, names in (found | named).items() if names}
    if table:
        _check_complete(header, sources, fixed)
    return Binding(sources, fixed, foreign)


def _matching(header: Sequence[str], *names: str) -> list[str]:
    plain = set(map(plain_name, names))
    exact = [column for column in header if column in names] if len(names) == 1 else []
    return exact or [column for column in header if plain_name(column) in plain]


def _mapped(text: str, header: Sequence[str], field: str, *, table: bool) -> tuple[str, ...]:
    columns = []
    for name in [text] if _matching(header, text) else text.split("+"):
        matches = _matching(header, name)
        if table and len(matches) != 1:
            count = f"{len(matches)} columns are" if matches else "no column is"
            raise FileError(f"--map {field}: {count} named {quote(name)}; {_listed(header)}")
        columns.append(matches[0] if matches else name)
    return tuple(columns)


def _by_name(field: str, header: list[str], *, table: bool, other_names: bool) -> tuple[str, ...]:
    matches = _matching(header, field)
    if not matches and other_names:
        matches = _matching(header, *_OTHER_NAMES.get(field, ()))
    if field == "ts" and sorted(map(plain_name, matches)) == ["date", "time"]:
        return tuple(sorted(matches, key=plain_name))
    if len(matches) > 1 and (table or other_names):
        either = " and ".join(map(quote, matches))
        raise FileError(f"{either} could each be `{field}`; pass --map {field}=COLUMN")
    return tuple(matches[:1])


def _check_complete(
    header: Sequence[str], sources: Mapping[str, Any], fixed: dict[str, Any]
) -> None:
    given = {*sources, *fixed}
    if fixed.get("type") == "score" and "value" not in given:
        raise FileError(f"no column holds the score; pass --map value=COLUMN; {_listed(header)}")


def _listed(header: Sequence[str]) -> str:
    return "the columns are " + ", ".join(quote(name) for name in header[:30] if name)
