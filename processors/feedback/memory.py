"""What the agent remembers, and `MemoryPolluted`: tasks that cite an item end worse.

Each task's result is set against what is usual just now for its segment and judge, so neither a
fall across the board nor a hard segment is blamed on an item. Each item has a CUSUM of those gaps.
"""

from itertools import islice
from typing import Any

from msgspec import Struct, field

from trimtab.core.units import DAY
from trimtab.processors.actions.proposer import Proposer
from trimtab.processors.feedback.tallies import Sums, ratio, section
from trimtab.processors.seams.admitted import Scored
from trimtab.processors.seams.processor import EXAMPLES
from trimtab.processors.seams.room import too_many
from trimtab.wire.events import Memory, Outcome
from trimtab.wire.reports import Report
from trimtab.wire.reports.feedback import MemoryReport

ALERT = "MemoryPolluted"
ALLOWANCE = 0.1  # an item that costs a task less than this is never blamed
STRICTNESS = 11.0  # log-odds against blaming a sound item
SKEW = 0.3  # Bernstein's term: rare failures reach further than their variance says
MOST_HARM = 1.25  # of the threshold, so that a mended item is soon cleared
MEAN_MEMORY, VARIANCE_MEMORY = 25, 200  # results; the mean is short to follow a general fall
ENOUGH = 10  # results, before anything is usual
UNUSED = 7 * DAY  # seconds without a citation that clear an item
CHANCES = 5  # citing tasks for each item followed, before one counts as never cited
FEWEST_CHANCES = 100
ITEMS_PER_TASK, SHOWN = 64, 20
OUTCOME, SCORE = 0, 1  # kept apart: a judge may be fooled where users are not


class UsualResult(Struct, gc=False, array_like=True):
    n: int = 0
    mean: float = 0.0
    variance: float = 0.0
    last: float = 0.0  # watched time

    @property
    def threshold(self) -> float:
        return STRICTNESS * (self.variance / (2 * ALLOWANCE) + SKEW)

    def add(self, result: float) -> None:
        self.n += 1
        gap = result - self.mean
        self.mean += gap / min(self.n, MEAN_MEMORY)
        if self.n > 1:
            self.variance += (gap * gap - self.variance) / min(self.n - 1, VARIANCE_MEMORY)


class Harm(Struct, gc=False, array_like=True):
    """The tasks since an item last looked sound."""

    level: float = 0.0  # 1 is the threshold
    n: int = 0
    results: float = 0.0
    expected: float = 0.0


class Item(Struct, gc=False, array_like=True):
    known_since: int  # citing tasks before it
    cited_at: float | None = None  # watched time
    harm: dict[int, Harm] = {}


class CitingTask(Struct, gc=False, array_like=True):
    segment: str | None
    items: list[str] = []
    judged: list[int] = []


class Operations(Sums, gc=False):
    admit: float = 0.0
    reject: float = 0.0
    evict: float = 0.0


class MemoriesState(Struct):
    totals: dict[str, int] = {}
    recent: Operations = field(default_factory=Operations)
    items: dict[str, Item] = {}  # the longest unused first
    tasks: dict[str, CitingTask] = {}  # by trace, oldest first
    tasks_seen: int = 0
    usual: dict[tuple[str | None, str | None], UsualResult] = {}  # by segment and judge
    polluted: list[str] = []
    traces: list[str] = []


