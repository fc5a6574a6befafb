"""Arguments and results leave the agent only as hashes."""

from collections.abc import Mapping

import msgspec
from xxhash import xxh3_64_hexdigest


def _plain(value: object) -> object:
    for method in ("model_dump", "tolist"):  # pydantic; NumPy, whose repr leaves values out
        if hasattr(value, method):
            return getattr(value, method)()
    return dict(value) if isinstance(value, Mapping) else repr(value)


_in_order = msgspec.json.Encoder(enc_hook=_plain)
_sorted = msgspec.json.Encoder(enc_hook=_plain, order="sorted")


def as_json(value: object, encoder: msgspec.json.Encoder = _in_order) -> bytes:
    """Whatever JSON cannot hold is written as its `repr`."""
    try:
        return encoder.encode(value)
    except (TypeError, ValueError, OverflowError, RecursionError):
        return encoder.encode(ascii(value))


def canonical(value: object) -> bytes:
    """The same bytes for equal values, whatever the order of their keys."""
    return as_json(value, _sorted)


def fingerprint(value: object) -> str:
    return xxh3_64_hexdigest(canonical(value))
