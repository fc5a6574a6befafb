"""JSON Schemas of the wire types. `python -m trimtab.wire.schemas schemas` rewrites the files."""

import json
import sys
from pathlib import Path
from typing import Any

import msgspec

from trimtab.wire.commands import Command
from trimtab.wire.events import AnyEvent
from trimtab.wire.outputs import Output
from trimtab.wire.reports import Report

_TYPES: dict[str, Any] = {
    "event": AnyEvent,
    "output": Output,
    "report": Report,
    "command": Command,
}


def schema_files() -> dict[str, str]:
    return {f"{name}.schema.json": _render(name, kind) for name, kind in _TYPES.items()}


def _render(name: str, kind: Any) -> str:
    schema = {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "title": f"Trimtab {name}",
        **msgspec.json.schema(kind),
    }
    return json.dumps(schema, indent=1) + "\n"


if __name__ == "__main__":
    for file, text in schema_files().items():
        Path(sys.argv[1], file).write_text(text, encoding="utf-8")
