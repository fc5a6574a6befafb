"""Fitting a tool's result into a prompt without misleading the model."""

import contextlib
import json
from collections.abc import Collection
from typing import Any

from trimtab.client.hashing import as_json

MARK = "_omitted"
MOST_NAMED = 10  # omitted fields; the rest are counted
_ERROR_FIELDS = {"error", "errors", "exception", "traceback", "stderr"}


def shorten(result: Any, max_size: int, keep: Collection[str] = ()) -> Any:
    """`result` itself if its JSON fits in `max_size` characters, or else a copy with less in it.

    Fields, items and lines go whole, and each cut is marked. Errors, and the fields that `keep`
    names, stay whatever their size or depth.

    >>> shorten({"id": 7, "error": "disk full", "log": "x" * 500}, 80)
    {'id': 7, 'error': 'disk full', '_omitted': ['log']}
    """
    protected = _ERROR_FIELDS | {name.lower() for name in keep}
    if isinstance(result, str):
        if len(result) <= max_size:
            return result
        with contextlib.suppress(ValueError):
            if isinstance(parsed := json.loads(result), dict | list):
                return _text(_fit(parsed, max_size, protected))
        return _fit_lines(result, max_size)
    plain = json.loads(as_json(result))
    return result if _size(plain) <= max_size else _fit(plain, max_size, protected)


def _text(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False, separators=(",", ":"))


def _size(value: Any) -> int:
    return len(_text(value))


def _fit(value: Any, room: int, protected: set[str]) -> Any:
    if _size(value) <= room:
        return value
    if isinstance(value, dict):
        return _fit_fields(value, room, protected)
    return _fit_items(value, room, protected) if isinstance(value, list) else value


def _holds(value: Any, protected: set[str]) -> bool:
    if isinstance(value, dict):
        return any(_is_kept(k, v, protected) or _holds(v, protected) for k, v in value.items())
    return isinstance(value, list) and any(_holds(item, protected) for item in value)


def _is_kept(name: str, value: Any, protected: set[str]) -> bool:
    return name.lower() in protected and (bool(value) or name.lower() not in _ERROR_FIELDS)


def _fit_fields(fields: dict[str, Any], room: int, protected: set[str]) -> dict[str, Any]:
    """Small fields first: they are mostly the ids and statuses that the model needs."""
    kept = {name: value for name, value in fields.items() if _is_kept(name, value, protected)}
    needed = {name for name, value in fields.items() if _holds(value, protected)}
    rest = sorted(fields.keys() - kept, key=lambda k: (k not in needed, _size(fields[k]), k))
    longest_names = sorted(rest, key=_size, reverse=True)
    room -= _size(kept) + _size({MARK: _names(longest_names)})
    for name in rest:
        overhead = _size(name) + len(":,")
        value = _fit(fields[name], room - overhead, protected)
        if name in needed or _size(value) + overhead <= room:
            kept[name] = value
            room -= _size(value) + overhead
    omitted = [name for name in fields if name not in kept]
    mark = {MARK: _names(omitted)} if omitted else {}
    return {name: kept[name] for name in fields if name in kept} | mark


def _names(names: list[str]) -> list[str]:
    more = len(names) - MOST_NAMED
    return names[:MOST_NAMED] + ([f"and {more} more"] if more > 0 else [])


def _fit_items(items: list[Any], room: int, protected: set[str]) -> list[Any]:
    """The leading items, since lists are mostly ranked, and any that hold an error."""
    room -= _size([{MARK: f"{len(items)} of {len(items)} items"}])
    kept = {}
    for at, item in enumerate(items):
        if _holds(item, protected):
            kept[at] = _fit(item, room - 1, protected)
            room -= _size(kept[at]) + 1
    for at, item in enumerate(items):
        if at not in kept:
            item = item if kept else _fit(item, room - 1, protected)
            room -= _size(item) + 1
            if room < 0:
                break
            kept[at] = item
    omitted = len(items) - len(kept)
    mark = [{MARK: f"{omitted} of {len(items)} items"}] if omitted else []
    return [kept[at] for at in sorted(kept)] + mark


def _fit_lines(text: str, room: int) -> str:
    """Both ends, since a program reports its failure last."""
    room = max(room - len(f"\n[{len(text)} characters omitted]\n"), 0)
    head, tail = text[: room // 2], text[len(text) - room // 2 :]
    for boundary in ("\n", " "):  # prose may be one long line
        if boundary in head or boundary in tail:
            head, tail = head.rpartition(boundary)[0], tail.partition(boundary)[2]
            break
    return f"{head}\n[{len(text) - len(head) - len(tail)} characters omitted]\n{tail}"
