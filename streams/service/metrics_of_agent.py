"""Which figures of an agent become series. The first come first if an agent has too many."""

from collections.abc import Iterator
from typing import NamedTuple

from msgspec import structs

from trimtab.wire.outputs import Action
from trimtab.wire.reports import Counts, Report

# A name that ends in `_total` is a counter; the rest are gauges.
HELP = {
    "quality": "The weighted mean of the score windows.",
    "setpoint": "The quality that the controller aims for.",
    "effort": "The controller's effort, from 0 to 1.",
    "disturbance": "The observer's estimate of the disturbance.",
    "read_only": "1 while the action's mode is read_only or halted.",
    "latency_mean_seconds": "Mean latency in the window.",
    "cost_mean": "Mean cost in the window.",
    "alerts_firing": "Alerts that are firing.",
    "entropy": "Entropy of a group's recent votes, in bits.",
    "disagreement": "Disagreement in a group's recent rounds.",
    "weight_variance": "Variance of the weights of a group's members.",
    "decision_success_ratio": "Share of a group's recent decisions that proved right.",
    "rounds_total": "Rounds that have closed.",
    "escalations_total": "Rounds that closed with a near tie, or with no quorum.",
    "member_weight": "A member's share of the vote.",
    "member_alpha": "The alpha that the action gives a member.",
    "consistency_kl": "KL divergence of outputs from their reference, in nats.",
    "consistency_slot_kl": "KL divergence of one slot from its reference, in nats.",
    "resample_ratio": "Share of recent outputs that were drawn again.",
    "capture_mean_size": "Mean size of recent tool results.",
    "capture_error_ratio": "Share of recent tool calls that failed.",
    "capture_empty_ratio": "Share of recent tool results that were empty.",
    "capture_truncated_ratio": "Share of recent tool results that were cut silently.",
    "injection_context_tokens": "Mean input tokens of recent calls.",
    "injection_feedback_ratio": "Share of input tokens that were feedback.",
    "injection_truncated_ratio": "Share of recent calls whose input was cut, by kind.",
    "evaluation_score_mean": "Mean of recent scores, for versions that run and for replaced ones.",
    "evaluation_confidence": "Mean confidence of recent scores.",
    "evaluation_stale_ratio": "Share of recent scores that rate a replaced version.",
    "evaluation_lateness_seconds": "Mean time from the work to its score's arrival.",
    "memory_operations_total": "Changes to, and uses of, the agent's memory.",
    "memory_admission_ratio": "Share of offered items that memory admitted.",
    "memory_eviction_ratio": "Items evicted for each one admitted.",
    "memory_polluted_items": "Remembered items whose use goes with bad results.",
    "knob": "A numeric knob's value in the current action.",
    "score_mean": "Mean of a judge's window.",
    "score_window_size": "Scores in a judge's window.",
    "drift_active": "1 while a judge's scores are outside their baseline.",
    "drift_shift": "Mean of the newest scores, less the baseline's.",
    "baseline_mean": "Mean of a judge's baseline.",
    "baseline_maturity": "How much of its full sensitivity a monitor has, from 0 to 1.",
    "judge_shift": "How differently a judge scores the same anchors.",
    "gate_verdicts_total": "A gate's verdicts.",
} | {f"agent_{name}_total": f"The report's counts.{name}." for name in Counts.__struct_fields__}


class Series(NamedTuple):
    name: str
    value: float | None  # None while it is unknown; then there is no series
    labels: dict[str, str] | None = None


def series_of(report: Report, action: Action | None) -> Iterator[Series]:
    for name, count in structs.asdict(report.counts).items():
        yield Series(f"agent_{name}_total", count)
    yield from _overall(report, action)
    yield from _feedback(report)
    yield from _scores(report)
    yield from _group(report)
    for gate, seen in (report.safety.gates if report.safety else {}).items():
        verdicts = {"pass": seen.passed, "corrected": seen.corrected, "blocked": seen.blocked}
        for verdict, count in verdicts.items():
            yield Series("gate_verdicts_total", count, {"gate": gate, "verdict": verdict})


