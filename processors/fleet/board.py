"""Where the fleet's tallies meet. One partition keeps it, so it sees models and judges together."""

from collections import defaultdict
from functools import partial
from typing import TypeAlias

from msgspec import Struct

from trimtab.core.units import DAY, HOUR
from trimtab.processors.fleet.blame import (
    FEWEST_AGENTS,
    Suspicion,
    calm_spans,
    place,
    suspect,
    told_apart,
)
from trimtab.processors.fleet.incident import SharedIncident
from trimtab.processors.fleet.notes import CommonCause, Key, Source, Tallies, Tally, Verdict
from trimtab.processors.fleet.pooling import Cell, CellReading, read
from trimtab.processors.fleet.signals import SPANS
from trimtab.processors.fleet.weather import SAMPLE_EVERY, Weather
from trimtab.wire.reports.sources import Kind, Signal

ROUTINE_WAIT = 360.0  # seconds from a routine tally to a review; by then every agent has sent one
SECONDS_PER_CELL = 0.001  # between reviews, which keeps them to about 1% of a core
REPEAT = 300.0  # seconds between repeats of a verdict
CATCH_UP = 15.0  # seconds until the others hear that an agent has joined or left
UNHEARD = 3 * HOUR  # watched seconds after which a tally is dropped
PASSING = DAY / 2  # an incident this short may be weather, and is learnt as such
NEVER = 1e18  # seconds

Subject: TypeAlias = tuple[Signal, Source]
Cells: TypeAlias = dict[Subject, list[Cell]]


