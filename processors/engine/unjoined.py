"""`ScoresUnjoined`: most scores name a turn that is not remembered."""

from msgspec import Struct

from trimtab.core.units import DAY
from trimtab.core.wording import duration
from trimtab.processors.seams.context import Context

ALERT = "ScoresUnjoined"
ENOUGH = 100  # scores to a verdict
MOST, FEW = 0.5, 0.25  # shares that raise the ticket and end it
FORGOTTEN = 2 * DAY  # without a verdict; outlasts the gap between nightly runs


class Unjoined(Struct, gc=False):
    """Scores that named a turn or a trace, since the last verdict."""

    named: int = 0
    missed: int = 0
    judged_at: float = 0.0  # watched time

    def review(self, context: Context, reach: float | None) -> None:
        """`reach` is how many seconds back the remembered turns go."""
        watched = context.clock.watched
        if self.named < ENOUGH:
            if watched - self.judged_at > FORGOTTEN:
                context.alerts.resolve(ALERT)
            return
        share, limit = self.missed / self.named, context.settings.limits.turns
        if share > MOST:
            advice = (
                f"turns are remembered for {duration(reach)}, so raise `limits.turns` "
                f"(now {limit}) if the judge runs later than that, or else check the ids it sends"
                if reach is not None
                else "its turns have no `id` or `trace`, so give them one (`limits.turns` are kept)"
            )
            context.alerts.fire(
                ALERT,
                f"{share:.0%} of {context.agent}'s last {self.named} scores found no turn, and so "
                f"lack its version, effort and attributes: {advice}.",
                {"share": share, "n": self.named, "reach": reach, "setting": "limits.turns"},
            )
        elif share < FEW:
            context.alerts.resolve(ALERT)
        self.named, self.missed, self.judged_at = 0, 0, watched