class Memories(Proposer[MemoriesState]):
    key = "memory"
    State = MemoriesState
    reads = ("drifting_judges",)

    def on_memory(self, event: Memory, ts: float) -> None:
        state, op = self.state, event.op
        state.totals[op] = state.totals.get(op, 0) + 1
        if op == "cite":
            self._cite(event)
            return
        state.recent.n += 1
        setattr(state.recent, op, getattr(state.recent, op) + 1)
        if op == "admit":
            self._touch(event.item)
        elif op == "evict":
            state.items.pop(event.item, None)
            if event.item in state.polluted:
                state.polluted.remove(event.item)
                self._announce()

    def on_outcome(self, outcome: Outcome, ts: float) -> None:
        if self.state.tasks:
            reaction = self.settings.feedback.actions.get(outcome.action or "")
            result = 1 - reaction.strayed if reaction else outcome.success
            if result is not None:
                self._judge(OUTCOME, result, outcome.trace, outcome.segment, None)

    def on_score(self, score: Scored, ts: float) -> None:
        if self.state.tasks and not score.replaced:
            counts = score.metric in (self.settings.quality or ("quality",)) and score.part is None
            if counts and score.judge not in self.context.readings.drifting_judges:
                source = f"{score.metric}\0{score.judge}"
                self._judge(SCORE, score.value, score.trace, score.segment, source)

    def tick(self) -> None:
        state, context = self.state, self.context
        if not state.totals:
            return
        state.recent.fade()
        for name in state.polluted.copy():
            if context.clock.watched - (state.items[name].cited_at or 0.0) > UNUSED:
                state.polluted.remove(name)
                state.items[name].harm = {}
        self._announce()
        if context.readings.drifting_judges and context.arbiter.state.action is None:
            # The client's admission check needs an action, even where nothing is steered.
            context.arbiter.propose_mode("normal", None, "a drifting judge must admit no memories")

    def report(self, report: Report) -> None:
        state, totals, recent = self.state, self.state.totals, self.state.recent
        if totals:
            section(report).memory = MemoryReport(
                admitted=totals.get("admit", 0),
                rejected=totals.get("reject", 0),
                cited=totals.get("cite", 0),
                evicted=totals.get("evict", 0),
                admission_rate=ratio(recent.admit, recent.admit + recent.reject),
                eviction_rate=ratio(recent.evict, recent.admit),
                items=len(state.items),
                polluted=list(state.polluted),
                never_cited=self._never_cited(),
            )

    def _touch(self, name: str) -> Item:
        state = self.state
        item = state.items.pop(name, None) or Item(state.tasks_seen)
        if len(state.items) >= self.settings.limits.traces:
            self.context.count_forgotten(1, "memory items")
            oldest = next((n for n in state.items if n not in state.polluted), None)
            del state.items[state.polluted.pop(0) if oldest is None else oldest]
        state.items[name] = item
        return item

    def _cite(self, event: Memory) -> None:
        state = self.state
        self._touch(event.item).cited_at = self.context.clock.watched
        if event.trace is None:
            return
        task = state.tasks.get(event.trace)
        if task is None:
            task = state.tasks[event.trace] = CitingTask(event.segment)
            state.tasks_seen += 1
            while len(state.tasks) > self.settings.limits.traces:
                del state.tasks[next(iter(state.tasks))]
        if event.item not in task.items and len(task.items) < ITEMS_PER_TASK:
            task.items.append(event.item)

    def _judge(
        self, kind: int, result: float, trace: str | None, segment: str | None, source: str | None
    ) -> None:
        state = self.state
        task = state.tasks.get(trace or "")
        usual = self._usual(segment or (task.segment if task else None), source)
        cited = [name for name in task.items if name in state.items] if task else []
        # A known culprit explains the result: its companions and what is usual learn nothing.
        culprits = [name for name in cited if name in state.polluted]
        if task and kind not in task.judged and usual.n >= ENOUGH:
            task.judged.append(kind)
            if (
                trace
                and result < usual.mean
                and any(state.items[n].harm for n in culprits or cited)
            ):
                state.traces = [*state.traces[1 - 4 * EXAMPLES :], trace]
            for name in culprits or cited:
                self._weigh(name, kind, result, usual)
        if not culprits or usual.n < ENOUGH:
            usual.add(result)

    def _usual(self, segment: str | None, source: str | None) -> UsualResult:
        known, key = self.state.usual, (segment, source)
        context, watched = self.context, self.context.clock.watched
        if key not in known and len(known) >= 2 * self.settings.limits.names:
            what = too_many("segments and sources of outcomes", "names")
            idle = context.room.displaced(what, key, known, lambda _, u: (u.n, watched - u.last))
            if idle is None:
                context.counts.overflow += 1
                return UsualResult()
            del known[idle]
        usual = known.setdefault(key, UsualResult())
        usual.last = watched
        return usual

    def _weigh(self, name: str, kind: int, result: float, usual: UsualResult) -> None:
        harms, polluted = self.state.items[name].harm, self.state.polluted
        harm = harms.pop(kind, None) or Harm()
        level = harm.level + (usual.mean - result - ALLOWANCE) / usual.threshold
        if level > 0:
            totals = harm.n + 1, harm.results + result, harm.expected + usual.mean
            harms[kind] = Harm(min(level, MOST_HARM), *totals)
        if level >= 1 and name not in polluted:
            polluted.append(name)
            harms.pop(OUTCOME + SCORE - kind, None)
            self._announce()
        elif not harms and name in polluted:
            polluted.remove(name)
            self._announce()

    def _never_cited(self) -> list[str]:
        items = self.state.items
        before = self.state.tasks_seen - max(CHANCES * len(items), FEWEST_CHANCES)
        idle = (
            n for n, item in items.items() if item.cited_at is None and item.known_since <= before
        )
        return list(islice(idle, SHOWN))

    def _announce(self) -> None:
        state, context = self.state, self.context
        if not state.polluted:
            context.alerts.resolve(ALERT)
            return
        names = state.polluted[:SHOWN]
        harm = {name: _describe(state.items[name]) for name in names}
        first, more = harm[names[0]], len(state.polluted) - 1
        tasks = [(trace, state.tasks.get(trace)) for trace in state.traces]
        guilty = [t for t, task in tasks if task and any(name in harm for name in task.items)]
        context.alerts.fire(
            ALERT,
            f"{context.agent}'s tasks that cite {names[0]} end at {first['result']:.2f}, against a "
            f"usual {first['usual']:.2f}: check it{f' and {more} more' * bool(more)} for eviction.",
            {
                "cause": f"items: {', '.join(names)}",  # so that each change of them is emitted
                "items": names,
                "harm": harm,
                "never_cited": self._never_cited(),
                "traces": list(dict.fromkeys(guilty))[-EXAMPLES:],
            },
        )


def _describe(item: Item) -> dict[str, Any]:
    kind, harm = max(item.harm.items(), key=lambda pair: pair[1].level)
    return {
        "by": "outcomes" if kind == OUTCOME else "scores",
        "tasks": harm.n,
        "result": round(harm.results / harm.n, 4),
        "usual": round(harm.expected / harm.n, 4),
    }
