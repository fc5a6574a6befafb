"""Rows that lie in arrays inside a JSON object, as a whole evaluation run is often saved.

One path leads: each value that it reaches is a row. Every other path is read along that row's way.
"""

from collections.abc import Iterable, Iterator
from itertools import takewhile
from typing import Any, NamedTuple

from trimtab.offline.files.columns import ANY_KEY, KEY_COLUMN, is_inherited, look_up, tool_of
from trimtab.offline.files.fields import ATTRIBUTE, NUMERIC
from trimtab.offline.files.layout import Entry, Layout
from trimtab.offline.files.tools import NESTED, ToolExport

_PAGE = "data"  # the rows in a page of Langfuse's or Phoenix's API
_ROOTS = {tool.signs[0].partition(".")[0] for tool in NESTED}


class _Way(NamedTuple):
    nodes: list[Any]
    """The document, and what each step of the leading path came to."""
    keys: list[str]
    """What each * stood for."""
    forked: bool


def unnest(entries: Iterable[Entry], layout: Layout) -> Iterator[Entry]:
    """Each row in place of its document, with a column for each path."""
    mapped = {field: text for field, text in layout.columns.items() if text}
    mapped = {ATTRIBUTE + name: text for name, text in layout.attributes.items()} | mapped
    for entry in entries:
        rows = _rows(entry.content, mapped) if isinstance(entry.content, dict) else None
        if rows:
            yield from (Entry(entry.line, row, at) for at, row in enumerate(rows))
        else:
            yield entry


def _rows(document: dict[str, Any], mapped: dict[str, str]) -> list[Any] | None:
    tools = [] if _ROOTS.isdisjoint(document) else [t for t in NESTED if _has_signs(document, t)]
    own = [path for text in mapped.values() for path in (text, *text.split("+"))]
    if tools and "value" not in mapped:
        return [row for tool in tools for row in _rows_of(document, tool, own, None)]
    # A scale or a list of tags is an array too, and yet belongs to one row.
    leads = [text for field, text in mapped.items() if field in NUMERIC and "." in text]
    for lead in [mapped["value"]] if "value" in mapped else leads:
        if any(way.forked for way in _ways(document, lead)):
            if tools:
                tool = max(tools, key=lambda tool: _shared(tool.columns["value"], lead))
                return _rows_of(document, tool, own, lead)
            ways = _ways(document, lead)
            return [_neighbours(way) | _cells(way, lead, own) for way in ways]
    page = document.get(_PAGE)
    if isinstance(page, list) and page and isinstance(page[0], dict) and tool_of(list(page[0])):
        return page
    return None


def _has_signs(document: dict[str, Any], tool: ToolExport) -> bool:
    return all(
        any(way.nodes[-1] is not None for way in _ways(document, sign)) for sign in tool.signs
    )


def _rows_of(
    document: dict[str, Any], tool: ToolExport, own: list[str], lead: str | None
) -> list[Any]:
    paths = [*own, *(path for text in tool.columns.values() for path in text.split("|"))]
    lead, signs = lead or tool.columns["value"], dict.fromkeys(tool.signs)
    return [signs | _cells(way, lead, paths) for way in _ways(document, lead)]


def _cells(way: _Way, lead: str, paths: list[str]) -> dict[str, Any]:
    cells = {lead: way.nodes[-1]} | ({KEY_COLUMN: ".".join(way.keys)} if way.keys else {})
    for path in paths:
        steps = _shared(path, lead)
        rest = ".".join(path.split(".")[steps:])
        cell = look_up(way.nodes[steps], rest) if rest else way.nodes[steps]
        if cell is not None and cell != "":
            cells[path] = cell
    return cells


def _neighbours(way: _Way) -> dict[str, Any]:
    """The keys beside the value, and those further out that can only be meant for it too."""
    *outer, own = (node for node in way.nodes[:-1] if isinstance(node, dict))
    inherited = {key: cell for node in outer for key, cell in node.items() if is_inherited(key)}
    return inherited | {key: cell for key, cell in own.items() if key != "type"}


def _shared(path: str, other: str) -> int:
    pairs = zip(path.split("."), other.split("."), strict=False)
    return len(list(takewhile(lambda pair: pair[0] == pair[1], pairs)))


def _ways(document: Any, path: str) -> Iterator[_Way]:
    return _follow(_Way([document], [], forked=False), path.split("."))


def _follow(way: _Way, steps: list[str]) -> Iterator[_Way]:
    if not steps:
        yield way
        return
    node, (step, *rest) = way.nodes[-1], steps
    if step == ANY_KEY and isinstance(node, dict):
        found = [([key], child) for key, child in node.items()]
    else:  # a * passes over what has no keys
        found = [([], node if step == ANY_KEY else look_up(node, step))]
    for key, child in found:
        spreads = isinstance(child, list) and not (rest and rest[0].isdecimal())
        forked = way.forked or spreads or bool(key)
        for item in child if spreads else [child]:
            yield from _follow(_Way([*way.nodes, item], way.keys + key, forked), rest)