def _overall(report: Report, action: Action | None) -> Iterator[Series]:
    yield Series("quality", report.quality)
    yield Series("setpoint", report.control.setpoint if report.control else None)
    yield Series("effort", report.effort)
    yield Series("disturbance", report.disturbance)
    yield Series("entropy", report.entropy)
    yield Series("latency_mean_seconds", report.latency.mean if report.latency else None)
    yield Series("cost_mean", report.cost.mean if report.cost else None)
    firing = [(alert.name, alert.severity) for alert in report.alerts]
    for name, severity in dict.fromkeys(firing):
        labels = {"alert": name, "severity": severity}
        yield Series("alerts_firing", firing.count((name, severity)), labels)
    if consistency := report.consistency:
        yield Series("consistency_kl", consistency.kl)
        yield Series("resample_ratio", consistency.resample_rate)
        for name, slot in consistency.slots.items():
            yield Series("consistency_slot_kl", slot.kl, {"slot": name})
    if action:
        yield Series("read_only", action.mode != "normal")
        for knob, value in action.knobs.items():
            yield Series("knob", None if isinstance(value, str) else value, {"knob": knob})


def _scores(report: Report) -> Iterator[Series]:
    for metric, judges in report.scores.items():
        for judge, window in judges.items():
            labels = {"metric": metric, "judge": judge}
            yield Series("score_mean", window.mean, labels)
            yield Series("score_window_size", window.n, labels)
    for drift in report.drift:
        labels = {"metric": drift.metric, "judge": drift.judge}
        labels |= {"member": drift.member or "", "version": drift.version or ""}
        yield Series("drift_active", drift.state not in ("learning", "normal"), labels)
        yield Series("baseline_maturity", drift.maturity, labels)
        if drift.baseline:
            yield Series("baseline_mean", drift.baseline.mean, labels)
        if drift.baseline and drift.current:
            yield Series("drift_shift", drift.current.mean - drift.baseline.mean, labels)
        if drift.anchors and drift.anchors.shift:
            yield Series("judge_shift", drift.anchors.shift.size, labels)


def _group(report: Report) -> Iterator[Series]:
    if group := report.group:
        yield Series("disagreement", group.disagreement)
        yield Series("weight_variance", group.weight_variance)
        yield Series("decision_success_ratio", group.success)
        yield Series("rounds_total", group.rounds)
        yield Series("escalations_total", group.escalations)
        for name, member in group.members.items():
            yield Series("member_weight", member.weight, {"member": name})
            yield Series("member_alpha", member.alpha, {"member": name})


def _feedback(report: Report) -> Iterator[Series]:
    if report.feedback is None:
        return
    if capture := report.feedback.capture:
        yield Series("capture_mean_size", capture.mean_size)
        yield Series("capture_error_ratio", capture.error_rate)
        yield Series("capture_empty_ratio", capture.empty_rate)
        yield Series("capture_truncated_ratio", capture.silent_truncation_rate)
    if injection := report.feedback.injection:
        yield Series("injection_context_tokens", injection.context_tokens)
        yield Series("injection_feedback_ratio", injection.feedback_share)
        marked, silent = injection.marked_truncation_rate, injection.silent_truncation_rate
        yield Series("injection_truncated_ratio", marked, {"kind": "marked"})
        yield Series("injection_truncated_ratio", silent, {"kind": "silent"})
    if evaluation := report.feedback.evaluation:
        yield Series("evaluation_score_mean", evaluation.mean_score, {"kind": "live"})
        yield Series("evaluation_score_mean", evaluation.stale_mean_score, {"kind": "stale"})
        yield Series("evaluation_confidence", evaluation.confidence)
        yield Series("evaluation_stale_ratio", evaluation.stale_rate)
        yield Series("evaluation_lateness_seconds", evaluation.lateness)
    if memory := report.feedback.memory:
        yield Series("memory_operations_total", memory.admitted, {"op": "admit"})
        yield Series("memory_operations_total", memory.rejected, {"op": "reject"})
        yield Series("memory_operations_total", memory.cited, {"op": "cite"})
        yield Series("memory_operations_total", memory.evicted, {"op": "evict"})
        yield Series("memory_admission_ratio", memory.admission_rate)
        yield Series("memory_eviction_ratio", memory.eviction_rate)
        yield Series("memory_polluted_items", len(memory.polluted))
