"""One shared cause, from when it is found until it is over: whom it affects, and how much."""

from collections.abc import Sequence
from typing import Any

from msgspec import Struct

from trimtab.alerts.lifecycle import DEEPER, WORSENED
from trimtab.core.units import DAY, HOUR
from trimtab.processors.fleet.blame import SURE_ALONE
from trimtab.processors.fleet.notes import CommonCause, Key
from trimtab.processors.fleet.pooling import (
    Cell,
    CellReading,
    Estimate,
    by_agent,
    pool,
    read,
    worst_first,
)
from trimtab.processors.fleet.signals import SCALES, SPANS, figure
from trimtab.wire.reports.sources import Kind, Signal

LISTED = 50  # agents in each list of the evidence
IN_USE = SPANS.index(3 * HOUR)  # an agent that has not used the source in this span is not told
CALM = SPANS.index(900.0)  # the shortest span that shows a recovery, so that an outage cannot flap
SURE_SPARED = 3.0  # standard errors
SURE_STRUCK = 2.0  # of one agent, once the cause is known
LINGER = DAY  # seconds for which a recovered cause waits for its agents' own alerts to end


class SharedIncident(Struct):
    signal: Signal
    where: dict[Kind, str]
    onset: float
    opened: float
    span: int  # in which it is plainest
    size: float  # its shift, when it was surest
    surest: float  # that shift, in standard errors
    affected: dict[str, dict[str, Any]] = {}  # each agent's figures
    figures: dict[str, Any] = {}
    recovered: float | None = None
    told: float = 0.0  # its size once it had settled, or when it last worsened
    worsened: int = 0  # counted here, so that an agent that joins late has the same label

    def covers(self, key: Key) -> bool:
        return key.signal == self.signal and key.is_of(self.where)

    def spans(self, now: float) -> list[int]:
        """Those that lie within it."""
        return [span for span, length in enumerate(SPANS) if not span or length <= now - self.onset]

    def follow(self, cells: Sequence[Cell], now: float) -> bool:
        """`cells` are all that it covers. False once it is over."""
        users = {agent for agent, _ in cells}
        self.affected = {agent: row for agent, row in self.affected.items() if agent in users}
        struck = [cell for cell in cells if cell[0] in self.affected]
        if struck and self._is_abandoned(struck):
            return False
        calm = self._calm(struck, now)
        if calm is None:
            self.recovered = None
            if now > self.opened:
                self._find_span(struck, now)
                self._deepen(now)
            self._measure(cells, now)
            return bool(self.affected)
        # Were it to end before its agents' own alerts, each of those would then page.
        self.recovered = self.recovered or now
        for agent, readings in by_agent(calm).items():
            if (own := pool(readings)).z() >= SURE_ALONE and own.shift >= self.size / 2:
                del self.affected[agent]  # it has a fault of its own, which must be heard
        waiting = any(tally.alarmed for agent, tally in struck if agent in self.affected)
        return waiting and now - self.recovered < LINGER

    def finding(self, peers: Sequence[str], now: float) -> CommonCause:
        """`peers` are all the agents that have this signal, from whatever source."""
        sign = 1 if self.signal == "quality" else -1
        rows = sorted(self.affected.values(), key=lambda row: sign * (row["shift"] or 0.0))
        unaffected = [agent for agent in peers if agent not in self.affected]
        evidence = self.figures | {
            "affected": rows[:LISTED],
            "affected_count": len(rows),
            "unaffected": unaffected[:LISTED],
            "unaffected_count": len(unaffected),
            "recovered": self.recovered,
        }
        if self.worsened:
            evidence[WORSENED] = self.worsened
        return CommonCause(self.signal, self.where, self.onset, evidence, self.size)

    def is_history(self, cells: Sequence[Cell], now: float) -> bool:
        """Whether it was over before it was found, as in a backfill."""
        lately = (pool(read(cells, span, now, fresh_only=True)) for span in range(CALM, self.span))
        is_calm = any(each.is_short_of(self.size, SURE_ALONE) for each in lately)
        return is_calm or self._is_abandoned(cells)

    def _is_abandoned(self, cells: Sequence[Cell]) -> bool:
        """Its agents have moved to another source. Scores come too late to tell that by."""
        in_use = (tally.window(IN_USE).n or tally.alarmed for _, tally in cells)
        return self.signal != "quality" and not any(in_use)

    def _calm(self, cells: Sequence[Cell], now: float) -> list[CellReading] | None:
        """The readings that show a recovery in all but one agent, if there are any."""
        at_least = self.size * (1 - 1 / self.surest)  # luck helps to find it, and so enlarges it
        # One that was too small to count but for its agents' alerts is over when they are.
        least, is_quiet = SCALES[self.signal].least, not any(tally.alarmed for _, tally in cells)
        fades_in = CALM if is_quiet and self.size < least else SPANS.index(DAY)
        for span in range(len(SPANS)):
            if SPANS[span] > now - self.opened:
                break
            readings = read(cells, span, now, fresh_only=True)
            agents = worst_first(readings)
            rest = pool(agents[1:] if agents[1:] and agents[0].z() >= SURE_ALONE else agents)
            if rest.z() >= SURE_SPARED and rest.shift >= self.size / 2:
                break
            if span >= CALM and rest.is_short_of(at_least, SURE_ALONE):
                return readings
            if span >= fades_in and rest.weight and rest.shift < least / 2:
                return readings
        return None

    def _find_span(self, cells: Sequence[Cell], now: float) -> None:
        spans = self.spans(now)
        pooled = {span: pool(read(cells, span, now)) for span in spans}
        self.span = max(spans, key=lambda span: pooled[span].z())
        if (plainest := pooled[self.span]).z() > self.surest:
            self.surest, self.size = plainest.z(), plainest.shift

    def _deepen(self, now: float) -> None:
        # At first its window is partly from before it, so that it would seem to deepen.
        if now - self.opened < max(self.opened - self.onset, SPANS[CALM]):
            return
        if self.size >= DEEPER * self.told:
            self.worsened += self.told > 0
            self.told = self.size

    def _measure(self, cells: Sequence[Cell], now: float) -> None:
        seen = by_agent(read(cells, self.span, now))
        for agent in self._newcomers(cells, {agent: pool(seen[agent]) for agent in seen}):
            self.affected[agent] = {"agent": agent} | self._figures([])
        struck = (cell for cell in cells if cell[0] in self.affected)
        fresh = read(struck, self.span, now, fresh_only=True)
        for agent, readings in by_agent(fresh).items():
            self.affected[agent] = {"agent": agent} | self._figures(readings)
        if fresh or not self.figures:
            readings = fresh or [r for agent in self.affected for r in seen.get(agent, ())]
            self.figures = self._figures(readings) | {"span": SPANS[self.span]}

    def _newcomers(self, cells: Sequence[Cell], own: dict[str, Estimate]) -> list[str]:
        """Every user is affected unless it is plainly spared, so that all are told at once."""
        users = (agent for agent, tally in cells if tally.window(max(self.span, IN_USE)).n)
        others = {a: own.get(a, Estimate()) for a in users if a not in self.affected}
        struck = {a: e for a, e in own.items() if e.z() >= SURE_STRUCK and e.shift >= self.size / 3}
        doubtful = pool(each for agent, each in others.items() if agent not in struck)
        if self.signal != "quality" and doubtful.is_short_of(self.size, SURE_ALONE):
            return [agent for agent in others if agent in struck]  # it has hit only part of them
        return [a for a, each in others.items() if not each.is_short_of(self.size, SURE_SPARED)]

    def _figures(self, readings: Sequence[CellReading]) -> dict[str, Any]:
        if not (n := sum(each.n for each in readings)):
            return {"n": 0, "baseline": None, "current": None, "shift": None}
        usual = sum(each.n * each.usual for each in readings) / n
        mean = usual + sum(each.n * each.shift for each in readings) / n
        before, after = figure(self.signal, usual), figure(self.signal, mean)
        return {
            "n": round(n),
            "baseline": before,
            "current": after,
            "shift": round(after - before, 4),
        }
