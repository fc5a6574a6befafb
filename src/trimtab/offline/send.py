"""Publishes files. Unlike the client, it waits for each batch to be durable and drops nothing."""

import time
from collections.abc import Callable, Iterator, Sequence

import msgspec

from trimtab.client.transport import Queued, Refusal, Transport
from trimtab.offline.files import FileError, History, Row
from trimtab.processors.engine.validation import check, event_time
from trimtab.wire.config.loader import Config
from trimtab.wire.events import Score, Turn
from trimtab.wire.records import BadEvent

BATCH_BYTES = 250_000  # well under a Kafka record, and a few milliseconds of a worker's time
PATIENCE = 30.0  # seconds of retries once sending is under way, which outlasts a restart
_PAUSE = 1.0  # seconds between them


class SendError(Exception):
    """The destination cannot be reached, or refuses us."""


class Sender:
    """Without the service's `config`, only the service knows the scale of a score that has none."""

    def __init__(self, history: History, config: Config | None, *, now: bool) -> None:
        """What the service would reject joins `history.rejects`. Raises FileError."""
        _date_by_turns(history.rows)
        if not now:
            _refuse_undated(history.rows)
        self.rejects = history.rejects
        self.rows: list[Row] = []
        self.doubts: dict[int, str] = {}
        """By place in `rows`: why each would be rejected, unless config gives it a scale."""
        self.refusals: list[Refusal] = []
        """What the service refused and cannot be traced to a row."""
        self.accepted = 0
        present, known = time.time(), config or Config()
        for row in history.in_time_order():
            doubtful = False
            try:
                event_time(event := row.event, present)
                doubtful = config is None and isinstance(event, Score) and event.scale is None
                check(event, known.of(event.agent), present)
            except BadEvent as error:
                if not doubtful:
                    self.rejects.append(row.reject(str(error)))
                    continue
                self.doubts[len(self.rows)] = str(error)
            self.rows.append(row)

    def send(self, transport: Transport, advance: Callable[[int], None]) -> None:
        """Raises SendError."""
        try:
            for start, batch in _batches(self.rows):
                refusal = self._deliver(transport, batch, PATIENCE if start else 0)
                self.accepted += len(batch) - (refusal.events if refusal else 0)
                if refusal:
                    self._trace_back(refusal, range(start, start + len(batch)))
                advance(len(batch))
        finally:
            transport.stop_sending()

    def _deliver(
        self, transport: Transport, batch: list[Queued], patience: float
    ) -> Refusal | None:
        deadline = time.monotonic() + patience
        while True:
            try:
                return transport.send(batch)
            except Exception as error:  # the transport's word for "try again"
                if time.monotonic() >= deadline:
                    raise SendError(f"cannot send to {transport}: {error}") from None
                transport.stop_sending()
                time.sleep(_PAUSE)

    def _trace_back(self, refusal: Refusal, places: range) -> None:
        suspects = [at for at in places if at in self.doubts]
        if len(suspects) == refusal.events:
            self.rejects += [self.rows[at].reject(self.doubts.pop(at)) for at in suspects]
        else:
            self.refusals.append(refusal)


def _date_by_turns(rows: list[Row]) -> None:
    """A judge often knows only the trace, and its score is as old as the turn."""
    turns = [row.event for row in rows if isinstance(row.event, Turn)]
    times = {(turn.agent, key): turn.ts for turn in turns for key in (turn.trace, turn.id) if key}
    for event, *_ in rows:
        if event.ts is None and isinstance(event, Score):
            keys = ((event.agent, key) for key in (event.turn, event.trace) if key)
            event.ts = next(filter(None, map(times.get, keys)), None)


def _refuse_undated(rows: list[Row]) -> None:
    if undated := [row for row in rows if row.ts is None]:
        line = f", line {undated[0].line}" if undated[0].line else ""
        raise FileError(
            f"{undated[0].file}{line}: no `ts`; {len(undated):,} of {len(rows):,} rows are "
            "undated, and would page and steer as if they were new. "
            "Pass --map ts=COLUMN, or --now to stamp them with the present"
        )


def _batches(rows: Sequence[Row]) -> Iterator[tuple[int, list[Queued]]]:
    """Each with the place of its first row."""
    batch: list[Queued] = []
    size = 0
    for sent, row in enumerate(rows, 1):
        batch.append((row.event.agent, encoded := msgspec.json.encode(row.event)))
        size += len(encoded)
        if size >= BATCH_BYTES or sent == len(rows):
            yield sent - len(batch), batch
            batch, size = [], 0
