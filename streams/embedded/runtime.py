"""The embedded runtime: a small loop around the engine and one SQLite file.

Records are committed before they are acknowledged or applied. A checkpoint holds the offset that
it covers, so a restart applies exactly the records after it.
"""

import asyncio
import logging
import os
import sqlite3
import time
from collections.abc import AsyncIterator, Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager, suppress
from functools import partial
from pathlib import Path

from trimtab.core.clock import CLOCK
from trimtab.core.units import DAY, HOUR
from trimtab.processors.engine.partition import TICK, Partition
from trimtab.streams.embedded.past import Thinner, is_forgotten, revive
from trimtab.streams.embedded.store import (
    FILE_NAME,
    Damaged,
    Past,
    Reader,
    Row,
    Writer,
    claim,
    is_new,
)
from trimtab.streams.service import tracing
from trimtab.streams.service.pulse import Pulse
from trimtab.streams.service.runtime import Listener, Reporter, RuntimeHealth, Unavailable
from trimtab.streams.service.view import Item
from trimtab.wire.config.loader import Config
from trimtab.wire.export import Logged
from trimtab.wire.outputs import Alert, Audit, Reject
from trimtab.wire.records import TICK_RECORD

log = logging.getLogger(__name__)

RETENTION = 7.0 * DAY  # seconds, as Kafka's default
CHECKPOINT_EVERY = 30.0  # seconds
CHECK_EVERY = 0.5  # seconds between looks for a tick or a report that is due
MAX_WAITING_BYTES = 64 << 20  # past this, senders are told to retry
TURN = 0.02  # seconds for which the engine may keep the event loop from answering


