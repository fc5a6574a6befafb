"""An agent's alerts, commands and actions, each as it was emitted, for 30 days.

They are part of its state, so they are kept exactly once, on every runtime, through any restart.
Only the newest stay in memory. The rest are read from the stored state.
"""

from collections.abc import Iterator
from typing import Literal, TypeAlias

from cramjam import zstd
from msgspec import Struct, json, structs
from xxhash import xxh3_64_intdigest

from trimtab.core.units import DAY
from trimtab.processors.store.blob import Archived, Blob
from trimtab.wire.outputs import Action, Alert, Audit, Output

Entry: TypeAlias = Action | Alert | Audit
Lane: TypeAlias = Literal["alerts", "commands", "steering", "other"]

KEPT_FOR = 30 * DAY
OPEN_BYTES = 1_500  # of JSON, that wait to be compressed
PAGE_BYTES = 4_000  # compressed; a smaller page takes more entries, since they compress together
PAGE_LINES_BYTES = 100_000  # bounds the work of each compression
PAGE_SECONDS = 7 * DAY  # entries go page by page
# Compressed bytes. Each lane has its own, so that a storm of one kind cannot push out another.
CAPS: dict[Lane, int] = {"alerts": 96_000, "commands": 96_000, "steering": 72_000, "other": 8_000}
LAPSED = "nothing renewed the action in time, so agents went back to their own knobs"

_decoder: json.Decoder[Entry] = json.Decoder(Entry)


class Page(Struct, array_like=True, gc=False):
    until: float  # the time of its last entry
    size: int
    packed: Archived


class Log(Struct, array_like=True):
    pages: list[Page] = []
    # Blobs, so that a checkpoint writes each only when it has grown.
    filling: Blob | None = None  # the next page
    open: Blob | None = None
    filling_since: float = 0.0
    cut: float | None = None  # entries up to this time have gone

    @property
    def size(self) -> int:
        filled = len(self.filling.data) if self.filling else 0
        return filled + sum(page.size for page in self.pages)

    def append(self, entry: Entry, cap: int) -> None:
        lines = (self.open.data if self.open else b"") + json.encode(entry) + b"\n"
        if len(lines) < OPEN_BYTES:
            self.open = Blob(lines)
            return
        pages = self.pages
        if self.filling:
            lines = _lines(self.filling.data) + lines
        else:
            self.filling_since = entry.ts
        self.filling, self.open = Blob(data := bytes(zstd.compress(lines, level=3))), None
        is_full = len(data) >= PAGE_BYTES or len(lines) >= PAGE_LINES_BYTES
        if is_full or entry.ts - self.filling_since > PAGE_SECONDS:
            pages.append(Page(entry.ts, len(data), Archived(self.filling.digest, data)))
            self.filling = None
        fewest = 0 if self.filling else 1  # the newest entry always stays
        while len(pages) > fewest and (self.size > cap or pages[0].until < entry.ts - KEPT_FOR):
            self.cut = pages.pop(0).until

    def entries(self) -> Iterator[Entry]:
        """Only if its trail `is_at_hand`."""
        for page in (*(each.packed for each in self.pages), self.filling):
            if page:
                assert page.data is not None
                yield from _decoder.decode_lines(_lines(page.data))
        if self.open:
            yield from _decoder.decode_lines(self.open.data)


def _lines(packed: bytes) -> bytes:
    return bytes(zstd.decompress(packed))


class Trail(Struct):
    logs: dict[Lane, Log] = {}
    began: float | None = None
    setting: int = 0  # a digest of how the latest action steers
    valid_until: float | None = None  # when that action is void

    @property
    def is_at_hand(self) -> bool:
        return all(page.packed.data for log in self.logs.values() for page in log.pages)

    def note(self, output: Output) -> None:
        """Like `keep`, and also records that the action before this one had run out."""
        if type(output) is Action and self.valid_until and output.ts > self.valid_until:
            void = structs.replace(output, ts=self.valid_until, seq=output.seq - 1, reason=LAPSED)
            void.effort, void.knobs, void.members, void.arms, void.rollout = None, {}, {}, {}, None
            if setting_of(void) != setting_of(output):
                self.keep(void)
        self.keep(output)

    def keep(self, output: Output) -> None:
        if isinstance(output, Alert):
            self._append("alerts", output)
        elif isinstance(output, Audit):
            self._append("commands", output)
        elif isinstance(output, Action):
            was, self.setting = self.setting, setting_of(output)
            self.valid_until = output.ts + output.ttl
            if self.setting != was or not is_renewal(output):
                # The id is a digest of the `seq`, and the console takes weights from reports.
                entry = structs.replace(output, id="", weights={}, fusion=None)
                self._append("other" if self.setting == was else "steering", entry)

    def entries(self, lane: Lane) -> list[Entry]:
        """Oldest first."""
        return list(self.logs[lane].entries()) if lane in self.logs else []

    def actions(self) -> list[Action]:
        """Those that changed the steering, each with a `ttl` that covers its renewals."""
        moves = [each for each in self.entries("steering") if isinstance(each, Action)]
        ends = [*(each.ts for each in moves[1:]), self.valid_until or 0.0]
        return [structs.replace(a, ttl=end - a.ts) for a, end in zip(moves, ends, strict=False)]

    def _append(self, lane: Lane, entry: Entry) -> None:
        if self.began is None:
            self.began = entry.ts
        self.logs.setdefault(lane, Log()).append(entry, CAPS[lane])


def is_renewal(action: Action) -> bool:
    return action.reason.startswith("renewed")


def setting_of(action: Action) -> int:
    """A digest of all that decides which knobs and mode a turn runs under."""
    members = [(name, m.effort, m.knobs) for name, m in action.members.items() if m.knobs]
    parts = action.effort, action.knobs, members, action.arms, action.rollout
    return xxh3_64_intdigest(json.encode((*parts, action.mode, action.shadow)))
