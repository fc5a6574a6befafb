"""Moves a batch into the table, by way of the knobs' offsets, the monitors and the incidents."""

import numpy as np
from msgspec import Struct, field

from trimtab.core.units import HOUR
from trimtab.processors.monitor.history import Floats, Mask
from trimtab.processors.seams.context import Context
from trimtab.processors.slices.batch import Batch, Rows, tally
from trimtab.processors.slices.cases import Cases, CasesState
from trimtab.processors.slices.directory import WHOLE, Directory, DirectoryState
from trimtab.processors.slices.signals import UNJUDGED, VOLUME
from trimtab.processors.slices.table import EPSILON, LAG, Table, TableState
from trimtab.processors.slices.wholes import Whole
from trimtab.processors.store.frozen import Frozen

FIRST_TALLIES = 8
MEETINGS = 32  # groups of a batch; an id is a stranger every time, so each must cost little
REVIEW_EVERY = 6 * HOUR
YOUNG_REVIEW = 0.5  # until then, the share by which the history has grown
REGULAR = 20  # turns in a value's baseline
MOST_STREAMS = 8  # of scores
IDLE_STREAM = 3.0  # weight over the last two days, under which a stream makes room


class Tallied(Struct):
    """These refer to each other by place, so an undo must take them back together."""

    batch: Batch = field(default_factory=Batch)
    directory: DirectoryState = field(default_factory=DirectoryState)
    table: TableState = field(default_factory=TableState)
    cases: CasesState = field(default_factory=CasesState)
    streams: list[str] = []  # a score's row names one by its place
    talks: dict[str, bytes] = {}
    tallies: int = 0
    reviewed_at: float = 0.0


class SlicesState(Struct):
    tallied: Tallied = field(default_factory=Tallied)
    wholes: dict[str, Frozen] = {}  # each is needed only for a moment, at a tally

    def whole(self, key: str) -> Whole:
        """A copy."""
        return self.wholes[key].thaw(Whole)


class Tallier:
    def __init__(
        self, context: Context, state: SlicesState, directory: Directory, cases: Cases
    ) -> None:
        self._context, self._directory, self._cases = context, directory, cases
        self._state, self._all = state.tallied, state
        self.moved: set[str] = set()  # the wholes that were in an incident at the last tally

    def table(self) -> Table:
        return Table(self._state.table, len(self._state.directory.cells))

    def tally(self) -> Rows:
        """Empties the batch."""
        state, table, known = self._state, self.table(), self._state.directory
        rows = Rows(state.batch, known.cells, state.streams, state.talks, self._context.clock.now)
        state.batch.clear()
        state.tallies += 1
        if state.tallies >= FIRST_TALLIES:
            state.batch.meetings = MEETINGS
        self.moved = {key for key in UNJUDGED if self._watch_whole(key, rows)}
        self._cases.follow(table, rows)

        stretches, memory = state.table.stretches, self._context.settings.baseline / 2
        late = rows.ts < (stretches[-1].end - LAG if stretches else 0.0)  # a backfill
        if late.any():
            state.table.first = min(state.table.first, float(rows.ts.min()))
            table.learn(self._tallied(table, rows, late), float(np.ptp(rows.ts[late])), memory)
        if not late.all():
            ts = rows.ts[~late]
            table.add(float(ts.min()), float(ts.max()), self._tallied(table, rows, ~late), memory)
        state.batch.since = stretches[-1].end
        return rows

    def review(self) -> None:
        """Make room where values and judges have gone. Only while the batch is empty."""
        state, table = self._state, self.table()
        now = state.table.stretches[-1].end
        if now - state.reviewed_at < min(REVIEW_EVERY, YOUNG_REVIEW * (now - state.table.first)):
            return
        state.reviewed_at, volume = now, table.row(VOLUME)
        recent, incidents = table.since(0.0), state.cases.incidents
        shares = recent[1, volume] / max(recent[0, volume, WHOLE], EPSILON)
        weight, usual = (each[volume] for each in table.usual()[:2])
        # A quiet weekend evicts no regular.
        shares = np.maximum(shares, usual * (usual * weight >= REGULAR))
        pinned = {WHOLE, *(each.cell for each in incidents)}
        kept = self._directory.review(shares, pinned, evict=state.tallies > FIRST_TALLIES)
        for incident in incidents:
            incident.keep(incident.figures(table.cells).arrays[:, kept])
            incident.cell = kept.index(incident.cell)

        gone: list[str] = []
        if len(state.streams) >= MOST_STREAMS:
            idle = (key for key in state.streams if recent[0, table.row(key), WHOLE] < IDLE_STREAM)
            gone = [key for key in idle if not self._cases.of(key)]
        rows = [row for row, key in enumerate(state.table.signals) if key not in gone]
        if gone or len(kept) < table.cells:
            table.reshape(lambda arrays: arrays[:, rows][:, :, kept])
        state.table.signals = [state.table.signals[row] for row in rows]
        state.streams = [key for key in state.streams if key not in gone]

    def _watch_whole(self, key: str, rows: Rows) -> bool:
        """Also takes the knobs' effects out of the rows."""
        if (found := rows.column(key)) is None or not (known := ~np.isnan(found[1])).any():
            return False
        (block, column), signal, wholes = found, UNJUDGED[key], self._all.wholes
        values, groups = column[known], block.group[known]
        places = rows.places[groups]
        if key in wholes:
            whole = self._all.whole(key)
        else:
            whole = Whole.around(signal, float(values[places == places.min()].mean()))
        column[known] = values = values - whole.knobs.corrections(values, places, rows.settings)
        whole.monitor.days = self._context.settings.baseline_days
        if (usable := ~np.isnan(values)).any():
            whole.feed(signal, rows.ts[groups[usable]], values[usable])
        wholes[key] = Frozen.of(whole)
        return whole.monitor.incident is not None

    def _tallied(self, table: Table, rows: Rows, groups: Mask) -> Floats:
        volume, sums = table.row(VOLUME), {}
        for block in rows.blocks:
            tallied = tally(block.values, block.weights * groups[block.group], block.cells)
            for column, key in enumerate(block.signals):
                if tallied[0, column, WHOLE] or block.kind == "scores":
                    sums[table.row(key)] = tallied[:, column]
        total = table.zeros(3)
        for row, each in sums.items():
            total[:, row] = each
        # Traffic is turns, or else whatever the agent sends. A tool's is its own calls.
        counts = {b.kind: np.count_nonzero(b.cells & groups[b.group], axis=1) for b in rows.blocks}
        own = self._context.counts
        kind = "turns" if own.turns or own.calls else "scores" if own.scores else "tools"
        count = counts.get(kind, total[0, volume]).astype(float)
        total[0, volume] = count[WHOLE]
        if "tools" in counts:
            tools = self._directory.singles(["tool"])
            count[tools] = counts["tools"][tools]
        total[1:, volume] = count, count**2 / max(count[WHOLE], 1)  # how shares vary by batch
        return total
