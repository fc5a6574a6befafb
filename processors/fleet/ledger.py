"""The series of one agent, within its limits."""

from collections.abc import Iterator
from typing import TypeVar

from msgspec import Struct

from trimtab.processors.fleet.notes import Key
from trimtab.processors.fleet.series import Series
from trimtab.processors.fleet.signals import SCALES
from trimtab.processors.seams.context import Context
from trimtab.processors.seams.room import Use, too_many

MODELS, TOOLS = too_many("models", "names"), too_many("tools", "names")
SCORINGS = too_many("combinations of model, judge and metric", "streams")

Scoring = tuple[str | None, str | None, str]  # model, judge, metric


class Calls(Struct, array_like=True):
    """The calls to one model or tool."""

    failures: Series
    latency: Series


K = TypeVar("K", str, Scoring)
V = TypeVar("V", Calls, Series)


class SourceLedger(Struct):
    models: dict[str, Calls] = {}
    tools: dict[str, Calls] = {}
    scores: dict[Scoring, Series] = {}

    def series(self) -> Iterator[Series]:
        yield from self.scores.values()
        for use in (*self.models.values(), *self.tools.values()):
            yield use.failures
            yield use.latency

    def open_model(self, name: str, context: Context) -> Calls | None:
        if _make_room(self.models, name, MODELS, context.settings.limits.names, context):
            self.models[name] = _new_calls(Key("failures", model=name))
        return self.models.get(name)

    def open_tool(self, name: str, context: Context) -> Calls | None:
        if _make_room(self.tools, name, TOOLS, context.settings.limits.names, context):
            self.tools[name] = _new_calls(Key("failures", tool=name))
        return self.tools.get(name)

    def open_scores(self, scoring: Scoring, context: Context) -> Series | None:
        model, judge, metric = scoring
        if _make_room(self.scores, scoring, SCORINGS, context.settings.limits.streams, context):
            self.scores[scoring] = _new(Key("quality", model, judge, metric=metric))
        return self.scores.get(scoring)

    def restart(self, key: Key) -> None:
        if key.signal == "quality":
            self.scores[key.model, key.judge, key.metric or ""] = _new(key)
        else:
            use = self.models[key.model] if key.model else self.tools[key.tool or ""]
            setattr(use, key.signal, _new(key))


def _new(key: Key) -> Series:
    return Series(key, SCALES[key.signal].slack)


def _new_calls(failures: Key) -> Calls:
    return Calls(_new(failures), _new(failures._replace(signal="latency")))


def _make_room(table: dict[K, V], name: K, what: str, cap: int, context: Context) -> bool:
    def use(_: K, held: V) -> Use:
        series = held.failures if isinstance(held, Calls) else held
        return series.count(), context.clock.now - series.newest

    if len(table) >= cap:
        if (idle := context.room.displaced(what, name, table, use)) is None:
            context.counts.overflow += 1
            return False
        del table[idle]
    return True
