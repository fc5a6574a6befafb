"""The four watch points on an agent's own feedback path. Rates and means are of recent events."""

from msgspec import Struct


class CaptureReport(Struct):
    """What tools give back."""

    mean_size: float | None
    error_rate: float
    empty_rate: float  # passed as success with a size of 0
    silent_truncation_rate: float


class InjectionReport(Struct):
    """What reaches the model."""

    context_tokens: float | None  # per call
    feedback_share: float | None  # of those tokens
    marked_truncation_rate: float
    silent_truncation_rate: float


class EvaluationReport(Struct):
    """What judges say, and when."""

    mean_score: float | None  # for versions that still run
    stale_mean_score: float | None  # for replaced ones
    stale_rate: float
    confidence: float | None
    lateness: float  # mean seconds from the work to its score's arrival


class MemoryReport(Struct):
    """What the agent keeps. Counts are over its lifetime."""

    admitted: int
    rejected: int
    cited: int
    evicted: int
    admission_rate: float | None  # of the items offered
    eviction_rate: float | None  # per item admitted
    items: int  # that are followed
    polluted: list[str]
    never_cited: list[str]


class FeedbackReport(Struct):
    capture: CaptureReport | None = None
    injection: InjectionReport | None = None
    evaluation: EvaluationReport | None = None
    memory: MemoryReport | None = None
