"""What every section of the config is made of."""

import re
from typing import Annotated

from msgspec import Meta, Struct

Count = Annotated[int, Meta(ge=1)]

_UNIT_SECONDS = {"ms": 0.001, "s": 1, "m": 60, "h": 3600, "d": 86_400, "w": 604_800}
_LONGEST = 3650 * 86_400  # seconds; keeps sums of times finite


class Section(Struct, frozen=True, forbid_unknown_fields=True, kw_only=True):
    """Checks across fields raise ValueError in `__post_init__`; the loader adds the line."""


class Duration(float):
    """Seconds."""

    @classmethod
    def parse(cls, written: object) -> "Duration":
        """Read `30s`, `5m`, `30d`, or a number of seconds."""
        match = re.fullmatch(r"(\d+(?:\.\d+)?) ?(ms|[smhdw])?", str(written).strip())
        if not match:
            raise ValueError(f"{written!r} is not a duration; write it like 30s, 5m, 2h or 30d")
        seconds = float(match[1]) * _UNIT_SECONDS[match[2] or "s"]
        if seconds > _LONGEST:
            raise ValueError(f"{written!r} is longer than ten years")
        return cls(seconds)
