"""Runs the engine over files."""

import time
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import chain

import msgspec

from trimtab.core.units import DAY
from trimtab.offline.files import FileError, History, Layout, Row, read_files
from trimtab.offline.files.exports import export_header, logged_records
from trimtab.offline.files.layout import BadValue
from trimtab.offline.files.otlp import PROTOBUF_SUFFIXES
from trimtab.offline.files.reader import (
    display_name,
    open_text,
    read_lines,
    suffix_of,
)
from trimtab.processors.engine.agent import Agent
from trimtab.processors.engine.partition import TICK, Partition
from trimtab.processors.engine.validation import MAX_AHEAD, YEAR_2200
from trimtab.wire.commands import Signed
from trimtab.wire.config.loader import Config
from trimtab.wire.export import ExportHeader, Logged
from trimtab.wire.outputs import Output, Reject
from trimtab.wire.records import TICK_RECORD
from trimtab.wire.reports import Report

_STRAY_GAP = 90 * DAY  # seconds; a row this long after all others, and in the future, is a typo


class Onlooker:
    """Whoever wants to follow a replay. Every method may be left as it is."""

    def read(self, history: History) -> None:
        """Ordinary files have been read, and are about to be replayed."""

    def applied(self, logged: Logged, outputs: Sequence[Output], replay: "Replay") -> None:
        """One record has been applied. In an ordinary file, `arrival` is the engine's present."""

    def rejected(self, reject: Reject) -> None:
        """A line never got as far as the engine."""


class Replay:
    """An export runs exactly as it ran in the service. Other files run in event time.

    `secret` is the operators' token. Without it, a command counts unless it is marked `refused`.
    With `keep_config`, the reloads in an export are passed over.
    """

    def __init__(
        self,
        config: Config,
        *observers: Onlooker,
        secret: str | None = None,
        keep_config: bool = False,
    ) -> None:
        self._keep_config = keep_config
        self._config, self._observers, self._secret = config, observers, secret
        self._partitions: dict[int, Partition] = {}
        self._unread: Counter[str] = Counter()

    def run(self, paths: Sequence[str], layout: Layout) -> None:
        """Raises FileError."""
        if len(paths) > 1 or suffix_of(paths[0]) in PROTOBUF_SUFFIXES:
            history = read_files(paths, layout)
            if history.exports:
                raise FileError(f"{history.exports[0]}: an export is replayed by itself")
        else:
            history = History()
            with open_text(paths[0], layout) as lines:  # once, since it may be a pipe
                if header := export_header(first := next(lines, "")):
                    self._run_export(lines, header, display_name(paths[0]))
                    return
                read_lines(chain([first], lines), paths[0], layout, history)
            history.note_lookalikes()
        self._run_history(history)

    def report(self, agent: str) -> Report | None:
        homes = (each for each in self._partitions.values() if agent in each.agents)
        report = next((home.report(agent) for home in homes), None)
        if report:
            rejects = report.counts.rejects + self._unread[agent]
            report.counts = msgspec.structs.replace(report.counts, rejects=rejects)
        return report

    def agents(self) -> list[Agent]:
        return [agent for each in self._partitions.values() for agent in each.agents.values()]

    def reports(self) -> list[Report]:
        """Every agent now, by name."""
        names = sorted(name for each in self._partitions.values() for name in each.agents)
        return list(filter(None, map(self.report, names)))

    def _run_history(self, history: History) -> None:
        rows = history.in_time_order()
        history.rejects += _take_strays(rows)
        if rows and all(row.ts is None for row in rows):
            history.notes.append("no row has a time, so all count as one moment; see --map ts=")
        for observer in self._observers:
            observer.read(history)
        for reject in history.rejects:
            self._reject(reject)
        partition = self._partitions[0] = Partition(self._config, heeded=False)
        rows += history.passed  # they have no time, and so move no clock
        for offset, row in enumerate(rows):
            partition.apply(record := msgspec.json.encode(row.event), None, offset)
            for reject in _rejects_of(partition):
                reject.file, reject.line, reject.index = row.file, row.line, row.item
                reject.partition = reject.offset = None
            self._drain(partition, Logged(0, offset, partition.clock.now, binary=record))
        if rows:  # the last events would otherwise never meet a tick
            last = Logged(0, len(rows), partition.clock.now + TICK, binary=TICK_RECORD)
            partition.apply(last.record, last.arrival, last.offset)
            self._drain(partition, last)

    def _run_export(self, lines: Iterator[str], header: ExportHeader, file: str) -> None:
        for line, logged, _ in logged_records(lines, header):
            if isinstance(logged, BadValue):
                self._reject(
                    Reject(agent="", ts=0.0, reason=str(logged), input="", file=file, line=line)
                )
                continue
            partition = self._partitions.get(logged.partition) or self._open(logged, header)
            partition.trust_commands = partition.forwarding.vouched = not logged.refused
            skipped = self._keep_config and _is_reload(logged.record)
            partition.apply(
                TICK_RECORD if skipped else logged.record, logged.arrival, logged.offset
            )
            partition.forwards.clear()  # the export holds them already, where they arrived
            for reject in _rejects_of(partition):
                reject.file, reject.line = file, line
            self._drain(partition, logged)

    def _open(self, first: Logged, header: ExportHeader) -> Partition:
        partition = self._partitions[first.partition] = Partition(
            self._config,
            number=first.partition,
            of=header.partitions,
            env=header.env,
            secret=self._secret,
        )
        return partition

    def _reject(self, reject: Reject) -> None:
        self._unread[reject.agent] += 1
        for observer in self._observers:
            observer.rejected(reject)

    def _drain(self, partition: Partition, logged: Logged) -> None:
        for observer in self._observers:
            observer.applied(logged, partition.outputs, self)
        partition.outputs.clear()


def _is_reload(record: bytes) -> bool:
    try:
        return bool(msgspec.json.decode(record, type=Signed).config)
    except (ValueError, RecursionError):
        return False


def _rejects_of(partition: Partition) -> list[Reject]:
    return [output for output in partition.outputs if isinstance(output, Reject)]


def _take_strays(rows: list[Row]) -> list[Reject]:
    """A file has no arrival times to check against, and one wrong year would empty every window."""
    ahead, before = time.time() + MAX_AHEAD, None
    for at, row in enumerate(rows):
        if row.ts is None or row.ts >= YEAR_2200:  # the engine has a better word for these
            continue
        if before and row.ts > max(ahead, before + _STRAY_GAP) and at >= len(rows) / 2:
            strays = [each for each in rows[at:] if each.ts and each.ts < YEAR_2200]
            rows[at:] = [each for each in rows[at:] if not (each.ts and each.ts < YEAR_2200)]
            days = (row.ts - before) / DAY
            reason = f"ts: in the future, and at least {days:.0f} days ahead of the other rows"
            return [stray.reject(reason) for stray in strays]
        before = row.ts
    return []
