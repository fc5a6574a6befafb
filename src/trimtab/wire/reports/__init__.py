"""One agent now. Each processor fills its own part."""

from msgspec import Struct

from trimtab.wire.commands import KnobValue
from trimtab.wire.outputs import Alert, Emitted
from trimtab.wire.reports.consistency import ConsistencyReport
from trimtab.wire.reports.control import ControlReport
from trimtab.wire.reports.drift import DriftReport
from trimtab.wire.reports.feedback import FeedbackReport
from trimtab.wire.reports.groups import GroupReport
from trimtab.wire.reports.operator import Acceptable, Accepted, HoldReport, KnobReport
from trimtab.wire.reports.rollouts import FallbackReport, RolloutReport
from trimtab.wire.reports.safety import SafetyReport
from trimtab.wire.reports.signals import SignalsReport
from trimtab.wire.reports.slices import Breakdown
from trimtab.wire.reports.sources import SourceUse
from trimtab.wire.reports.tasks import TasksReport


class Counts(Struct, gc=False):
    """Over the agent's lifetime. `events` leaves out duplicates and rejects."""

    events: int = 0
    scores: int = 0
    anchors: int = 0  # of the scores
    unjoined: int = 0
    turns: int = 0
    calls: int = 0
    call_errors: int = 0
    tools: int = 0
    tool_errors: int = 0
    tokens_in: int = 0
    tokens_out: int = 0
    duplicates: int = 0
    rejects: int = 0
    overflow: int = 0
    forgotten: int = 0  # of the overflow: tasks, rounds and memory items that had to make room
    dropped_attributes: int = 0
    rescored: int = 0  # of the duplicates: a judge's later scores of one turn; its first stands


class Summary(Struct):
    """A sliding window. `span` is how far back it reaches, in seconds."""

    n: int
    mean: float
    sd: float
    p10: float
    p50: float
    p90: float
    p99: float
    span: float
    recent: int = 0  # of the `n`, those within `window`, which a sparse stream's span outgrows


ScoreTable = dict[str, dict[str, Summary]]  # by metric, then judge


class VersionReport(Struct):
    first_seen: float
    last_seen: float
    share: float  # of recent work
    replaced: bool
    scores: ScoreTable = {}


class Horizons(Struct):
    """How many seconds back the remembered ids and turns reach."""

    ids: float | None = None
    turns: float | None = None


class Report(Emitted, kw_only=True):
    counts: Counts
    partition: int = 0
    config: str | None = None  # a digest of the one in force in that partition
    last_event: float = 0.0  # arrival
    labels: dict[str, str] = {}  # from its config
    alerts: list[Alert] = []  # firing
    acceptable: list[Acceptable] = []  # those of them that `accept` can end
    accepted: list[Accepted] = []  # in the last day, oldest first
    holds: list[HoldReport] = []  # oldest first
    knobs: list[KnobReport] = []
    quality: float | None = None  # unknown until every weighted metric has enough scores
    floor: float | None = None
    disturbance: float | None = None
    effort: float | None = None
    entropy: float | None = None
    scores: ScoreTable = {}
    members: dict[str, ScoreTable] = {}
    versions: dict[str, VersionReport] = {}
    latency: Summary | None = None  # per turn, or per call if the agent sends no turns
    cost: Summary | None = None  # likewise
    horizons: Horizons | None = None
    passed_over: dict[str, int] = {}  # spans that gave no event, by name, the most common first
    drift: list[DriftReport] = []
    sources: list[SourceUse] = []
    signals: SignalsReport | None = None
    slices: Breakdown | None = None
    control: ControlReport | None = None
    rollout: RolloutReport | None = None  # the latest
    promoted: dict[str, dict[str, KnobValue]] = {}  # knobs of earlier ones that stand, by name
    fallback: FallbackReport | None = None
    group: GroupReport | None = None
    consistency: ConsistencyReport | None = None
    tasks: TasksReport | None = None
    safety: SafetyReport | None = None
    feedback: FeedbackReport | None = None
