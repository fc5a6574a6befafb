"""How every subcommand writes to a terminal."""

import sys
from datetime import UTC, datetime
from typing import Self

import click


def printable(text: str) -> str:
    """Text from events must not steer the terminal."""
    return "".join(char if char.isprintable() else repr(char)[1:-1] for char in text)


def timestamp(ts: float) -> str:
    return f"{datetime.fromtimestamp(ts, UTC):%Y-%m-%d %H:%M:%S}Z"


class Progress:
    """A bar on standard error, if that is a terminal."""

    _STRIDE = 1000  # events between updates, which cost more than an event does

    def __init__(self, doing: str) -> None:
        from rich import console, progress

        terminal = console.Console(stderr=True)
        self._bar = progress.Progress(
            *progress.Progress.get_default_columns(),
            console=terminal,
            transient=True,
            redirect_stdout=False,
            disable=not terminal.is_terminal,
        )
        self._task = self._bar.add_task(doing, total=None)
        self._done = 0
        self._shares_screen = terminal.is_terminal and sys.stdout.isatty()

    def __enter__(self) -> Self:
        self._bar.start()
        return self

    def __exit__(self, *exception: object) -> None:
        if not self._bar.disable:
            self._bar.stop()

    def start(self, total: int) -> None:
        self._bar.update(self._task, total=total)

    def advance(self, events: int = 1) -> None:
        self._done += events
        if events > 1 or self._done % self._STRIDE == 0:
            self._bar.update(self._task, completed=self._done)

    def echo(self, line: str | bytes) -> None:
        """To standard output, without tearing the bar."""
        if self._shares_screen:
            self._bar.console.out(line if isinstance(line, str) else line.decode(), highlight=False)
        else:
            click.echo(line)
