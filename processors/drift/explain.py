"""The words and evidence of `ScoreDrift` and `JudgeDrift`."""

from collections.abc import Mapping
from typing import Any

from trimtab.core.units import HOUR
from trimtab.core.wording import moment
from trimtab.processors.drift.segments import SegmentTally, Tallies
from trimtab.processors.monitor import Monitor
from trimtab.processors.monitor.baseline import LEVEL
from trimtab.processors.seams.versions import Versions

WORST_SEGMENTS = 5
NEAR_ONSET = 6 * HOUR  # an onset is an estimate, and a release takes a while to reach everyone

_BLAME = {
    "judge": "the judge changed",
    "agent": "the agent, or an input that no segment captures, changed",
    "mix": "traffic moved between segments",
}


def changes_near(onset: float, first_seen: Mapping[str, float], field: str) -> list[dict[str, Any]]:
    """Versions that took over from another, shortly before or after the onset. Nearest first."""
    later = sorted(first_seen, key=first_seen.__getitem__)[1:]
    near = [name for name in later if abs(first_seen[name] - onset) < NEAR_ONSET]
    near.sort(key=lambda name: abs(first_seen[name] - onset))
    return [{field: name, "since": first_seen[name]} for name in near[:WORST_SEGMENTS]]


def version_changes(onset: float, versions: Versions) -> list[dict[str, Any]]:
    first_seen = {name: version.first_seen for name, version in versions.known.items()}
    return changes_near(onset, first_seen, "version")


def worst_segments(before: Tallies, now: Tallies, sign: float) -> list[dict[str, Any]]:
    """Those that add most to a shift of this sign, by their scores or by their share."""
    old, new = sum(before.values(), SegmentTally()), sum(now.values(), SegmentTally())
    if not old.n or not new.n:
        return []
    rows: list[dict[str, Any]] = []
    for name in {**now, **before}:
        was, current = before.get(name, SegmentTally()), now.get(name, SegmentTally())
        excess = [tally.total - tally.n * old.mean for tally in (was, current)]
        rows.append(
            {
                "segment": name or None,
                "contribution": round(excess[1] / new.n - excess[0] / old.n, 4),
                "n": round(current.n),
                "baseline_share": round(was.n / old.n, 4),
                "current_share": round(current.n / new.n, 4),
                "baseline_mean": round(was.mean, 4) if was.n else None,
                "current_mean": round(current.mean, 4) if current.n else None,
            }
        )
    rows.sort(key=lambda row: -sign * row["contribution"])
    return rows[:WORST_SEGMENTS]


def in_own_scale(scale: tuple[float, float] | None, evidence: dict[str, Any]) -> dict[str, Any]:
    """The evidence's figures again, as the judge would give them."""
    if scale is None or scale == (0, 1):
        return {}
    worst, span = scale[0], scale[1] - scale[0]
    figures = {"shift": span * evidence["shift"]}
    for when in ("baseline", "current") if "baseline_mean" in evidence else ():
        figures[f"{when}_mean"] = worst + span * evidence[f"{when}_mean"]
        figures[f"{when}_sd"] = abs(span) * evidence[f"{when}_sd"]
    rounded = {name: round(figure, 4) for name, figure in figures.items()}
    return {"own_scale": {"worst": scale[0], "best": scale[1], **rounded}}


def deepening(monitor: Monitor) -> dict[str, Any]:
    """Where scores went when the change last deepened, which figures since the onset dilute."""
    run = monitor.incident and monitor.incident.deepened
    if not run or not monitor.baseline:
        return {}
    mean = min(max(monitor.baseline.mean + run.sums[LEVEL] / run.n, 0.0), 1.0)
    return {"deepened": {"since": run.since, "mean": round(mean, 4), "n": run.n}}


def summary(subject: str, judge: str, evidence: dict[str, Any]) -> str:
    """One sentence: what moved, whose it is, and what to do first."""
    figure = "mean" if evidence["change"] in ("rose", "fell") else "sd"
    keys = f"baseline_{figure}", f"current_{figure}"
    moved = evidence["change"] + " in spread" * (figure == "sd")
    moved += f" from {evidence[keys[0]]:.2f} to {evidence[keys[1]]:.2f}{_own(evidence, *keys)}"
    moved += f" over {evidence['current_n']} scores since {moment(evidence['onset'])}"
    if deepened := evidence.get("deepened"):
        moved += f", and on to {deepened['mean']:.2f} since {moment(deepened['since'])}"
    by = f"rated by people ({judge})" if evidence.get("human") else f"scored by judge {judge}"
    why = f"{_blame(evidence)}: {_advice(evidence)}"
    if "setpoint" in evidence:
        why = f", as the controller's setpoint is {evidence['setpoint']:g}: accept it if intended"
    return f"{subject}, as {by}, {moved}{why}."


def _own(evidence: dict[str, Any], *keys: str) -> str:
    """Those figures in the judge's own scale, if it has one."""
    if (own := evidence.get("own_scale")) is None:
        return ""
    digits = 2 if abs(own["best"] - own["worst"]) < 3 else 1
    figures = " to ".join(f"{own[key]:{'+' * (key == 'shift')}.{digits}f}" for key in keys)
    return f" ({figures} on its scale of {own['worst']:g} to {own['best']:g})"


def _blame(evidence: dict[str, Any]) -> str:
    split = evidence["split"]
    if evidence["cause"] == "unknown":
        if split["judge"] is None:
            return ", and no fresh anchors say whether the agent or the judge changed"
        return ", and the cause is not yet clear"
    parts = evidence["cause"].split("+")
    blame = (
        _BLAME | {"judge": "the judge fell in other agents too"} if "shared" in evidence else _BLAME
    )
    return " because " + " and ".join(f"{blame[p]} ({split[p]['size']:+.2f})" for p in parts)


def _advice(evidence: dict[str, Any]) -> str:
    parts = evidence["cause"].split("+")
    if "agent" in parts or "unknown" in parts:
        if changes := evidence["version_changes"]:
            return "check version {version}, first seen {}".format(
                moment(changes[0]["since"]), **changes[0]
            )
        if "agent" in parts or not evidence["judge_version_changes"]:
            return "read the example traces" if evidence["traces"] else "read some recent replies"
    if parts == ["mix"] and evidence["segments"]:
        top = evidence["segments"][0]
        return (
            f"find out why segment {top['segment'] or '(none)'} went from "
            f"{top['baseline_share']:.0%} to {top['current_share']:.0%} of traffic"
        )
    return _judge_advice(evidence)


def judge_summary(subject: str, judge: str, evidence: dict[str, Any]) -> str:
    shift = evidence["shift"]
    return (
        f"Judge {judge} has scored {subject}'s frozen anchors {abs(shift):.2f} "
        f"{'higher' if shift > 0 else 'lower'}{_own(evidence, 'shift')} since "
        f"{moment(evidence['onset'])}, so it has changed: {_judge_advice(evidence)}."
    )


def _judge_advice(evidence: dict[str, Any]) -> str:
    if changes := evidence["judge_version_changes"]:
        return f"check judge version {changes[0]['judge_version']}"
    return "check the judge's model and prompt"
