"""JSON: one value on each line, or values that span lines, such as an indented array."""

import json
import re
from collections.abc import Iterator
from itertools import chain
from typing import Any

import msgspec

from trimtab.offline.files.layout import NOT_UTF8, BadValue, Entry, FileError, quote
from trimtab.wire.records import FORGIVING, MAX_EVENT_BYTES, oversized

_BETWEEN_ITEMS = re.compile(r"[\s,]*")
# A line with these is an event, held to the service's limit. Other tools' rows may carry prose.
_NATIVE = {"type", "agent"}


def read_json(lines: Iterator[str]) -> Iterator[Entry]:
    numbered = ((number, text) for number, text in enumerate(lines, 1) if text.strip())
    for number, text in numbered:  # only the first: it tells the two forms apart
        if text.strip() == "{" or (text.lstrip()[0] == "[" and _is_broken(text)):
            yield from _spanning_lines("".join(chain([text], lines)), number)
        else:
            yield from _line_by_line(chain([(number, text)], numbered))


def _is_broken(text: str) -> bool:
    return isinstance(_decode(text), BadValue)


def _decode(text: str) -> Any:
    try:
        return msgspec.json.decode(text)
    except RecursionError:
        return BadValue("the JSON is nested too deeply")
    except UnicodeError:
        problem = f"the line {NOT_UTF8}"
    except msgspec.DecodeError as error:
        problem = f"{error}: {quote(text.strip())}"
    try:
        return FORGIVING.decode(text)
    except (ValueError, RecursionError):
        return BadValue(problem)


def _line_by_line(lines: Iterator[tuple[int, str]]) -> Iterator[Entry]:
    for number, text in lines:
        value = _decode(text)
        if isinstance(value, list):
            yield from (Entry(number, each, index) for index, each in enumerate(value))
        elif len(text) > MAX_EVENT_BYTES and isinstance(value, dict) and value.keys() >= _NATIVE:
            yield Entry(number, BadValue(str(oversized(text))))
        else:
            yield Entry(number, value)


def _spanning_lines(text: str, line: int) -> Iterator[Entry]:
    """Decodes an array item by item, so that each has the line on which it starts."""
    first_line, at, counted, in_array = line, 0, 0, False
    while (at := _skip_punctuation(text, at)) < len(text):
        if text[at] == ("]" if in_array else "["):
            at, in_array = at + 1, not in_array
            continue
        line, counted = line + text.count("\n", counted, at), at
        try:
            value, at = FORGIVING.raw_decode(text, at)
        except json.JSONDecodeError as error:
            place = f"line {first_line + error.lineno - 1}, column {error.colno}"
            raise FileError(f"{place}: the JSON is malformed: {error.msg}") from None
        except RecursionError:
            raise FileError(f"line {line}: the JSON is nested too deeply") from None
        yield Entry(line, value)
    if in_array:
        raise FileError(f"line {line}: the file ends before the array does; was it cut short?")


def _skip_punctuation(text: str, at: int) -> int:
    return at + len(_BETWEEN_ITEMS.match(text, at)[0])  # type: ignore[index]
