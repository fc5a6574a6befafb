"""The state of one log, and the one way in which a record changes it.

Every runtime drives this class, which is why they all give the same outputs.
"""

from collections.abc import Iterable, Iterator, Mapping
from functools import partial
from typing import cast

import msgspec
from msgspec import Raw

from trimtab.core.units import DAY, HOUR
from trimtab.processors.engine.agent import Agent, audit
from trimtab.processors.engine.batches import Batches, BatchesState
from trimtab.processors.engine.exchange import Exchange
from trimtab.processors.engine.forwarding import MISSIGNED, Forwarding
from trimtab.processors.engine.mishaps import Mishaps
from trimtab.processors.engine.population import Population
from trimtab.processors.engine.rejects import reason_for
from trimtab.processors.engine.reloads import InForce
from trimtab.processors.engine.runs import Waiting, gather
from trimtab.processors.engine.snapshot import Snapshots, load_partition
from trimtab.processors.engine.timekeeper import Timekeeper
from trimtab.processors.engine.validation import check, event_time
from trimtab.processors.seams.context import FRESH
from trimtab.processors.seams.processor import Refused
from trimtab.wire.commands import COMMAND_LIFETIME, Command, Signed
from trimtab.wire.config.loader import Config
from trimtab.wire.events import Event, Passed
from trimtab.wire.outputs import Alert, Output, Reject
from trimtab.wire.records import (
    Arrived,
    BadEvent,
    Entry,
    Forwarded,
    Tick,
    items_of,
    named_agent,
    read_entry,
    read_event,
    read_sound_events,
)
from trimtab.wire.reports import Report
from trimtab.wire.topics import home_partition

TICK = 2.0  # seconds; a runtime appends a tick record this often
QUOTED_BYTES = 512  # of a rejected input
LEAP = 300 * DAY  # seconds; a lone event this far ahead has the wrong year
_LATE = FRESH - 1.0  # seconds; an event that is less late needs no check of its time
UNSIGNED = "signature: a command must be signed with the operators' token"  # `export` looks for it


