"""Keeps a command from writing over what it reads."""

import os
import sys
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

import click


def protect_inputs(option: str, output: str | Path | None, inputs: Iterable[str | Path]) -> None:
    """By the file itself, since a link or another spelling of its path is the same file."""
    if output is None:
        return
    for path in inputs:
        with suppress(OSError, ValueError):  # what does not exist cannot be lost
            read = os.fstat(sys.stdin.fileno()) if path == "-" else Path(path).stat()
            if os.path.samestat(read, Path(output).stat()):
                raise click.BadParameter(f"{output} is also an input", param_hint=option)
