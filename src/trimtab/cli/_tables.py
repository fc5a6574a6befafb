"""The tables that `status` prints."""

from rich.console import Console
from rich.table import Column, Table


def table_of(words: list[str], figures: list[str]) -> Table:
    left = (Column(title, overflow="fold") for title in words)
    right = (Column(title, justify="right", no_wrap=True) for title in figures)
    return Table(*left, *right, box=None, pad_edge=False)


def print_table(table: Table) -> None:
    console = Console(highlight=False)
    if not console.is_terminal:
        console.width = 10_000  # one row to a line, for grep
    console.print(table)
