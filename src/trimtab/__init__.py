"""Trimtab keeps AI agents reliable in production."""

import importlib.util
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from trimtab.client.anchors import Anchors
    from trimtab.client.client import Client, connect
    from trimtab.client.consistency import Reference
    from trimtab.client.errors import ToolError
    from trimtab.client.turn import Turn, current_turn
    from trimtab.processors.engine.library import Engine

__all__ = [
    "Anchors",
    "Client",
    "Engine",
    "Reference",
    "ToolError",
    "Turn",
    "connect",
    "current_turn",
]

# Each is loaded on first use, so that an agent pays only for what it calls.
_HOMES = {
    "Anchors": "client.anchors",
    "Client": "client.client",
    "Engine": "processors.engine.library",
    "Reference": "client.consistency",
    "ToolError": "client.errors",
    "Turn": "client.turn",
    "connect": "client.client",
    "current_turn": "client.turn",
}

# The distribution `trimtab-client` has only `client`, `wire` and `core`.
_IS_CLIENT_ONLY = importlib.util.find_spec("trimtab.cli") is None
_NEEDS_ALL = "{} needs the full package: install trimtab in place of trimtab-client"
if _IS_CLIENT_ONLY:
    __all__.remove("Engine")


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'trimtab' has no attribute {name!r}")
    if name not in __all__:
        raise ImportError(_NEEDS_ALL.format(f"trimtab.{name}"))
    value = globals()[name] = getattr(importlib.import_module(f"trimtab.{_HOMES[name]}"), name)
    return value
