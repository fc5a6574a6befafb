"""Opens and ends incidents, and decides which alert tells of each.

A monitor watches each signal as a whole, and `scan` watches its cells. Whichever sees a change
first raises the alert, and the other stays quiet unless it sees something more.
"""

from typing import Any

import numpy as np
from msgspec import Struct, structs

from trimtab.alerts.lifecycle import DEEPER, Condition
from trimtab.processors.monitor.history import Floats
from trimtab.processors.seams.context import Context
from trimtab.processors.slices.batch import Rows, tally
from trimtab.processors.slices.directory import WHOLE, Directory
from trimtab.processors.slices.explain import explain
from trimtab.processors.slices.incident import EVERYWHERE, GONE, Figures, SliceIncident
from trimtab.processors.slices.scan import STRICTNESS, Finding, log_odds
from trimtab.processors.slices.signals import ONE_STORY, UNJUDGED, VOLUME, key_of, signal_of
from trimtab.processors.slices.table import EPSILON, KNOWN, LAG, Table, Usual, moments

MOST_INCIDENTS = 16
ACCEPTED_Z = 2.0  # an accepted incident moves the baseline of each cell that it moved this surely
HABIT = 2.0  # least shifts; no incident counts for more than this as wander


class CasesState(Struct):
    incidents: list[SliceIncident] = []  # oldest first
    opened: int = 0
    explained: dict[str, int] = {}  # signals whose monitor only repeats an incident; its sign
    accepted: dict[str, tuple[float, float]] = {}  # a slice's effect on the whole, and until when


