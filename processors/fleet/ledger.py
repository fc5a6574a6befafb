"""The series of one agent, within its limits."""

from collections.abc import Iterator
from typing import Any

from msgspec import Struct

from trimtab.core.units import DAY, HOUR
from trimtab.processors.fleet.notes import Key
from trimtab.processors.fleet.series import Series
from trimtab.processors.fleet.signals import SCALES
from trimtab.processors.seams.context import Context

Scoring = tuple[str | None, str | None, str]  # model, judge, metric


class Use(Struct, array_like=True):
    """The calls to one model or tool."""

    failures: Series
    latency: Series

    def newest(self) -> float:
        return self.failures.newest()


class Ledger(Struct):
    models: dict[str, Use] = {}
    tools: dict[str, Use] = {}
    scores: dict[Scoring, Series] = {}
    tidied: float = 0.0

    def series(self) -> Iterator[Series]:
        yield from self.scores.values()
        for use in (*self.models.values(), *self.tools.values()):
            yield use.failures
            yield use.latency

    def open_model(self, name: str, context: Context) -> Use | None:
        if self._has_room(self.models, context):
            self.models[name] = _new_use(Key("failures", model=name))
        return self.models.get(name)

    def open_tool(self, name: str, context: Context) -> Use | None:
        if self._has_room(self.tools, context):
            self.tools[name] = _new_use(Key("failures", tool=name))
        return self.tools.get(name)

    def open_scores(self, scoring: Scoring, context: Context) -> Series | None:
        model, judge, metric = scoring
        if self._has_room(self.scores, context):
            self.scores[scoring] = _new(Key("quality", model, judge, metric=metric))
        return self.scores.get(scoring)

    def restart(self, key: Key) -> None:
        if key.signal == "quality":
            self.scores[key.model, key.judge, key.metric or ""] = _new(key)
        else:
            use = self.models[key.model] if key.model else self.tools[key.tool or ""]
            setattr(use, key.signal, _new(key))

    def _has_room(self, table: dict[str, Use] | dict[Scoring, Series], context: Context) -> bool:
        now, cap = context.clock.now, context.settings.limits.names
        if now - self.tidied > HOUR:
            self.tidied = now
            for each in self.models, self.tools, self.scores:
                _forget(each, now - (DAY if len(each) >= cap else context.settings.baseline))
        context.counts.overflow += len(table) >= cap
        return len(table) < cap


def _new(key: Key) -> Series:
    return Series(key, SCALES[key.signal].slack)


def _new_use(failures: Key) -> Use:
    return Use(_new(failures), _new(failures._replace(signal="latency")))


def _forget(table: dict[Any, Use] | dict[Any, Series], idle_since: float) -> None:
    for name in [name for name, each in table.items() if each.newest() < idle_since]:
        del table[name]
