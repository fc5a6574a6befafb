"""The engine and its parts. Nothing here does I/O or reads a clock."""
