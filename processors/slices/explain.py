"""The sentence and the evidence of an incident."""

import math
from typing import Any

from trimtab.core.wording import moment
from trimtab.processors.drift.explain import version_changes
from trimtab.processors.seams.context import Context
from trimtab.processors.slices.directory import WHOLE
from trimtab.processors.slices.incident import Figures, SliceIncident
from trimtab.processors.slices.scan import rest_shift
from trimtab.processors.slices.signals import Signal, signal_of
from trimtab.processors.slices.table import EPSILON, KNOWN, moments

UNCHANGED = 0.25  # of the slice's shift, under which the rest is said not to have moved
DIGITS = 4


def explain(
    incident: SliceIncident, figures: Figures, where: dict[str, str], context: Context
) -> None:
    agent = context.agent
    signal, cell, usual = signal_of(incident.signal), incident.cell, figures.usual
    means, variances = moments(figures.tally)
    before, now, share = figures.expected[cell], means[cell], figures.share[cell]
    rest = float(rest_shift(figures.tally[0], figures.shift)[cell])
    moved = "rose" if incident.sign > 0 else "fell"
    since, named = moment(incident.onset), in_words(where)
    if incident.mix:
        before = usual.mean[cell] if usual.weight[cell] >= KNOWN else now
        incident.summary = (
            f"{signal.words} for {agent} {moved} from {signal.say(usual.mean[WHOLE])} to "
            f"{signal.say(means[WHOLE])} since {since} because {named} went from "
            f"{figures.usual_share[cell]:.0%} to {share:.0%} of traffic, at its usual "
            f"{signal.say(before)}: find out why that traffic grew."
        )
    else:
        part = f"{named} ({_percent(share)} of traffic)" if where else agent
        incident.summary = (
            f"{signal.words} for {part} {moved} from {signal.say(before)} to "
            f"{signal.say(now)} since {since}{_of_the_rest(signal, figures, cell, rest)}."
        )
    incident.evidence = {
        "where": where,
        "slice": {
            "share": round(float(share), DIGITS),
            "baseline_share": round(float(figures.usual_share[cell]), DIGITS),
            "baseline_mean": _rounded(signal.natural(before)),
            "current_mean": _rounded(signal.natural(now)),
            "shift": _rounded(now - before),
            "rest_shift": _rounded(rest),
        },
        "traces": [trace for _, trace in incident.examples],
    } | ({"cause": "mix"} if incident.mix else {})
    if incident.number:
        whole = _as_for_the_whole(incident, figures, variances[cell])
        whole["version_changes"] = version_changes(incident.onset, context.versions)
        if signal.alert == "ScoreDrift":
            whole |= _attributed(incident, figures, context)
        incident.evidence = whole | incident.evidence


def in_words(where: dict[str, str]) -> str:
    return " and ".join(f"{name} {value}" for name, value in where.items())


def _as_for_the_whole(incident: SliceIncident, figures: Figures, variance: float) -> dict[str, Any]:
    """The keys that this alert has when a monitor raises it. Counts are of independent values."""
    signal, usual = signal_of(incident.signal), figures.usual
    cell, told = WHOLE if incident.mix else incident.cell, incident.evidence["slice"]
    found = {
        "change": "rose" if incident.sign > 0 else "fell",
        "onset": incident.onset,
        "shift": _rounded(figures.shift[cell]),
        "baseline_mean": told["baseline_mean"],
        "baseline_sd": _rounded(math.sqrt(usual.variance[cell])),
        "baseline_n": round(usual.weight[cell]),
        "current_mean": told["current_mean"],
        "current_sd": _rounded(math.sqrt(variance)),
        "current_n": round(figures.tally[0, cell]),
    }
    unmeasured = ("baseline_days", "maturity", "ks", "psi", "jensen_shannon", "wasserstein")
    if signal.alert == "ErrorRateHigh":
        found |= {"errors": {}, "sources": {}}
    return dict.fromkeys(unmeasured if signal.is_bounded else ()) | found


def _attributed(incident: SliceIncident, figures: Figures, context: Context) -> dict[str, Any]:
    """It is the agent's doing if anchors since the onset show that the judge cannot explain it."""
    labels, told = signal_of(incident.signal).labels, incident.evidence["slice"]
    bounds = context.readings.judge_bounds.get(labels["metric"], {})
    most, as_of = bounds.get(labels["judge"], (math.inf, 0.0))
    judge = context.settings.judges.get(labels["judge"])
    is_cleared = (judge and judge.human) or (as_of > incident.onset and 2 * most < -told["shift"])
    segments = []
    if [*(where := incident.evidence["where"])] == ["segment"]:
        segments.append(
            {
                "segment": where["segment"],
                "contribution": _rounded(told["shift"] * told["share"]),
                "n": round(figures.tally[0, incident.cell]),
                "baseline_share": told["baseline_share"],
                "current_share": told["share"],
                "baseline_mean": told["baseline_mean"],
                "current_mean": told["current_mean"],
            }
        )
    cause = "agent" if is_cleared else "unknown"
    return {"cause": cause, "split": None, "segments": segments, "judge_version_changes": []}


def _of_the_rest(signal: Signal, figures: Figures, cell: int, rest: float) -> str:
    n = figures.tally[0, WHOLE] - figures.tally[0, cell]
    if n < 1:
        return ""
    noise = math.sqrt(figures.usual.variance[WHOLE] / n + EPSILON)
    if abs(rest) < max(UNCHANGED * abs(figures.shift[cell]), 2 * noise):
        return "; the rest is unchanged"
    by = f"{abs(rest):.2f}" if signal.is_bounded else f"a factor of {math.exp(abs(rest)):.1f}"
    return f"; the rest {'rose' if rest > 0 else 'fell'} by {by}"


def _percent(share: float) -> str:
    return f"{share:.0%}" if share >= 0.01 else "under 1%"


def _rounded(value: float) -> float:
    return float(f"{value:.{DIGITS}g}")