class Board(Struct):
    tallies: dict[tuple[str, Key], tuple[Tally, float]] = {}  # with the watched time it came at
    weather: dict[Subject, Weather] = {}
    incidents: list[SharedIncident] = []
    ended: list[tuple[SharedIncident, float]] = []  # kept while a window can reach back into them
    told: dict[str, list[tuple[Signal, dict[Kind, str]]]] = {}
    touched: dict[Subject, None] = {}  # since the last review
    due: float = NEVER
    reviewed: float = 0.0
    repeat_at: float = 0.0

    def take(self, note: Tallies, now: float, watched: float) -> None:
        for tally in note.tallies:
            self.tallies[note.agent, tally.key] = tally, watched
            self.touched |= {(tally.key.signal, source): None for source in tally.key.sources()}
        soonest = self.reviewed + SECONDS_PER_CELL * len(self.tallies)
        self.due = min(self.due, max(soonest, now if note.urgent else now + ROUTINE_WAIT))

    def forget(self, agent: str, now: float) -> None:
        self.tallies = {at: held for at, held in self.tallies.items() if at[0] != agent}
        self.due = self.repeat_at = now

    def review(self, now: float, watched: float) -> list[Verdict]:
        """Call it once `due`. It gives the verdicts to send."""
        cells = self._cells(since=watched - UNHEARD)
        self.weather = {each: self.weather.get(each) or Weather(each[0]) for each in cells}
        self.ended = [each for each in self.ended if now - each[1] < DAY + UNHEARD]
        for incident in list(self.incidents):
            self._follow(incident, cells, now)
        subjects = [each for each in self.touched if len(cells.get(each, ())) >= FEWEST_AGENTS]
        while incident_found := self._find(subjects, cells, now):
            self.incidents.append(incident_found)
        lasting = [each for each in self.incidents if now - each.opened > PASSING]
        for subject in subjects:
            if now - (weather := self.weather[subject]).sampled >= SAMPLE_EVERY:
                weather.sample(_uncovered(cells[subject], lasting), now)
        verdicts = self._verdicts(now)
        self.touched, self.reviewed = {}, now
        self.due = self.repeat_at if self.incidents else now + UNHEARD if self.tallies else NEVER
        return verdicts

    def _cells(self, since: float) -> Cells:
        """Also drops the tallies that came before then."""
        by_key: dict[Key, list[Cell]] = defaultdict(list)
        for (agent, key), (tally, came) in self.tallies.copy().items():
            if came > since:
                by_key[key].append((agent, tally))
            else:
                del self.tallies[agent, key]
        cells: Cells = defaultdict(list)
        for key, own in by_key.items():
            for source in key.sources():
                cells[key.signal, source] += own
        return cells

    def _follow(self, incident: SharedIncident, cells: Cells, now: float) -> None:
        if len(incident.where) > 1 and not incident.recovered:
            for span in incident.spans(now):
                seen = {
                    s: read(cells[incident.signal, s], span, now) for s in incident.where.items()
                }
                if source := told_apart(seen):
                    incident.where = dict([source])
                    break
        if not incident.follow(_covered(incident, cells), now):
            self.incidents.remove(incident)
            self.ended.append((incident, now))

    def _find(self, subjects: list[Subject], cells: Cells, now: float) -> SharedIncident | None:
        """The plainest cause of what no other incident explains."""
        suspicions: list[tuple[Suspicion, Subject]] = []
        for subject in subjects:
            signal, weather = subject[0], self.weather[subject]
            told = {a for each in self.incidents if each.signal == signal for a in each.affected}
            uncovered = _uncovered(cells[subject], self.incidents)
            calm = calm_spans(uncovered, signal, now)
            for span in range(len(SPANS)):
                open_cells, wander = self._clear_of_ended(uncovered, span), weather.wander(span)
                if span in calm and len(open_cells) == len(uncovered):
                    continue
                if suspicion := suspect(open_cells, signal, wander, span, now, told):
                    suspicions.append((suspicion, subject))
        for (z, span, size), (signal, source) in sorted(suspicions, reverse=True):
            if where := place(source, partial(self._readings, cells, signal, span, now)):
                incident = SharedIncident(signal, where, now - SPANS[span], now, span, size, z)
                covered = _covered(incident, cells)
                if not incident.is_history(covered, now) and incident.follow(covered, now):
                    return incident
        return None

    def _readings(
        self, cells: Cells, signal: Signal, span: int, now: float, source: Source
    ) -> list[CellReading]:
        uncovered = _uncovered(cells[signal, source], self.incidents)
        return read(self._clear_of_ended(uncovered, span), span, now)

    def _clear_of_ended(self, cells: list[Cell], span: int) -> list[Cell]:
        for incident, end in self.ended:
            clear_at = (incident.recovered or end) + SPANS[span]
            cells = [c for c in cells if c[1].ts >= clear_at or not incident.covers(c[1].key)]
        return cells

    def _verdicts(self, now: float) -> list[Verdict]:
        findings: dict[str, list[CommonCause]] = defaultdict(list)
        for incident in self.incidents:
            peers = sorted({agent for agent, key in self.tallies if key.signal == incident.signal})
            finding = incident.finding(peers, now)
            for agent in incident.affected:
                findings[agent].append(finding)
        was = self.told
        self.told = {agent: [(f.signal, f.where) for f in findings[agent]] for agent in findings}
        everyone = list(was | self.told)
        agents = [agent for agent in everyone if was.get(agent) != self.told.get(agent)]
        if now >= self.repeat_at:
            agents, self.repeat_at = everyone, now + REPEAT if everyone else 0.0
        elif agents:
            self.repeat_at = min(self.repeat_at, now + CATCH_UP)
        return [Verdict(agent, findings[agent]) for agent in agents]


def _covered(incident: SharedIncident, cells: Cells) -> list[Cell]:
    source = next(iter(incident.where.items()))
    return [cell for cell in cells[incident.signal, source] if incident.covers(cell[1].key)]


def _uncovered(cells: list[Cell], incidents: list[SharedIncident]) -> list[Cell]:
    for incident in incidents:
        cells = [cell for cell in cells if not incident.covers(cell[1].key)]
    return cells