class Cases:
    def __init__(self, context: Context, state: CasesState, directory: Directory) -> None:
        self.context, self.state, self._directory = context, state, directory

    def of(self, signal: str) -> list[SliceIncident]:
        return [each for each in self.state.incidents if each.signal == signal]

    def carried(self, signal: str) -> SliceIncident | None:
        return next((each for each in self.of(signal) if not each.number), None)

    def follow(self, table: Table, rows: Rows) -> None:
        """Give each incident its rows, then make them look usual, so that the next stands out."""
        start, end = float(rows.ts.min()), float(rows.ts.max())
        for incident in list(self.state.incidents):
            found = rows.column(incident.signal)
            if found is None or incident not in self.state.incidents:
                continue
            (block, values), figures = found, incident.figures(table.cells)
            weights = block.weights * (rows.ts[block.group] >= incident.onset)
            newest = tally(values[None], weights, block.cells)[:, 0]
            if incident.follow(figures, newest, start, end) and incident.number:
                self._recover(table, incident, figures)
                continue
            if incident.accepted:
                self._watch_accepted(table, incident, figures)
                if incident not in self.state.incidents:
                    continue
            elif incident.calm_since is None:
                was = incident.cell
                self._describe(incident, figures, rows)
                if incident.cell not in (was, WHOLE):
                    self._claim(table, incident)
            incident.keep(figures.arrays)
            if incident.cell != WHOLE:
                inside = block.cells[incident.cell] & ~np.isnan(values) & (weights > 0)
                usual = figures.stand_ins(incident.cell, block.cells[:, inside])
                values[inside] = np.nan if incident.mix else usual

    def take(self, table: Table, finding: Finding, rows: Rows | None) -> None:
        """A cell has been found to have changed."""
        state, others = self.state, self.of(finding.signal)
        incident = self._begin(table, finding, state.opened + 1, rows)
        incident.sure = True
        if finding.mix and (others or not incident.mix):
            return
        if self._is_a_canarys(incident) or incident.cell in (each.cell for each in others):
            return
        if any(self._widens(table, each, incident) for each in others if incident.is_akin_to(each)):
            return
        vague = next((each for each in others if each.cell == WHOLE), None)
        if vague and vague.sign == incident.sign and self._rest_is_calm(incident):
            state.incidents.remove(vague)  # it was this, before it could be placed
            incident.number, incident.shared = vague.number, vague.shared
        elif len(state.incidents) >= MOST_INCIDENTS:
            self.context.counts.overflow += 1
            return
        else:
            state.opened += 1
            incident.shared = _source(incident.evidence["where"])
        self._open(table, incident)

    def hear(self, table: Table, finding: Finding, rows: Rows | None) -> None:
        """A signal's monitor has fired."""
        incidents = self.of(finding.signal)
        repeats = finding.signal in self.state.explained or any(
            each.sign == finding.sign for each in incidents
        )
        if repeats:
            whole = any(each.cell == WHOLE for each in incidents)
            if (
                whole
                or not table.state.stretches
                or (onset := self._more_since(table, finding)) is None
            ):
                self.state.explained[finding.signal] = finding.sign
                return
            finding = finding._replace(onset=onset)
        self.state.explained.pop(finding.signal, None)
        self._open(table, self._begin(table, finding, 0, rows))

    def placed(self, signal: str, condition: Condition) -> Condition | None:
        """A monitor's condition, with where it is. None if another alert tells of it."""
        incident = self.carried(signal)
        if incident is None or incident.echo:
            return None
        evidence, summary, told = condition.evidence, condition.summary, incident.evidence
        if incident.cell == WHOLE or "judge" in evidence.get("cause", ""):
            traces = {"traces": evidence.get("traces") or told["traces"]}
            return structs.replace(condition, evidence=evidence | {"where": {}} | traces)
        if not incident.mix and signal not in UNJUDGED:
            summary = f"{incident.summary} {summary}"  # which says whose fault it is
        else:
            summary = incident.summary
        severity = None if incident.sure else condition.severity
        return structs.replace(
            condition, summary=summary, evidence=evidence | told, severity=severity
        )

    def announce(self) -> None:
        alerts, state = self.context.alerts, self.state
        for incident in list(state.incidents):
            signal = signal_of(incident.signal)
            if not incident.number:
                if not alerts.holds(signal.alert, **signal.labels):
                    state.incidents.remove(incident)
            elif self.context.clock.now - incident.last_seen > GONE and not alerts.state.muted:
                self.end(incident)
            elif not (incident.echo or incident.accepted):
                depth = abs(incident.evidence["shift"])
                evidence, labels = incident.evidence, _labels(incident)
                alerts.fire(
                    signal.alert, incident.summary, evidence, severity=None, depth=depth, **labels
                )
        for key in list(state.explained):
            if not alerts.holds(signal_of(key).alert, **signal_of(key).labels):
                del state.explained[key]
        now = self.context.clock.now
        state.accepted = {key: each for key, each in state.accepted.items() if now < each[1]}

    def end_orphans(self) -> None:
        """An undo takes back the incidents that opened after its accept, but not their alerts."""
        alerts, state = self.context.alerts, self.state
        known = {(each.signal, str(each.number)) for each in state.incidents}
        for held in list(alerts.state.holding.values()):
            signal, number = key_of(held.name, held.labels), held.labels.get("incident")
            if signal and number and (signal, number) not in known:
                alerts.resolve(held.name, **held.labels)

    def with_echoes(self, taken: list[SliceIncident]) -> list[SliceIncident]:
        """These, and those that have been silent only because one of these told their story."""
        left = [i for i in self.state.incidents if i not in taken and not i.accepted]
        echoes = (each for each in left if each.echo and _is_told(each, taken))
        return taken + [each for each in echoes if not _is_told(each, left)]

    def accept(self, table: Table, incident: SliceIncident, alone: bool) -> None:
        """A slice stays set aside for now, until it is known how much of each cell is in it.

        If it is accepted `alone`, the monitor of the whole keeps the old baseline.
        """
        state, figures, now = self.state, incident.figures(table.cells), self.context.clock.now
        if alone:
            cell = WHOLE if incident.mix else incident.cell
            effect = float(figures.shift[cell] * figures.share[cell])
            state.accepted[incident.signal] = effect, now + self.context.settings.baseline
        if incident.cell == WHOLE or incident.mix:
            self._adopt(table, incident, figures)
        else:
            if incident.number:
                self.context.alerts.resolve(signal_of(incident.signal).alert, **_labels(incident))
            else:
                incident.number = state.opened = state.opened + 1
            incident.accepted = now, abs(float(figures.shift[incident.cell]))
        if not self.carried(incident.signal):
            state.explained[incident.signal] = incident.sign

    def is_accepted(self, signal: str, shift: float) -> bool:
        """Whether a monitor may only have caught up with a slice that was accepted before."""
        effect, _ = self.state.accepted.get(signal, (0.0, 0.0))
        return effect * shift > 0 and abs(shift) < 2 * abs(effect) + signal_of(signal).least

    def end(self, incident: SliceIncident) -> None:
        self.state.incidents.remove(incident)
        if incident.number:
            self.context.alerts.resolve(signal_of(incident.signal).alert, **_labels(incident))

    def _begin(
        self, table: Table, finding: Finding, number: int, rows: Rows | None
    ) -> SliceIncident:
        row, volume = table.row(finding.signal), table.row(VOLUME)
        usual, seen = table.usual(), table.since(finding.onset)[:, row]
        figures = Figures(
            np.array([*seen, *0 * seen, *(a[row] for a in usual), usual.mean[volume]])
        )
        last = table.state.stretches[-1].end if table.state.stretches else finding.onset
        incident = SliceIncident(
            finding.signal, number, finding.onset, finding.sign, last, cell=finding.cell
        )
        incident.mix = finding.mix
        incident.settles_at = 2 * last - finding.onset
        self._describe(incident, figures, rows)
        incident.keep(figures.arrays)
        return incident

    def _open(self, table: Table, incident: SliceIncident) -> None:
        if incident.cell != WHOLE:
            table.clear(table.row(incident.signal), incident.onset)
        incident.echo = _is_told(incident, self.state.incidents)
        self.state.incidents.append(incident)
        self._explain(incident, incident.figures(table.cells))

    def _widens(self, table: Table, known: SliceIncident, new: SliceIncident) -> bool:
        """Move `known` to a value that the two share, if all of that has changed as they have."""
        if (parent := self._directory.shared_by(known.cell, new.cell)) is None:
            return False
        figures = known.figures(table.cells)
        deepest = max(abs(each.evidence["slice"]["shift"]) for each in (known, new))
        if known.sign * figures.shift[parent] < EVERYWHERE * deepest:
            return False
        known.move_to(parent)
        self._explain(known, figures)
        self._claim(table, known)
        return True

    def _claim(self, table: Table, incident: SliceIncident) -> None:
        """Its new cell's recent values are its own, and so are later incidents inside that cell."""
        table.clear(table.row(incident.signal), incident.onset)
        same = self.of(incident.signal)
        where, depth = incident.evidence["where"].items(), abs(incident.evidence["slice"]["shift"])
        for later in filter(incident.is_akin_to, same[same.index(incident) :]):
            is_inside = later.number and where <= later.evidence["where"].items()
            if is_inside and abs(later.evidence["slice"]["shift"]) < DEEPER * depth:
                self.end(later)

    def _describe(self, incident: SliceIncident, figures: Figures, rows: Rows | None) -> None:
        if figures.usual.weight[WHOLE] >= KNOWN:
            incident.locate(figures, self._directory)
        if rows and (found := rows.column(incident.signal)):
            incident.note_examples(rows, *found)
        incident.echo = incident.echo and _is_told(incident, self.state.incidents)
        self._explain(incident, figures)

    def _explain(self, incident: SliceIncident, figures: Figures) -> None:
        explain(incident, figures, self._directory.where(incident.cell), self.context)

    def _watch_accepted(self, table: Table, incident: SliceIncident, figures: Figures) -> None:
        assert incident.accepted
        (since, size), cell = incident.accepted, incident.cell
        further = incident.sign * figures.shift[cell] - size
        if further > max(size * (DEEPER - 1), signal_of(incident.signal).least):
            incident.accepted, incident.echo = None, _is_told(incident, self.state.incidents)
            self._explain(incident, figures)
        elif incident.last_seen - since > LAG:
            self._adopt(table, incident, figures)

    def _adopt(self, table: Table, incident: SliceIncident, figures: Figures) -> None:
        """Move every baseline that the incident has moved."""
        row, cell, n = table.row(incident.signal), incident.cell, figures.tally[0]
        if cell == WHOLE or incident.mix:
            effect = moments(figures.tally)[0][WHOLE] - table.usual().mean[row, WHOLE]
        else:
            effect = figures.shift[cell] * figures.share[cell]
        # Unless its own values say otherwise, a cell has as much of the slice as the whole has.
        shifts = effect * (n[WHOLE] > 0) * self._directory.overlapping(cell)
        error = np.abs(figures.shift - shifts) * np.sqrt(n)
        moved = error > ACCEPTED_Z * np.sqrt(figures.usual.variance)
        self.end(incident)
        moved[[each.cell for each in self.of(incident.signal)]] = False
        moved[cell], moved[WHOLE] = True, False
        table.adopt(row, shifts, moved & (n > 0), figures.tally)

    def _recover(self, table: Table, incident: SliceIncident, figures: Figures) -> None:
        signal = signal_of(incident.signal)
        if signal.scale != "score":
            size = min(abs(figures.shift[incident.cell]), HABIT * signal.least)
            table.add_habit(table.row(incident.signal), incident.cell, size)
        self.end(incident)

    def _is_a_canarys(self, incident: SliceIncident) -> bool:
        """A version that differs from the baseline has an alert of its own."""
        signal, version = signal_of(incident.signal), incident.evidence["where"].get("version")
        return bool(version) and self.context.alerts.holds(
            signal.alert, version=version, **signal.labels
        )

    def _rest_is_calm(self, incident: SliceIncident) -> bool:
        told = incident.evidence["slice"]
        return bool(incident.sign * told["rest_shift"] < signal_of(incident.signal).least / 2)

    def _more_since(self, table: Table, finding: Finding) -> float | None:
        """The onset of a change in the whole that the known incidents do not account for."""
        signal, row = signal_of(finding.signal), table.row(finding.signal)
        usual = Usual(*(each[row, :1] for each in table.usual()))
        weights, means = (each[:, row, WHOLE] for each in table.recent())
        n = np.cumsum(weights).astype(float)
        now = np.cumsum(weights * means) / np.maximum(n, EPSILON)
        odds: Floats = log_odds(signal, usual, n, now, usual.mean)[0]
        odds = odds * (finding.sign * (now - usual.mean) > signal.least)
        reach = int(np.argmax(odds))
        return table.state.stretches[-1 - reach].start if odds[reach] > STRICTNESS else None


def _is_told(incident: SliceIncident, others: list[SliceIncident]) -> bool:
    alert, where = signal_of(incident.signal).alert, incident.evidence["where"].items()
    return alert in ONE_STORY and any(
        signal_of(other.signal).alert == alert
        and other.signal != incident.signal
        and not (other.echo or other.accepted)
        and (where <= (theirs := other.evidence["where"].items()) or theirs <= where)
        for other in others
    )


def _labels(incident: SliceIncident) -> dict[str, Any]:
    own = {"incident": str(incident.number), "shared": incident.shared}
    return {**signal_of(incident.signal).labels, **own}


def _source(where: dict[str, str]) -> str | None:
    """As a `SharedCause` would name it, so that routes can tell that the two are one incident."""
    return next((f"{kind}={where[kind]}" for kind in ("tool", "model") if kind in where), None)
