"""Reading an event's `attributes`. Whatever is wrong with them, the event still counts."""

from typing import Annotated

import msgspec
from msgspec import Meta, Raw

MAX_ATTRIBUTES = 32
MAX_LENGTH = 128  # characters, of a name or a value

_Text = Annotated[str, Meta(min_length=1, max_length=MAX_LENGTH)]
_texts = msgspec.json.Decoder(Annotated[dict[_Text, _Text], Meta(max_length=MAX_ATTRIBUTES)])
_entries = msgspec.json.Decoder(dict[str, Raw] | None)
_values = msgspec.json.Decoder(str | bool | int | float | None)
_UNREADABLE = (msgspec.DecodeError, UnicodeDecodeError, RecursionError)


def read_attributes(raw: Raw | bytes) -> tuple[dict[str, str], int]:
    """Those that can be used, as text, and how many were dropped."""
    try:
        return _texts.decode(raw), 0
    except _UNREADABLE:
        return _sift(raw)


def attribute_text(value: str | bool | float) -> str:
    """3, 3.0 and "3" are one value, since JSON's writers do not agree on them."""
    if isinstance(value, bool):
        return "true" if value else "false"
    return str(int(value) if isinstance(value, float) and value.is_integer() else value)


def _sift(raw: Raw | bytes) -> tuple[dict[str, str], int]:
    try:
        entries = _entries.decode(raw) or {}
    except _UNREADABLE:
        return {}, 1
    kept: dict[str, str] = {}
    dropped = 0
    for name, written in entries.items():
        try:
            value = _values.decode(written)
        except _UNREADABLE:
            dropped += 1
            continue
        if value is None or value == "":
            continue  # absent, as in every other field
        text = attribute_text(value)
        if 0 < len(name) <= MAX_LENGTH >= len(text) and len(kept) < MAX_ATTRIBUTES:
            kept[name] = text
        else:
            dropped += 1
    return kept, dropped
