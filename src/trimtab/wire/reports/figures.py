"""The one table of a report's figures. Metrics, the console's charts and rules all read it."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

from trimtab.wire.reports import Counts, Report
from trimtab.wire.reports.rollouts import Standing

Labels = dict[str, str]
Samples = Iterable[tuple[Labels, Any]]


class Figure(NamedTuple):
    """`source` is a dotted path into a report, where `{label}` stands for each key of a map.

    The metric is `trimtab_NAME`: a counter if NAME ends in `_total`, and else a gauge.
    """

    name: str
    source: str | Callable[[Report], Samples]
    help: str
    # The console's panel. Rows may share one; a label `bound` of `low` or `high` gives its band.
    chart: str | None = None

    def samples(self, report: Report) -> Iterator[tuple[Labels, float]]:
        """Those that are known."""
        source = self.source
        found = _walk(report, source.split("."), {}) if isinstance(source, str) else source(report)
        return ((labels, float(value)) for labels, value in found if value is not None)


def _walk(value: Any, path: list[str], labels: Labels) -> Samples:
    if value is None or not path:
        yield labels, value
    elif path[0].startswith("{"):
        for key, part in value.items():
            yield from _walk(part, path[1:], labels | {path[0].strip("{}"): key})
    else:
        yield from _walk(getattr(value, path[0]), path[1:], labels)


def _fields(path: str, label: str, **fields: str) -> Callable[[Report], Samples]:
    """Several fields under `path`, each as one value of `label`."""
    return lambda report: (
        (labels | {label: value}, found)
        for value, name in fields.items()
        for labels, found in _walk(report, [*path.split("."), name], {})
    )


def _drift(read: Callable[[Any], Any]) -> Callable[[Report], Samples]:
    def samples(report: Report) -> Samples:
        for each in report.drift:
            labels = {"metric": each.metric, "judge": each.judge}
            yield labels | {"member": each.member or "", "version": each.version or ""}, read(each)

    return samples


def _rollout(read: Callable[[Standing], Any]) -> Callable[[Report], Samples]:
    def samples(report: Report) -> Samples:
        if rollout := report.rollout:
            for value, standing in {"": rollout.overall, **rollout.values}.items():
                yield {"value": value}, standing and read(standing)

    return samples


def _quality_gap(part: str) -> Callable[[Report], Samples]:
    return _rollout(lambda standing: getattr(standing.measures.get("quality"), part, None))


def _firing(report: Report) -> Samples:
    firing = [(alert.name, alert.severity) for alert in report.alerts]
    for name, severity in dict.fromkeys(firing):
        yield {"alert": name, "severity": severity}, firing.count((name, severity))


def _polluted(report: Report) -> Samples:
    if report.feedback and report.feedback.memory:
        yield {}, len(report.feedback.memory.polluted)


# The first come first if an agent has more series than /metrics allows.
FIGURES = (
    *(
        Figure(f"agent_{name}_total", f"counts.{name}", f"The report's counts.{name}.")
        for name in Counts.__struct_fields__
    ),
    Figure("quality", "quality", "The weighted mean of the score windows.", chart="quality"),
    Figure(
        "setpoint",
        "control.setpoint",
        "The quality that the controller aims for.",
        chart="setpoint",
    ),
    Figure("effort", "effort", "The controller's effort, from 0 to 1.", chart="effort"),
    Figure(
        "disturbance",
        "disturbance",
        "The observer's estimate of the disturbance.",
        chart="disturbance",
    ),
    Figure("entropy", "entropy", "Entropy of a group's recent votes, in bits.", chart="entropy"),
    Figure("fallback_share", "fallback.share", "The spare's share.", chart="fallback share"),
    Figure("rollout_saved", "rollout.saved", "Cost that the latest rollout has saved."),
    Figure("latency_mean_seconds", "latency.mean", "Mean latency in the window."),
    Figure(
        "latency_median_seconds", "latency.p50", "Median latency in the window.", chart="latency"
    ),
    Figure("cost_mean", "cost.mean", "Mean cost in the window.", chart="cost"),
    Figure(
        "signal_level",
        "signals.amounts.{signal}.current",
        "Latency, cost or behaviour now, in its own unit.",
    ),
    Figure(
        "signal_usual",
        _fields("signals.amounts.{signal}", "bound", low="low", expected="usual", high="high"),
        "The same signal's baseline, and the band that it is usually in.",
    ),
    Figure(
        "traffic_last_hour",
        "signals.traffic.last_hour",
        "Turns in the last whole hour, or calls if the agent sends no turns.",
    ),
    Figure(
        "traffic_usual",
        _fields("signals.traffic", "bound", low="low", expected="expected", high="high"),
        "The traffic that the agent's history promised for that hour.",
    ),
    Figure("alerts_firing", _firing, "Alerts that are firing."),
    Figure(
        "consistency_kl",
        "consistency.kl",
        "KL divergence of outputs from their reference, in nats.",
    ),
    Figure(
        "resample_ratio",
        "consistency.resample_rate",
        "Share of recent outputs that were drawn again.",
    ),
    Figure(
        "consistency_slot_kl",
        "consistency.slots.{slot}.kl",
        "KL divergence of one slot from its reference, in nats.",
    ),
    Figure("capture_mean_size", "feedback.capture.mean_size", "Mean size of recent tool results."),
    Figure(
        "capture_error_ratio",
        "feedback.capture.error_rate",
        "Share of recent tool calls that failed.",
    ),
    Figure(
        "capture_empty_ratio",
        "feedback.capture.empty_rate",
        "Share of recent tool results that were empty.",
    ),
    Figure(
        "capture_truncated_ratio",
        "feedback.capture.silent_truncation_rate",
        "Share of recent tool results that were cut silently.",
    ),
    Figure(
        "injection_context_tokens",
        "feedback.injection.context_tokens",
        "Mean input tokens of recent calls.",
    ),
    Figure(
        "injection_feedback_ratio",
        "feedback.injection.feedback_share",
        "Share of input tokens that were feedback.",
    ),
    Figure(
        "injection_truncated_ratio",
        _fields(
            "feedback.injection",
            "kind",
            marked="marked_truncation_rate",
            silent="silent_truncation_rate",
        ),
        "Share of recent calls whose input was cut, by kind.",
    ),
    Figure(
        "evaluation_score_mean",
        _fields("feedback.evaluation", "kind", live="mean_score", stale="stale_mean_score"),
        "Mean of recent scores, for versions that run and for replaced ones.",
    ),
    Figure(
        "evaluation_confidence",
        "feedback.evaluation.confidence",
        "Mean confidence of recent scores.",
    ),
    Figure(
        "evaluation_stale_ratio",
        "feedback.evaluation.stale_rate",
        "Share of recent scores that rate a replaced version.",
    ),
    Figure(
        "evaluation_lateness_seconds",
        "feedback.evaluation.lateness",
        "Mean time from the work to its score's arrival.",
    ),
    Figure(
        "memory_operations_total",
        _fields(
            "feedback.memory",
            "op",
            admit="admitted",
            reject="rejected",
            cite="cited",
            evict="evicted",
        ),
        "Changes to, and uses of, the agent's memory.",
    ),
    Figure(
        "memory_admission_ratio",
        "feedback.memory.admission_rate",
        "Share of offered items that memory admitted.",
    ),
    Figure(
        "memory_eviction_ratio",
        "feedback.memory.eviction_rate",
        "Items evicted for each one admitted.",
    ),
    Figure("memory_polluted_items", _polluted, "Remembered items whose use goes with bad results."),
    Figure("score_mean", "scores.{metric}.{judge}.mean", "Mean of a judge's window."),
    Figure("score_window_size", "scores.{metric}.{judge}.n", "Scores in a judge's window."),
    Figure(
        "drift_active",
        _drift(lambda each: each.state not in ("learning", "normal")),
        "1 while a judge's scores are outside their baseline.",
    ),
    Figure(
        "baseline_maturity",
        _drift(lambda each: each.maturity),
        "How much of its full sensitivity a monitor has, from 0 to 1.",
    ),
    Figure(
        "baseline_mean",
        _drift(lambda each: each.baseline and each.baseline.mean),
        "Mean of a judge's baseline.",
    ),
    Figure(
        "drift_shift",
        _drift(
            lambda each: each.baseline and each.current and each.current.mean - each.baseline.mean
        ),
        "Mean of the newest scores, less the baseline's.",
    ),
    Figure(
        "judge_shift",
        _drift(lambda each: each.anchors and each.anchors.shift and each.anchors.shift.size),
        "How differently a judge scores the same anchors.",
    ),
    Figure("disagreement", "group.disagreement", "Disagreement in a group's recent rounds."),
    Figure(
        "weight_variance", "group.weight_variance", "Variance of the weights of a group's members."
    ),
    Figure(
        "decision_success_ratio",
        "group.success",
        "Share of a group's recent decisions that proved right.",
    ),
    Figure("rounds_total", "group.rounds", "Rounds that have closed."),
    Figure(
        "escalations_total",
        "group.escalations",
        "Rounds that closed with a near tie, or with no quorum.",
    ),
    Figure(
        "member_weight",
        "group.members.{member}.weight",
        "A member's share of the vote.",
        chart="weight",
    ),
    Figure(
        "member_alpha", "group.members.{member}.alpha", "The alpha that the action gives a member."
    ),
    Figure(
        "member_effort",
        "control.members.{member}.effort",
        "The effort of a member's own loop, from 0 to 1.",
        chart="member effort",
    ),
    Figure(
        "rollout_share",
        _rollout(lambda standing: standing.share),
        "The candidate's share of conversations.",
        chart="rollout share",
    ),
    Figure(
        "rollout_quality_difference",
        _quality_gap("difference"),
        "The candidate's quality less the usual.",
    ),
    Figure("rollout_quality_low", _quality_gap("low"), "The least that this difference is."),
    Figure("rollout_quality_high", _quality_gap("high"), "The most that this difference is."),
    Figure(
        "gate_verdicts_total",
        _fields(
            "safety.gates.{gate}",
            "verdict",
            **{"pass": "passed"},
            corrected="corrected",
            blocked="blocked",
        ),
        "A gate's verdicts.",
    ),
)
BY_NAME = {figure.name: figure for figure in FIGURES}


def named(report: Report, name: str) -> float | None:
    """A figure by its name and the values of its labels, as in `score_mean.quality.default`."""
    figure, _, wanted = name.partition(".")
    for labels, value in BY_NAME[figure].samples(report) if figure in BY_NAME else ():
        if ".".join(filter(None, labels.values())) == wanted:
            return value
    return None
