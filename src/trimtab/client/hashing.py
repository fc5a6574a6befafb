"""Arguments and results leave the agent only as hashes."""

from collections.abc import Mapping

import msgspec
from xxhash import xxh3_64_hexdigest


def _plain(value: object) -> object:
    for method in ("model_dump", "tolist"):  # pydantic; NumPy, whose repr leaves values out
        if hasattr(value, method):
            return getattr(value, method)()
    return dict(value) if isinstance(value, Mapping) else repr(value)


_encoder = msgspec.json.Encoder(enc_hook=_plain, order="sorted")


def canonical(value: object) -> bytes:
    """The same bytes for equal values, whatever the order of their keys."""
    try:
        return _encoder.encode(value)
    except (TypeError, ValueError, OverflowError, RecursionError):
        return repr(value).encode(errors="replace")


def fingerprint(value: object) -> str:
    return xxh3_64_hexdigest(canonical(value))
