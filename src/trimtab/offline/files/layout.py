"""What the user says about a file, and how the readers answer when that is not enough."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import tzinfo
from typing import Any, Literal, NamedTuple

from trimtab.wire.config.otlp import Otlp

DateStyle = Literal["day-first", "month-first", "year-first", "epoch", "epoch-ms", "excel"]

NOT_UTF8 = "is not valid in this encoding; pass --encoding, such as cp1252 or utf-16"


@dataclass(frozen=True)
class Layout:
    columns: Mapping[str, str] = field(default_factory=dict)
    """Event field -> column. `a+b` joins two columns, and an empty name leaves the field out."""
    fixed: Mapping[str, Any] = field(default_factory=dict)
    """Event field -> the value that every row gets."""
    attributes: Mapping[str, str] = field(default_factory=dict)
    """Attribute -> column, for the files that have it."""
    labels: Mapping[str, float] = field(default_factory=dict)
    """A score given in words -> its value."""
    default_agent: str | None = None
    """For commands that have no use for the agent's name."""
    timezone: tzinfo | None = None
    dates: DateStyle | None = None
    decimal: Literal["point", "comma"] | None = None
    encoding: str = "utf-8-sig"
    otlp: Otlp = field(default_factory=Otlp)


class FileError(Exception):
    """A file cannot be read without guessing. The message names the option that settles it."""


class BadValue(Exception):
    """One row is bad. Its neighbours still count."""


class NoScore(Exception):
    """One row is sound, and gives no event. The user is told how many, and why."""


class Entry(NamedTuple):
    """One row or JSON value as it stands in the file, or why it gives no event."""

    line: int | None
    content: Any
    item: int | None = None
    """Its place, from 0, where one line holds several."""


def quote(value: object) -> str:
    """A user's value as it may stand in a message: short, and with control characters escaped."""
    text = repr(value)
    return text if len(text) <= 60 else f"{text[:57]}..."
