"""From rows of a log to the numbers on one side of a comparison."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Literal, NamedTuple

from trimtab.core.arms import UNSTEERED
from trimtab.offline.files.history import History
from trimtab.processors.engine.layers import Layers
from trimtab.processors.engine.validation import DEFAULT_JUDGE, DEFAULT_METRIC, unit_value
from trimtab.processors.store.shelf import ShelfState
from trimtab.wire.config.loader import Config
from trimtab.wire.events import Call, Event, Score, Turn
from trimtab.wire.records import BadEvent
from trimtab.wire.reports import Counts

HEAD_START = 20  # scores; with less, the version that came first need not be the older

_Key = tuple[str | None, ...]


class CannotCompare(Exception):
    """The message says what is missing."""


class Figure(NamedTuple):
    """What is compared. Only scores have a judge."""

    agent: str
    member: str | None
    metric: str
    judge: str | None


class Measure(NamedTuple):
    """One number, with what it inherits from its turn."""

    figure: Figure
    weight: float  # 0 for a call's cost, which is spread over turns
    value: float
    cluster: str  # measures that share one are not independent
    case: str | None
    version: str | None
    arm: str | None
    judge_version: str | None
    ts: float | None


class Sample(NamedTuple):
    name: str
    measures: list[Measure]


def join(history: History, config: Config) -> list[Measure]:
    """Every measure, in time order. Rows that the engine would reject join `history.rejects`."""
    rows = history.in_time_order()
    turns: dict[_Key, Turn] = {}
    for row in reversed(rows):  # the first turn of a trace serves what was logged before it
        if isinstance(row.event, Turn):
            turns |= dict.fromkeys(_turn_keys(row.event), row.event)
    seen: set[_Key] = set()
    layers = Layers(ShelfState(), config.defaults.limits.turns, Counts())
    measures = []
    for number, row in enumerate(rows):
        event = row.event
        try:
            amounts = _amounts(event, config)
        except BadEvent as error:
            history.rejects.append(row.reject(str(error)))
            continue
        if event.span_nesting and layers.is_repeat(event, event.span_nesting, row.ts or 0.0, 0.0):
            continue
        identities = _identities(event)
        if not seen.isdisjoint(identities):
            continue
        seen.update(identities)
        if isinstance(event, Turn):
            turns |= dict.fromkeys(_turn_keys(event), event)
        turn = next((turns[name] for name in _turn_keys(event) if name in turns), event)
        cluster = event.conversation or turn.conversation or event.trace or turn.trace
        context = (
            cluster or event.turn or turn.id or f"row {number}",
            event.case or turn.case,
            event.version or turn.version,
            getattr(event, "arm", None) or getattr(turn, "arm", None),
            getattr(event, "judge_version", None),
            row.ts,
        )
        measures += [Measure(figure, weight, value, *context) for figure, weight, value in amounts]
    return measures


def by_label(
    measures: Iterable[Measure], label: Literal["version", "arm"], names: Sequence[str] | None
) -> tuple[Sample, Sample]:
    """The two named versions or arms; or the only two that have scores, older first."""
    found: defaultdict[str, list[Measure]] = defaultdict(list)
    order: list[str] = []  # of each score
    for measure in measures:
        if name := getattr(measure, label):
            found[name].append(measure)
            order += [name] * bool(measure.figure.judge)
    scored = list(dict.fromkeys(order))
    held = f"the scores have {label}s {', '.join(scored)}" if scored else f"no score has a {label}"
    if not names and len(scored) != 2:
        raise CannotCompare(f"{held}; give two files, or --versions or --arms with two names")
    first, second = names or scored
    if not names and order.index(second) < min(HEAD_START, order.count(first)):
        raise CannotCompare(f"{first} and {second} start together; give --versions OLD NEW")
    if first == second:
        raise CannotCompare(f"{label} {first} is named twice")
    for name in first, second:
        if name not in scored:
            raise CannotCompare(f"no score has {label} {name}; {held}")
        if label == "arm" and name == UNSTEERED:
            raise CannotCompare(f"arm {name} is not a random sample; configure a holdout arm")
    return Sample(first, found[first]), Sample(second, found[second])


def _amounts(event: Event, config: Config) -> list[tuple[Figure, float, float]]:
    def figure(metric: str, judge: str | None = None) -> Figure:
        return Figure(event.agent, event.member, metric, judge)

    if isinstance(event, Score) and event.anchor is None:
        value = unit_value(event, config.of(event.agent))
        return [(figure(event.metric or DEFAULT_METRIC, event.judge or DEFAULT_JUDGE), 1, value)]
    if isinstance(event, Call) and event.cost is not None:
        return [(figure("cost")._replace(member=None), 0, event.cost)]
    if isinstance(event, Turn):
        own = {"latency": event.latency, "effort": event.effort}
        amounts = [(figure(name), 1.0, value) for name, value in own.items() if value is not None]
        return [*amounts, (figure("cost")._replace(member=None), 1, 0)]
    return []


def _identities(event: Event) -> list[_Key]:
    """As in the engine: an id counts once, and so does one judging of one turn."""
    identities: list[_Key] = [(event.agent, event.id)] if event.id else []
    if isinstance(event, Score) and event.turn and event.anchor is None:
        judging = event.judge or DEFAULT_JUDGE, event.metric or DEFAULT_METRIC
        identities.append((event.agent, event.turn, *judging))
    return identities


def _turn_keys(event: Event) -> list[_Key]:
    """The keys under which the event's turn is found, most exact first."""
    turn = event.id if isinstance(event, Turn) else event.turn
    names: list[_Key] = [(event.agent, "turn", turn)] if turn else []
    if event.trace:
        names += [(event.agent, "trace", event.trace, member) for member in (event.member, None)]
    return names
