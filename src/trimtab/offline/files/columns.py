"""Decides which column, or JSON key, feeds which event field."""

import re
import unicodedata
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from trimtab.offline.files.fields import ATTRIBUTE, FIELDS, fields_of
from trimtab.offline.files.layout import FileError, Layout, quote
from trimtab.offline.files.tools import FLAT, NESTED, ToolExport

ANY_KEY = "*"  # as a step of a path
KEY_COLUMN = "the key at *"  # which is the metric

_OTHER_NAMES = {
    "value": ("score",),
    "ts": ("timestamp", "datetime", "createdat", "date", "time"),
    "trace": ("traceid",),
}
# Elsewhere these are counters. Taken as ours, they would merge scores or fake long conversations.
_FALSE_FRIENDS = ("turn", "index")
# Each of these may say what was judged, or may be a person's name or a row's key.
_METRIC_LIKE = ("name", "key", "metric_name", "score_name", "eval_name", "evaluator", "scorer")
_INHERITED = {"agent", "conversation", "case", "trace", "traceid", "ts", *_OTHER_NAMES["ts"]}
_NOT_ALPHANUMERIC = re.compile(r"[\W_]")


@lru_cache(maxsize=1024)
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
    tool: ToolExport | None
    maybe_metric: str | None
    """A column that is not read, though without it several metrics may be pooled."""

    @property
    def columns(self) -> list[str]:
        return [name for names in self.sources.values() for name in names]

    def apply(self, row: Mapping[str, Any]) -> dict[str, Any]:
        """Raises NoScore."""
        fields = {}
        for field, names in self.sources.items():
            value = look_up(row, names[0]) if len(names) == 1 else _join(row, names)
            if value is not None:
                fields[field] = value
        if self.tool:
            fields["value"] = self.tool.score(fields)
            fields = {name: cell for name, cell in fields.items() if name[0] != "_"}
            if fields["value"] is None:
                del fields["value"]
        return fields | self.fixed


def look_up(row: Any, name: str) -> Any:
    """By a key, or by a path of keys and places in arrays."""
    if isinstance(row, dict) and name in row:
        return row[name]
    for key in name.split("."):
        if isinstance(row, list):
            row = row[int(key)] if key.isdecimal() and int(key) < len(row) else None
        else:
            row = row.get(key) if isinstance(row, dict) else None
    return row


def _join(row: Mapping[str, Any], names: tuple[str, ...]) -> str:
    parts = (look_up(row, name) for name in names)
    return " ".join(str(part) for part in parts if part is not None)


def is_inherited(key: str) -> bool:
    """Whether the key, on an object, holds for the rows inside it."""
    return plain_name(key) in _INHERITED


def recognised(cells: Sequence[str], layout: Layout) -> int:
    """How much a line looks like a header. A column that the user named counts double."""
    names = set(map(plain_name, cells))
    mapped = {
        plain_name(name) for text in layout.columns.values() for name in (text, *text.split("+"))
    }
    return len(names & _KNOWN) + 2 * len(names & mapped - {""}) + (tool_of(cells) is not None)


def tool_of(header: Sequence[str]) -> ToolExport | None:
    names = set(map(plain_name, header))
    for tool in (*NESTED, *FLAT):
        if all(names.intersection(map(plain_name, sign.split("|"))) for sign in tool.signs):
            return tool
    return None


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
    of_scores = not typed and str(layout.fixed.get("type", "score")).lower() == "score"
    tool = tool_of(header) if of_scores else None
    if tool and set(_matching(free, "metric", "value", "score")) - _own_columns(header, tool):
        tool = None  # it only looks like one
    # Plain JSON must be in the event format, as it must on every other way in.
    foreign = not typed and (table or bool(layout.columns or layout.fixed or tool))
    fixed = ({"type": "score"} if foreign else {}) | dict(layout.fixed)
    known = _known_columns(header, layout, tool, table=table)
    known = {field: names for field, names in known.items() if field not in settled}
    found = {
        field: _by_name(field, free, table=table, foreign=foreign)
        for field in (fields_of(str(fixed["type"])) if foreign else FIELDS)
        if field not in {*settled, *known} and not (foreign and field in _FALSE_FRIENDS)
    }
    sources = {field: names for field, names in (found | known | named).items() if names}
    if table:
        _check_complete(header, sources, fixed)
    pooled = of_scores and foreign and "metric" not in {*sources, *settled}
    maybe_metric = next(iter(_matching(free, *_METRIC_LIKE)), None) if pooled else None
    return Binding(sources, fixed, foreign, tool, maybe_metric)


def _own_columns(header: Sequence[str], tool: ToolExport) -> set[str]:
    return set(_matching(header, *"|".join(tool.columns.values()).split("|")))


def _known_columns(
    header: Sequence[str], layout: Layout, tool: ToolExport | None, *, table: bool
) -> dict[str, tuple[str, ...]]:
    """Those that config or the tool's format names, where the file has them."""
    wanted = {name: [name] for name in header if name.startswith(ATTRIBUTE)}
    wanted["metric"] = [KEY_COLUMN]
    wanted |= {field: text.split("|") for field, text in (tool.columns if tool else {}).items()}
    wanted |= {ATTRIBUTE + name: [column] for name, column in layout.attributes.items()}
    known: dict[str, tuple[str, ...]] = {}
    for field, names in wanted.items():
        for name in names:
            is_path = not table and "." in name and name.partition(".")[0] in header
            if matches := _matching(header, name) or [name] * is_path:
                known.setdefault(field, (matches[0],))
    return known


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


def _by_name(field: str, header: list[str], *, table: bool, foreign: bool) -> tuple[str, ...]:
    matches = _matching(header, field)
    # In another tool's file, `value` may as well be a label, an answer or an amount of money.
    if (not matches and (table or foreign)) or (foreign and field == "value"):
        matches += _matching(header, *_OTHER_NAMES.get(field, ()))
    if field == "ts" and sorted(map(plain_name, matches)) == ["date", "time"]:
        return tuple(sorted(matches, key=plain_name))
    if len(matches) > 1 and (table or foreign) and field != "attributes":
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
