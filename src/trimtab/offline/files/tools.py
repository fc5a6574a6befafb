"""The score exports of other tools: how each is known, and which of its columns are ours."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, TypeAlias

from trimtab.offline.files.layout import NoScore

Cells: TypeAlias = Mapping[str, Any]

_INSPECT_GRADES = {"C": 1, "P": 0.5, "I": 0, "N": 0}  # correct, partial, incorrect, no answer
_PROMPTFOO_ERROR = 2  # a `failureReason`: the provider failed, and the score is a stand-in 0


def _is_blank(cell: Any) -> bool:
    return cell != cell or cell is None or str(cell).lower() in ("", "null", "none", "nan")


def _score_or_label(cells: Cells) -> Any:
    score = cells.get("value")
    return cells.get("_label") if _is_blank(score) and not _is_blank(cells.get("_label")) else score


def _langfuse(cells: Cells) -> Any:
    kind = str(cells.get("_kind")).upper()
    if kind in ("TEXT", "CORRECTION"):
        raise NoScore(f"Langfuse's {kind} scores are prose")
    # A category that no config maps to a number is exported with the value 0.
    labelled = kind not in ("NUMERIC", "BOOLEAN") and not _is_blank(cells.get("_label"))
    if labelled and str(cells.get("value")) in ("0", "0.0") and _is_blank(cells.get("_config")):
        return cells["_label"]
    return _score_or_label(cells)


def _promptfoo(cells: Cells) -> Any:
    if cells.get("_failure") in (_PROMPTFOO_ERROR, str(_PROMPTFOO_ERROR)):
        raise NoScore("promptfoo got an error, and graded nothing")
    return cells.get("value")


@dataclass(frozen=True)
class ToolExport:
    """A name with dots is a path, and `a|b` is whichever is there first."""

    name: str
    signs: tuple[str, ...]
    """The columns by which it is known."""
    columns: Mapping[str, str]
    """By event field. Those that start with _ are for `score` alone."""
    score: Callable[[Cells], Any] = _score_or_label
    labels: Mapping[str, float] = field(default_factory=dict)


def _promptfoo_at(row: str) -> ToolExport:
    columns = {
        "value": f"{row}score",
        "ts": "results.timestamp",
        "case": f"{row}testIdx",
        "attributes.provider": f"{row}provider.label|{row}provider.id",
        "attributes.prompt": f"{row}promptIdx",
        "_failure": f"{row}failureReason",
    }
    signs = f"{row}success", f"{row}{'score' if row else 'promptIdx'}"
    return ToolExport("promptfoo", signs, columns, _promptfoo)


def _deepeval_at(case: str, metrics: str = "metricsData") -> ToolExport:
    metric = f"{case}.{metrics}"
    columns = {
        "value": f"{metric}.score",
        "metric": f"{metric}.name",
        "judge": f"{metric}.evaluationModel|{metric}.evaluation_model",
        "case": f"{case}.name",
    }
    return ToolExport("DeepEval", (f"{metric}.name",), columns)


# A row or a JSON object for each score.
FLAT = (
    ToolExport(
        "Langfuse",
        ("name", "value|stringValue", "dataType|stringValue|traceId|observationId"),
        {"value": "value|stringValue", "metric": "name", "ts": "timestamp"}
        | {"_label": "stringValue", "_kind": "dataType", "_config": "configId"},
        _langfuse,
    ),
    ToolExport(
        "LangSmith",
        ("key", "score|value", "run_id|trace_id|session_id|feedback_source"),
        {"value": "score|value", "metric": "key", "ts": "created_at", "_label": "value"},
    ),
    ToolExport(
        "Phoenix",
        ("annotation_name|name", "annotator_kind|span_id|context.span_id"),
        {"value": "result.score|score|result.label|label", "metric": "annotation_name|name"}
        | {"ts": "created_at", "_label": "result.label|label"},
    ),
    _promptfoo_at(""),
)
# One JSON object for a whole run.
NESTED = (
    _promptfoo_at("results.results."),
    *(
        _deepeval_at(f"{run}{cases}")
        for run in ("testRunData.", "")
        for cases in ("testCases", "conversationalTestCases")
    ),
    _deepeval_at("test_results", "metrics_data"),
    ToolExport(
        "Inspect",
        ("samples.scores", "eval.task"),
        {"value": "samples.scores.*.value.*", "ts": "samples.completed_at|eval.created"}
        | {"case": "samples.id", "version": "eval.model"},
        labels=_INSPECT_GRADES,
    ),
)
