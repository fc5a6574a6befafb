"""Recent means, and a test of a rate, that cost a healthy event no more than an addition."""

from msgspec import Struct

from trimtab.core.units import DAY
from trimtab.processors.seams.processor import EXAMPLES
from trimtab.wire.reports import Report
from trimtab.wire.reports.feedback import FeedbackReport

RECENT = 500.0  # events that a mean is cut back to at each tick
EXCESS = 10.0  # bad events beyond the limit's share, to fire
MOST_EXCESS = 15.0  # so that a long fault is soon over once mended
TASKS = 8  # that they must come from: one long task can be bad throughout
QUIET = DAY  # seconds without a bad event that end a spell


class Sums(Struct, gc=False):
    """Every field is a sum over the same `n` events."""

    n: float = 0.0

    def fade(self) -> None:
        if self.n > RECENT:
            kept = RECENT / self.n
            for name in self.__struct_fields__:
                setattr(self, name, getattr(self, name) * kept)


class BadRun(Struct):
    """A CUSUM of bad events over a limit. The good ones between are counted in one step."""

    excess: float = 0.0
    seen: int = 0  # events of any kind, when `excess` was last brought up to date
    bad: int = 0
    began: int = 0  # the value of `seen` before the first bad one
    last: float = 0.0  # watched time
    traces: list[str | None] = []
    firing: bool = False

    @property
    def events(self) -> int:
        return self.seen - self.began

    @property
    def examples(self) -> list[str]:
        return [trace for trace in self.traces if trace][-EXAMPLES:]

    def add(self, seen: int, limit: float, trace: str | None, watched: float) -> bool:
        """Event number `seen` was bad. True if that starts it firing."""
        self.advance(seen - 1, limit, watched)
        self.excess = min(self.excess + 1 - limit, MOST_EXCESS)
        self.seen, self.last = seen, watched
        self.bad += 1
        if trace is None or trace not in self.traces:
            self.traces = [*self.traces[1 - TASKS :], trace]
        starts = not self.firing and self.excess >= EXCESS and len(self.traces) >= TASKS
        self.firing |= starts
        return starts

    def advance(self, seen: int, limit: float, watched: float) -> None:
        self.excess -= limit * (seen - self.seen)
        self.seen = seen
        if self.excess <= 0 or watched - self.last > QUIET:
            self.excess, self.bad, self.began, self.traces, self.firing = 0.0, 0, seen, [], False


def ratio(total: float, n: float) -> float | None:
    """None once the last of the `n` has all but faded."""
    return total / n if n >= 0.01 else None


def section(report: Report) -> FeedbackReport:
    report.feedback = report.feedback or FeedbackReport()
    return report.feedback
