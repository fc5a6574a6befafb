"""What has been read: events and rejects, each with its place."""

from collections import Counter
from dataclasses import dataclass, field
from typing import NamedTuple

import msgspec
from xxhash import xxh3_128, xxh3_128_hexdigest

from trimtab.offline.files.columns import plain_name
from trimtab.wire.events import AnyEvent, Score
from trimtab.wire.outputs import Reject

INPUT_SHOWN = 200  # characters of a rejected input
_UNDATED_START = float("inf")  # a file with no dates at all comes last


class Row(NamedTuple):
    event: AnyEvent
    """Its `ts` is epoch seconds, or None."""
    file: str
    line: int | None
    item: int | None = None
    """Its place, from 0, where one line holds several."""

    @property
    def ts(self) -> float | None:
        return self.event.ts if isinstance(self.event.ts, float) else None

    def reject(self, reason: str) -> Reject:
        return Reject(
            agent=self.event.agent,
            ts=self.ts or 0.0,
            reason=reason,
            input=msgspec.json.encode(self.event).decode()[:INPUT_SHOWN],
            file=self.file,
            line=self.line,
            index=self.item,
        )


@dataclass
class History:
    rows: list[Row] = field(default_factory=list)
    rejects: list[Reject] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    """What was assumed, for the user to see."""
    passed: list[Row] = field(default_factory=list)
    """The counts of spans that gave no event."""
    exports: list[str] = field(default_factory=list)
    """The files that `export` wrote, of which only the events were read."""

    def note_lookalikes(self) -> None:
        """Names are taken as written, and a slip of the hand would split a baseline unseen."""
        for kind in ("agent", "judge", "metric"):
            first: dict[str, str] = {}
            for name in dict.fromkeys(getattr(row.event, kind, None) for row in self.rows):
                if name and (other := first.setdefault(plain_name(name), name)) != name:
                    self.notes.append(f"{other!a} and {name!a} count as two {kind}s")
                    break

    def in_time_order(self) -> list[Row]:
        """An undated row stays behind the row that it follows in its file."""
        times: list[float] = []
        latest, file = 0.0, None
        for row in self.rows:
            if row.file != file:
                latest, file = _UNDATED_START, row.file
            latest = latest if row.ts is None else row.ts
            times.append(latest)
        for at in reversed(range(len(times) - 1)):  # those that follow none go before the next
            if times[at] == _UNDATED_START and self.rows[at + 1].file == self.rows[at].file:
                times[at] = times[at + 1]
        return [self.rows[at] for at in sorted(range(len(times)), key=times.__getitem__)]


def give_ids(rows: list[Row], *, foreign: bool) -> None:
    """Ids that are the same in every export that holds the row, however it is spelled.

    Rows that are truly alike are numbered, so that three in one export and the same three in the
    next count as three. An undated row says too little about itself, so its whole file counts too.
    """
    unnamed = [
        (row.event, msgspec.json.encode(row.event))
        for row in rows
        if row.event.id is None or (foreign and isinstance(row.event, Score))
    ]
    whole_file = xxh3_128(b"".join(content for _, content in unnamed)).digest()
    seen: Counter[bytes] = Counter()
    for event, content in unnamed:
        seen[content] += 1
        salt = whole_file if event.ts is None else b""
        event.id = xxh3_128_hexdigest(b"%b%b%d" % (content, salt, seen[content]))
