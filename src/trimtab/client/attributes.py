"""Saving an event whose attributes cannot be sent. The engine judges those that can."""

from collections.abc import Mapping
from typing import Any

from trimtab.wire.records import MAX_EVENT_BYTES, encode_event


def without_bad_attributes(event: dict[str, Any]) -> bytes:
    """Its JSON, with the attributes that are JSON too and fit. Empty if the fault is elsewhere."""
    given, kept = event.get("attributes"), dict[Any, Any]()
    mended = event | {"attributes": kept}
    room = MAX_EVENT_BYTES - len(_json(mended))
    pairs = given.items() if isinstance(given, Mapping) else ()
    sized = [(len(_json({name: value})), name, value) for name, value in pairs]
    # The shortest first, so that one long text cannot crowd out the rest.
    for size, name, value in sorted(sized, key=lambda each: each[0]):
        if 0 < size <= room:
            kept[name], room = value, room - size
    return _json(mended) if room >= 0 else b""


def _json(value: object) -> bytes:
    try:
        return encode_event(value)
    except Exception:
        return b""
