"""Events from the files that people have: CSV, TSV, JSON and JSON Lines."""

from trimtab.offline.files.history import History, Row
from trimtab.offline.files.layout import FileError, Layout
from trimtab.offline.files.reader import read_files

__all__ = ["FileError", "History", "Layout", "Row", "read_files"]