class Partition:
    """Partition `number` of `of`. Results pile up in `outputs` and `forwards` until cleared.

    Commands must be signed with `secret`. With none they are refused, unless `trust_commands`,
    which is for replaying an export. `doubt_leaps` is for a caller with no clock to check `ts` by.
    """

    def __init__(
        self,
        config: Config,
        stored: Mapping[str, bytes] | None = None,
        *,
        number: int = 0,
        of: int = 1,
        env: str | None = None,
        secret: str | None = None,
        trust_commands: bool = False,
        doubt_leaps: bool = False,
        heeded: bool = True,
    ) -> None:
        """Raises SnapshotError if `stored`, the sum of all checkpoints, cannot be opened."""
        replaceable = secret or trust_commands  # or a stored config would stay for ever
        self.in_force = InForce.restored(config, stored if stored and replaceable else {})
        self.config, self.number, self.of = self.in_force.config, number, of
        self.outputs: list[Output] = []
        self._secret, self.trust_commands = secret, trust_commands
        self._doubt_leaps, self._doubted = doubt_leaps, -1
        self._snapshots = Snapshots()
        stored = stored or {}
        self.state = load_partition(stored)
        self.clock = self.state.clock
        self.forwarding = Forwarding(
            self.state.forwarding, self.state.forwarded, number, env, secret
        )
        self.forwards = self.forwarding.outbox
        self._plan_tick()
        emit = self.outputs.append
        self._population = Population(self.config, stored, self.clock, emit, number, env, heeded)
        self.agents = self._population.agents
        kinds = {"held": BatchesState}
        batches = self._snapshots.load("batches", stored, kinds) if "batches" in stored else {}
        self._batches = Batches(cast(BatchesState, batches.get("held") or BatchesState()))
        self._exchange = Exchange(self.state, stored, self.agents, self.forwarding, number)
        self._mishaps = Mishaps(self.state.mishaps, self.clock)
        complain = partial(self._mishap, "ClockSkew")
        self._time = Timekeeper(self.state.time, self.clock, self._rewind, complain)
        self._leeway = max(-self.state.time.correction, 0.0)  # for `ts`, in case the leap is real

    def apply(self, record: bytes, arrival: float | None, offset: int) -> None:
        """Never raises. A record at or before the last offset applied is skipped.

        With no `arrival`, each event's own time is taken as the present.
        """
        if offset <= self.state.offset:
            return
        self.state.offset = offset
        if arrival is not None:
            stamped, arrival = arrival, self._time.read(arrival, record)
            self._leeway = stamped - arrival if stamped > arrival else 0.0
            if arrival > self.clock.now:
                self.clock.now = arrival
                if arrival >= self.tick_at:
                    self._tick(served=True)
        try:
            self._take(read_entry(record), record, arrival)
        except Exception as error:
            self._reject(error, record, None)

    def apply_all(self, records: Iterable[Arrived]) -> None:
        """Like `apply` for each, but the outputs of different agents may come in another order."""
        unread, state, clock = iter(records), self.state, self.clock
        while True:
            calm_until = 0.0 if state.time.correction or state.grown_from else self.tick_at
            runs = gather(unread, self.agents, self._batches, clock.now, calm_until, state.offset)
            for name, run in runs.by_agent.items():
                self._count_run(self.agents[name], run, runs.arrays)
            self._batches.remember(runs.arrays)
            clock.now, state.offset = runs.now, runs.offset
            if runs.after is None:
                return
            self.apply(*runs.after)

    def firing(self) -> list[Alert]:
        return [alert for agent in self._population for alert in agent.alerts.firing()]

    def report(self, name: str) -> Report:
        report = self.agents[name].report()
        report.partition, report.config = self.number, self.in_force.digest
        return report

    def checkpoint(self) -> dict[str, bytes | None]:
        """What has changed since the last call. Store it atomically, or drop this object."""
        return {key: value for part in self.checkpoint_parts() for key, value in part.items()}

    def checkpoint_parts(self) -> Iterator[Mapping[str, bytes | None]]:
        """The same in small parts, of which later ones win. Apply no record between them."""
        yield {"partition": msgspec.msgpack.encode(self.state)}
        yield self._exchange.checkpoint()
        yield self.in_force.checkpoint()
        yield from self._population.checkpoint()
        if self._batches.dirty:
            yield self._snapshots.dump("batches", {"held": self._batches.state})
            self._batches.dirty = False

    def _take(self, entry: Entry, record: bytes, arrival: float | None) -> None:
        if isinstance(entry, Event):
            self._count(entry, record, arrival, None)
        elif isinstance(entry, list):
            self._count_batch(entry, record, arrival)
        elif isinstance(entry, Forwarded):
            self._receive(entry, record)
        elif isinstance(entry, Tick):
            self._read_tick(entry)
        else:
            self._obey(entry)

    def _read_tick(self, tick: Tick) -> None:
        if tick.note:
            self._check_sender(tick.note.source[0])
            self._exchange.receive(tick.note)
        if tick.lost:
            self._mishap("EventsLost", tick.lost[:QUOTED_BYTES])
        if tick.of == self.of:
            self.state.grown_from = None
        elif tick.of and not self.state.grown_from:
            self._mishap(
                "EventsLost",
                f"Part of the log was written with {tick.of} partitions and is being read with "
                f"{self.of}, without its state, so counts from that time are wrong.",
            )

    def _count_batch(self, items: list[Raw], record: bytes, arrival: float | None) -> None:
        digest = self._batches.digest(record, named_agent(items[0]) if items else None)
        if self._batches.is_repeat(digest):
            for item in items:
                if agent := self.agents.get(named_agent(item) or ""):
                    agent.counts.duplicates += 1
                    agent.dirty = True
            return
        if self._count_items(items, arrival):
            self._batches.remember({digest: self.clock.now})

    def _count_run(self, agent: Agent, run: list[Waiting], arrays: dict[int, float]) -> None:
        """Each under its own arrival. An array that must not be remembered leaves `arrays`."""
        state, clock, observe = self.state, self.clock, agent.observe
        for record, arrival, offset, digest in run:
            clock.now = arrival
            if digest is None:
                state.offset = offset
                self._count_item(record, arrival, None)
                continue
            if (events := read_sound_events(record)) is None:
                state.offset = offset
                if not self._count_unsound(record, arrival):
                    del arrays[digest]
                continue
            for event in events:
                try:
                    if type(ts := event.ts) is float and ts > 0.0 and -1.0 < arrival - ts < _LATE:
                        observe(event, ts)
                    else:
                        self._count(event, b"", arrival, None)
                    if event.id is None:
                        arrays.pop(digest, None)
                except Exception as error:
                    state.offset, index = offset, list(map(id, events)).index(id(event))
                    self._reject(error, items_of(record)[index], index)
                    arrays.pop(digest, None)

    def _count_unsound(self, array: bytes, arrival: float) -> bool:
        try:
            return self._count_items(items_of(array), arrival)
        except BadEvent as error:
            self._reject(error, array, None)
            return False

    def _count_items(self, items: list[Raw], arrival: float | None) -> bool:
        """Whether there were some, and all were taken and have ids."""
        have_ids = bool(items)
        for index, item in enumerate(items):
            have_ids &= self._count_item(item, arrival, index)
        return have_ids

    def _count_item(self, item: bytes | Raw, arrival: float | None, index: int | None) -> bool:
        """Whether it was taken, and has an id."""
        try:
            self._count(event := read_event(item), item, arrival, index)
        except Exception as error:
            self._reject(error, item, index)
            return False
        return event.id is not None

    def _count(
        self, event: Event, raw: bytes | Raw, arrival: float | None, index: int | None
    ) -> None:
        ts, clock = event_time(event, arrival and arrival + self._leeway), self.clock
        if arrival is None and ts is not None and ts > clock.now:
            self._check_leap(event, ts)
            clock.now = ts
            if ts >= self.tick_at:
                self._tick(served=False)
        before = self.state.grown_from
        if before and (home := home_partition(event.agent, before)) != self.number:
            # A worker may have forwarded it already, which only its old home can know.
            self._forward(home, event.agent, raw, arrival, index)
            return
        agent = self.agents.get(event.agent)
        if agent is None:
            if (home := home_partition(event.agent, self.of)) != self.number:
                # An old partition may have had later records from us before the growth, and would
                # drop this as a repeat. The last is new, and passes it on.
                self._forward(self.of - 1 if before else home, event.agent, raw, arrival, index)
                return
            if type(event) is Passed and 2 * len(self.agents) >= self.config.max_agents:
                return  # services that are no agents must not crowd out those that are
            agent = self._population.welcome(event.agent)
        if type(event) is Passed:
            agent.note_passed(event)
            return
        if ts is None:
            ts = clock.now if arrival is None else arrival
        elif clock.now - ts >= FRESH and arrival is not None:
            agent.mute_for_history(ts)
        agent.observe(event, ts)

    def _forward(
        self, home: int, name: str, raw: bytes | Raw, arrival: float | None, index: int | None
    ) -> None:
        source = self.number, self.state.offset, index or 0
        came = (arrival or self.clock.now) + self._leeway
        self.forwarding.send_event(home, name, source, came, bytes(raw))

    def _check_leap(self, event: Event, ts: float) -> None:
        """A bad event must not move the present, since nothing moves it back."""
        check(event, self.config.of(event.agent), None)
        now, offset = self.clock.now, self.state.offset
        if self._doubt_leaps and now and ts - now > LEAP and offset != self._doubted + 1:
            self._doubted = offset
            raise BadEvent(f"ts: {(ts - now) / DAY:.0f} days ahead of the event before it")

    def _check_sender(self, partition: int) -> None:
        if partition >= self.of or partition == self.number:
            raise BadEvent(f"source: nothing is forwarded from partition {partition}")

    def _receive(self, forwarded: Forwarded, record: bytes) -> None:
        self._check_sender(forwarded.source[0])
        if forged := self.forwarding.is_forged(forwarded):
            self._reject(BadEvent(MISSIGNED), record, None)
        signed = forwarded.signature is not None and not forged
        if self.forwarding.is_new_event(forwarded, signed, self.clock.now):
            self._count_item(forwarded.event, min(forwarded.arrival, self.clock.now), None)

    def _obey(self, signed: Signed) -> None:
        if not (signed.is_by(self._secret) if self._secret else self.trust_commands):
            raise BadEvent(UNSIGNED)
        command, now = msgspec.json.decode(signed.command, type=Command), self.clock.now
        if abs(now - command.ts) > COMMAND_LIFETIME:
            raise BadEvent(f"ts: the command was signed {now - command.ts:.0f} s ago, and is void")
        if command.op == "reload":
            self._reload(command, signed.config)
        elif home_partition(command.agent, self.of) != self.number:
            raise BadEvent("agent: a command must be published to its agent's home partition")
        elif command.op == "forget" and command.agent in self.agents:
            self._forget(command)
        elif command.agent in self.agents:
            self.agents[command.agent].command(command)
        elif command.agent in self.config.agents and command.op != "forget":
            self._population.welcome(command.agent).command(command)
        else:
            self.outputs.append(audit(command, now, "no such agent", applied=False))

    def _reload(self, command: Command, packed: bytes) -> None:
        try:
            self.in_force, result = self.in_force.reloaded(packed)
        except Refused as refusal:
            record = audit(command, self.clock.now, str(refusal), applied=False)
        else:
            record = audit(command, self.clock.now, result, applied=True)
            self.config = self.in_force.config
            self._population.reconfigure(self.config)
        record.id += f"/{self.number}"  # every partition has its own
        self.outputs.append(record)

    def _forget(self, command: Command) -> None:
        if self.agents[command.agent].leave(command):
            self._population.remove(command.agent)
            self._exchange.forget(command.agent)
            self._batches.forget(command.agent, self.clock.now)

    def _plan_tick(self) -> None:
        """Each partition has its own phase, or a worker's ticks would hold up actions together."""
        phase = TICK * self.number / self.of
        self.tick_at = ((self.state.last_tick - phase) // TICK + 1) * TICK + phase

    def _tick(self, served: bool) -> None:
        state, now = self.state, self.clock.now
        elapsed = now - state.last_tick if state.last_tick else 0.0
        # A gap in a served log is an outage of ours, not every agent falling silent.
        self.clock.watched += min(elapsed, 2 * TICK) if served else elapsed
        if not state.last_tick:
            self._population.own.alerts.fire("Watchdog", "Trimtab is running.", {})
        if now // HOUR != state.last_tick // HOUR:
            self._batches.begin_hour(now)
        state.last_tick = now
        self._plan_tick()
        self._population.own.dirty |= self._mishaps.tick(self._population.own.alerts)
        due = [agent for agent in self._population if agent.state.due <= now]
        crowded = self._population.is_full
        # By name, because a restored partition does not know the order in which agents came.
        due.sort(key=lambda agent: agent.name)
        for agent in due:
            try:
                agent.tick()
            except Exception as error:
                self._reject(error, b"", None, agent.name)
            if served or crowded:
                self._population.expire_if_idle(agent, crowded)
        try:
            self._exchange.tick(due, self.of)
        except Exception as error:
            self._reject(error, b"", None)

    def _rewind(self, now: float) -> None:
        was, self.clock.now = self.clock.now, now
        self.state.last_tick = now - TICK  # so that the next record brings a tick
        self._plan_tick()
        self._population.rewind(was, now)
        self._exchange.rewind(was, now)

    def _mishap(self, name: str, summary: str) -> None:
        self._population.own.dirty = True
        self._mishaps.note(self._population.own.alerts, name, summary)

    def _reject(
        self, error: Exception, raw: bytes | Raw, index: int | None, name: str | None = None
    ) -> None:
        """A fault of our own is reported like bad input: raising would stop the log for good."""
        name, reason = name or named_agent(raw) or "", reason_for(error)
        self.outputs.append(
            Reject(
                agent=name,
                ts=self.clock.now,
                reason=reason,
                input=bytes(raw)[:QUOTED_BYTES].decode(errors="replace"),
                partition=self.number,
                offset=self.state.offset,
                index=index,
            )
        )
        self.agents.get(name, self._population.own).note_reject(reason)