class EmbeddedRuntime:
    def __init__(
        self, folder: Path, config: Config, *, env: str | None = None, retention: float = RETENTION
    ) -> None:
        """Raises Unavailable or SnapshotError, leaving the folder's contents as they were."""
        self.partitions: dict[int, Partition] = {}
        self._folder, self._retention = folder, retention
        with ExitStack() as stack:
            try:
                stack.callback(os.close, claim(folder))
                # Only the HTTP routes write to this log, and they let no forged command through.
                self._partition = Partition(
                    config, _stored_state(folder, env), env=env, trust_commands=True
                )
                self._writer = stack.enter_context(closing(Writer(folder, env)))
            except (OSError, sqlite3.Error) as error:
                raise Unavailable(f"cannot use {folder / FILE_NAME}: {error}") from None
            self._disk = stack.enter_context(ThreadPoolExecutor(1, "sqlite"))
            self._resources = stack.pop_all()
        self._reporter, self._thinner = Reporter(self._partition), Thinner()
        self._waiting: list[tuple[list[bytes], asyncio.Future[str | None]]] = []
        self._waiting_bytes = 0
        self._wake = asyncio.Event()
        self._unsaved: dict[str, bytes | None] = {}
        self._unsaved_past: list[Past] = []
        self._forgotten: dict[str, float] = {}  # agents whose past is yet to go, and up to when
        self._logged = self._checkpointed = self._partition.state.offset
        self._checkpoint_time = time.monotonic()
        self._problem: str | None = "recovering"
        self._damage: str | None = None  # once seen, nothing more is written
        self._checkpoint_problem: str | None = None
        self._pulse = Pulse(self._partition)
        self._stopped = False

    async def run(self, listener: Listener) -> None:
        self._listener = listener
        with self._resources:
            try:
                await self._recover()
                async with asyncio.TaskGroup() as tasks:
                    tasks.create_task(self._report())
                    await self._work()
            except asyncio.CancelledError:
                await self._checkpoint()
                raise
            finally:
                self._stopped = True
                self._answer(len(self._waiting), "the service is stopping")

    async def append(self, records: Sequence[tuple[str | None, bytes]]) -> None:
        if self._stopped:
            raise Unavailable("the service is stopping")
        if self._waiting_bytes > MAX_WAITING_BYTES:
            raise Unavailable("events are arriving faster than they can be stored")
        answer: asyncio.Future[str | None] = asyncio.get_running_loop().create_future()
        self._waiting.append(([record for _, record in records], answer))
        self._waiting_bytes += sum(len(record) for _, record in records)
        self._wake.set()
        if problem := await answer:
            raise Unavailable(problem)

    async def refresh(self, agent: str | None = None, *, owned_only: bool = False) -> None:
        """Here reports always keep a reader's pace."""

    async def partition_count(self) -> int:
        return 1

    async def read_log(self, agent: str | None = None) -> AsyncIterator[Logged]:
        with self._reading() as reader:
            for page in reader.pages():
                for row in page:
                    yield Logged.of(0, *row)
                await asyncio.sleep(0)

    async def read_state(self, agent: str) -> dict[str, bytes]:
        if not self.partitions:
            raise Unavailable("the service is still recovering")
        with self._reading() as reader:
            stored = reader.state(part=f"agent/{agent}")
        return {key: value for key, value in (stored | self._unsaved).items() if value is not None}

    async def refused_commands(self) -> set[tuple[int, int]]:
        return set()

    def health(self) -> RuntimeHealth:
        lag = self._logged - self._partition.state.offset
        problem = self._damage or self._problem or self._pulse.problem()
        age = time.monotonic() - self._checkpoint_time
        return RuntimeHealth(problem, {0: lag}, {0: age}, self._checkpoint_problem)

    @contextmanager
    def _reading(self) -> Iterator[Reader]:
        """Raises Unavailable."""
        try:
            with closing(Reader(self._folder)) as reader:
                yield reader
        except sqlite3.DatabaseError as error:
            raise Unavailable(self._explain(error, "read")) from None

    async def _recover(self) -> None:
        partition, published = self._partition, self._listener.published
        with self._reading() as reader:
            # First, so that no waiting agent is handed an action that was since replaced.
            for agent in partition.agents.values():
                if action := agent.arbiter.state.action:
                    published(action)
            for count, item in enumerate(map(revive, reader.past())):
                if item and (item.agent in partition.agents or isinstance(item, Alert | Audit)):
                    published(item)
                if count % 200 == 0:
                    await asyncio.sleep(0)
            for alert in partition.firing():
                published(alert)
            for page in reader.pages(after=partition.state.offset):
                self._logged = page[-1][0]
                await self._apply(page)
        self.partitions[0] = partition
        self._listener.reassigned()

    async def _work(self) -> None:
        next_checkpoint = time.monotonic() + CHECKPOINT_EVERY
        while True:
            self._wake.clear()
            if self._waiting or self._problem or self._tick_is_due():
                await self._apply(await self._commit())
            if (now := time.monotonic()) >= next_checkpoint:
                next_checkpoint = now + CHECKPOINT_EVERY
                await self._checkpoint()
            with suppress(TimeoutError):
                async with asyncio.timeout(CHECK_EVERY):
                    await self._wake.wait()

    async def _report(self) -> None:
        """A large fleet's round is long, so requests and commits get their turns within it."""
        while True:
            turn_ends = time.monotonic() + TURN
            for report in self._reporter.due(time.monotonic()):
                self._publish([report])
                if time.monotonic() > turn_ends:
                    await asyncio.sleep(0)
                    turn_ends = time.monotonic() + TURN
            await asyncio.sleep(CHECK_EVERY)

    def _tick_is_due(self) -> bool:
        """Also when the engine is ahead of the clock: it takes ticks to bring it back."""
        return not 0 < self._partition.tick_at - CLOCK.now() < 2 * TICK

    async def _commit(self) -> list[Row]:
        """Log all that is waiting in one transaction, so that one sync serves every sender."""
        taken, arrival = len(self._waiting), CLOCK.now()
        records = [record for batch, _ in self._waiting for record in batch] or [TICK_RECORD]
        rows = [(self._logged + n, arrival, record) for n, record in enumerate(records, 1)]
        sent = time.monotonic()
        problem = await self._write(lambda: self._writer.append(rows))
        if problem != self._problem:
            log.log(logging.ERROR if problem else logging.INFO, problem or "accepting events")
        self._problem = problem
        self._answer(taken, problem)
        if problem:
            return []
        self._logged += len(rows)
        self._pulse.logged(self._logged, sent)
        return rows

    def _answer(self, count: int, problem: str | None) -> None:
        for batch, answer in self._waiting[:count]:
            self._waiting_bytes -= sum(map(len, batch))
            if not answer.done():
                answer.set_result(problem)
        del self._waiting[:count]

    async def _apply(self, rows: Sequence[Row]) -> None:
        partition, turn_ends = self._partition, time.monotonic() + TURN
        for offset, arrival, record in rows:
            partition.apply(record, arrival, offset)
            if partition.outputs:
                outputs = partition.outputs.copy()
                partition.outputs.clear()
                self._listener.produced(outputs)
                self._publish(each for each in outputs if not isinstance(each, Reject))
            if time.monotonic() > turn_ends:
                await asyncio.sleep(0)
                turn_ends = time.monotonic() + TURN

    def _publish(self, items: Iterable[Item]) -> None:
        for item in items:
            self._listener.published(item)
            if isinstance(item, Audit) and item.forgets():
                self._forgotten[item.agent] = item.ts
            # While the disk is full, reports would pile up here without end.
            if not self._unsaved and (past := self._thinner.keep(item)):
                self._unsaved_past.append(past)

    async def _checkpoint(self) -> None:
        """If the write fails, its changes are carried into the next, which stays whole."""
        now, offset = CLOCK.now(), self._partition.state.offset
        await self._write(lambda: self._writer.prune(now, self._retention, self._checkpointed))
        self._thinner.forget_before(now - HOUR)
        with tracing.span("checkpoint", partition=0):
            self._unsaved |= self._partition.checkpoint()
            writes, past = self._unsaved.copy(), self._unsaved_past.copy()
            gone = self._forgotten.copy()
            dropped = partial(is_forgotten, gone) if gone else None
            problem = await self._write(lambda: self._writer.checkpoint(writes, past, dropped))
        self._checkpoint_problem = problem
        if problem:
            log.error("no checkpoint was made: %s", problem)
            return
        self._unsaved, self._unsaved_past, self._forgotten = {}, [], {}
        self._checkpointed, self._checkpoint_time = offset, time.monotonic()

    async def _write(self, transaction: Callable[[], None]) -> str | None:
        """Returns what went wrong, if anything."""
        if self._damage:
            return self._damage
        try:
            await asyncio.get_running_loop().run_in_executor(self._disk, transaction)
        except sqlite3.DatabaseError as error:
            return self._explain(error, "write")
        except Damaged as error:
            self._damage = str(error)
        return self._damage

    def _explain(self, error: sqlite3.DatabaseError, verb: str) -> str:
        if isinstance(error, sqlite3.OperationalError):  # such as a full disk, which may pass
            return self._damage or f"cannot {verb} {FILE_NAME}: {error}"
        self._damage = self._damage or str(Damaged(self._folder / FILE_NAME, error))
        return self._damage


def _stored_state(folder: Path, env: str | None) -> dict[str, bytes]:
    if is_new(folder):
        return {}
    with closing(Reader(folder)) as reader:
        if not reader.format:
            return {}
        if (found := reader.env()) and found != env:
            raise Unavailable(f"{folder} belongs to --env {found}; use that, or another --data")
        return reader.state()
