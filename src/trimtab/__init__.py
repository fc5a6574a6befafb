"""Trimtab keeps AI agents reliable in production."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from trimtab.processors.engine import Engine

__all__ = ["Engine"]

# Loaded on first use, so that an agent does not pay for NumPy.
_HOMES = {"Engine": "trimtab.processors.engine"}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'trimtab' has no attribute {name!r}")
    return getattr(importlib.import_module(_HOMES[name]), name)
