"""What one task may spend."""

from trimtab.wire.config.base import Duration, Section


class Budget(Section, frozen=True):
    """Limits for each trace. One that is left unset stops nothing."""

    calls: int | None = None  # to a model
    tools: int | None = None
    tokens: int | None = None  # in and out
    seconds: Duration | None = None
    repeats: int | None = None  # times running that a cycle of tool calls may be made

    def __post_init__(self) -> None:
        for name in ("calls", "tools", "tokens", "seconds"):
            if not (getattr(self, name) or 0) >= 0:
                raise ValueError(f"`{name}` must not be negative")
        if self.repeats is not None and self.repeats < 2:
            raise ValueError("`repeats` must be at least 2, or every tool call is a loop")
