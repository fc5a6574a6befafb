"""Puts this process's config file in force through the log, and notices when workers disagree.

The file that was read last wins, whether a reload read it or a start.
"""

import asyncio
import contextlib
import logging
import time
import uuid
from collections.abc import Collection, Mapping
from pathlib import Path

from trimtab.core.clock import CLOCK
from trimtab.processors.engine.population import OWN_NAME
from trimtab.processors.engine.reloads import config_digest
from trimtab.streams.service.runtime import REPORT_ANYWAY, Runtime, Unavailable
from trimtab.wire.commands import Command, sign
from trimtab.wire.config.loader import Config, ConfigError, ConfigFile
from trimtab.wire.records import MAX_RECORD_BYTES
from trimtab.wire.reports import Report
from trimtab.wire.topics import key_at_home

log = logging.getLogger(__name__)

REVIEW = 10.0  # seconds between comparisons of the file with what is in force
LIVE_REPORT = 1.5 * REPORT_ANYWAY  # seconds; an older one says nothing about the present
DISAGREEMENT = 120.0  # seconds for which configs may differ, as they do in a rolling restart
NEEDS_TOKEN = "on Kafka, commands need TRIMTAB_OPERATOR_TOKEN set on every worker"


class Reloader:
    """`config` was loaded from `file`, which was read at the start."""

    def __init__(
        self,
        runtime: Runtime,
        reports: Mapping[str, Report],
        secret: str | None,
        config: Config,
        file: ConfigFile,
    ) -> None:
        self._runtime, self._reports, self._secret = runtime, reports, secret
        self._file, self._digest = file, config_digest(config)
        self._on_disk = config, self._digest  # as last seen, which may be later than `_file`
        self._standing_by = config  # for a worker with no partition
        self._offered: dict[int, float] = {}  # by partition: when it was sent the file
        self._agreed_at = time.monotonic()
        self._wake, self._hung_up = asyncio.Event(), False
        self._difference: str | None = None

    @property
    def problem(self) -> str | None:
        return self._difference if time.monotonic() - self._agreed_at > DISAGREEMENT else None

    @property
    def config(self) -> Config:
        """The one to check incoming events by."""
        owned = [partition.in_force for partition in self._runtime.partitions.values()]
        return max(owned, key=lambda each: each.read_at).config if owned else self._standing_by

    async def reload(self, command: Command) -> int:
        """Log the file in every partition, and say how many. Raises ConfigError or Unavailable."""
        file, config = await asyncio.to_thread(self._read)
        count = await self._runtime.partition_count()
        await self._append(command, file, range(count), count)
        self._file, self._digest = file, config_digest(config)
        self._on_disk, self._standing_by = (config, self._digest), config
        self._offered = dict.fromkeys(range(count), time.monotonic())
        return count

    def hang_up(self) -> None:
        self._hung_up = True
        self.wake()

    def wake(self) -> None:
        self._wake.set()

    async def run(self) -> None:
        while True:
            self._wake.clear()
            if self._hung_up:
                await self._reload_for_signal()
            with contextlib.suppress(ConfigError, Unavailable):  # it is tried again
                await self._replace_older()
            await self._compare()
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(REVIEW):
                    await self._wake.wait()

    async def _reload_for_signal(self) -> None:
        """Nobody waits for an answer, so it goes to the process's log."""
        self._hung_up = False
        try:
            await self.reload(reload_command("SIGHUP"))
        except (ConfigError, Unavailable) as error:
            log.error("the config was not reloaded: %s", error)
        else:
            log.info("reloaded %s as config %s", self._file.path, self._digest)

    async def _replace_older(self) -> None:
        """A restart brings a file into force in this way too, so that a replay can follow."""
        now = time.monotonic()
        for number, partition in list(self._runtime.partitions.items()):
            in_force = partition.in_force
            is_older = in_force.digest != self._digest and in_force.read_at < self._file.read_at
            if is_older and now - self._offered.get(number, -REPORT_ANYWAY) >= REPORT_ANYWAY:
                command = reload_command("a restart")
                await self._append(command, self._file, [number], partition.of)
                self._offered[number] = now

    async def _compare(self) -> None:
        in_force = self._in_force()
        if any(time.monotonic() - at < REVIEW for at in self._offered.values()):
            return  # the file is on its way
        if in_force.keys() - {self._on_disk[1]}:  # another worker may have reloaded a shared file
            with contextlib.suppress(ConfigError):
                _, config = await asyncio.to_thread(self._read)
                self._on_disk = config, config_digest(config)
        config, own = self._on_disk
        if own in in_force:
            self._standing_by = config
        difference = None
        if in_force.keys() - {own}:
            others = (f"{name} in partitions {where}" for name, where in in_force.items())
            difference = f"This worker's file is config {own}; in force is {', '.join(others)}."
            if difference != self._difference:
                log.warning(difference)
        if self._difference is None:
            self._agreed_at = time.monotonic()
        self._difference = difference

    def _in_force(self) -> dict[str, list[int]]:
        """The partitions that run each config."""
        since = CLOCK.now() - LIVE_REPORT
        live = sorted((r for r in self._reports.values() if r.ts > since), key=lambda r: r.ts)
        digests = {report.partition: report.config for report in live if report.config}
        digests |= {n: each.in_force.digest for n, each in self._runtime.partitions.items()}
        partitions: dict[str, list[int]] = {}
        for number, name in sorted(digests.items()):
            partitions.setdefault(name, []).append(number)
        return partitions

    def _read(self) -> tuple[ConfigFile, Config]:
        if self._file.path is None:
            raise ConfigError("the service was started with no --config, so it has none to reload")
        if not (path := Path(self._file.path)).is_file():  # a pipe would read as an empty config
            raise ConfigError(f"{path}: it is no longer there, or cannot be read twice")
        file = ConfigFile.read(path, CLOCK.now())
        return file, file.load()

    async def _append(
        self, command: Command, file: ConfigFile, numbers: Collection[int], of: int
    ) -> None:
        if self._secret is None:
            raise ConfigError(NEEDS_TOKEN)
        record = sign(command, self._secret, file.pack())
        if len(record) > MAX_RECORD_BYTES:
            raise ConfigError(f"{file.path}: too large for a record of the log; restart instead")
        await self._runtime.append([(key_at_home(number, of), record) for number in numbers])


def reload_command(by: str | None, reason: str | None = None) -> Command:
    name = uuid.uuid4().hex
    return Command(op="reload", agent=OWN_NAME, id=name, ts=CLOCK.now(), by=by, reason=reason)
