"""What crosses a process boundary: events, outputs, commands and config."""
