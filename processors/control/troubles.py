"""What is going wrong now, for the knobs that help only with one kind of trouble."""

from msgspec import Struct, field

ERROR_MEMORY = 40  # events
ERRORS_ON, ERRORS_OFF = 0.15, 0.05  # shares of recent events
RATE_LIMIT_MEMORY = 100  # events
RATE_LIMITED = 0.005  # share: one refusal counts for the next 70 calls, a rare one not for ever
RATE_LIMIT_QUIET = 600.0  # seconds after which a refusal is forgotten, however few the calls
MIX_BATCH = 100  # turns or scores
MIX_MEMORY = 100  # batches
MIX_ON, MIX_OFF = 0.25, 0.15  # share of traffic that has moved between segments


class ErrorShare(Struct, array_like=True):
    share: float = 0.0
    high: bool = False

    def add(self, failed: bool) -> None:
        self.share += (failed - self.share) / ERROR_MEMORY
        self.high = self.share > (ERRORS_OFF if self.high else ERRORS_ON)


class Mix(Struct):
    """Compares the newest batch of traffic with the usual shares of its segments."""

    usual: dict[str, float] = {}
    batch: dict[str, int] = {}
    size: int = 0
    batches: int = 0
    shifted: bool = False

    def add(self, segment: str, cap: int) -> None:
        self.batch[segment] = self.batch.get(segment, 0) + 1
        self.size += 1
        if self.size < MIX_BATCH:
            return
        shares = {name: count / MIX_BATCH for name, count in self.batch.items()}
        gaps = {
            name: shares.get(name, 0.0) - self.usual.get(name, 0.0) for name in self.usual | shares
        }
        moved = sum(gap for gap in gaps.values() if gap > 0)
        self.shifted = self.batches > 0 and moved > (MIX_OFF if self.shifted else MIX_ON)
        self.batches += 1
        rate = 1 / (MIX_MEMORY if self.shifted else min(self.batches, MIX_MEMORY))
        usual = [(name, self.usual.get(name, 0.0) + rate * gap) for name, gap in gaps.items()]
        self.usual = dict(sorted(usual, key=lambda pair: -pair[1])[:cap])
        self.batch, self.size = {}, 0


class Troubles(Struct):
    tool_errors: ErrorShare = field(default_factory=ErrorShare)
    call_errors: ErrorShare = field(default_factory=ErrorShare)
    mix: Mix = field(default_factory=Mix)
    refused: float = 0.0  # recent share of calls
    refused_at: float = 0.0

    def add_call(self, error: str | None, now: float) -> None:
        self.call_errors.add(error is not None and error != "rate_limit")
        self.refused -= self.refused / RATE_LIMIT_MEMORY
        if error == "rate_limit":
            self.refuse(now)

    def refuse(self, now: float) -> None:
        self.refused = min(1.0, self.refused + 1 / RATE_LIMIT_MEMORY)
        self.refused_at = now

    def is_rate_limited(self, now: float) -> bool:
        return self.refused > RATE_LIMITED and now - self.refused_at < RATE_LIMIT_QUIET

    def present(self, now: float) -> tuple[str, ...]:
        return (
            ("tool_errors",) * self.tool_errors.high
            + ("call_errors",) * self.call_errors.high
            + ("mix",) * self.mix.shifted
            + ("rate_limit",) * self.is_rate_limited(now)
        )
