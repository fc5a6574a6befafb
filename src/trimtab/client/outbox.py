"""A bounded queue, and the thread that empties it, so that the agent never waits on a network."""

import threading
import time
from collections import deque
from typing import Any, NamedTuple

from trimtab.client.transport import Outage, Queued, Transport, log
from trimtab.wire.records import MAX_RECORD_BYTES

BATCH_EVENTS = 2_000  # well inside the engine's memory of ids, so a batch sent twice counts once
BYTES_PER_SLOT = 1_024  # the queue also holds at most this much, on average, for each event
LINGER = 0.005  # seconds between batches; a busy agent then never pays to wake the thread
COMPLAINT_INTERVAL = 10.0  # seconds between log lines about lost events


class Stats(NamedTuple):
    """What became of this process's events. Each is in exactly one count."""

    sent: int  # acknowledged as durable
    queued: int
    dropped: int  # the queue was full, or the client was closed first
    rejected: int  # not valid


class Outbox:
    def __init__(self, transport: Transport, capacity: int, block: bool) -> None:
        self._transport = transport
        self._capacity, self._byte_capacity = capacity, capacity * BYTES_PER_SLOT
        self.block = block
        self._lock = threading.RLock()  # a signal handler may emit in the middle of an emit
        self._progress = threading.Condition(self._lock)
        self._work = threading.Event()
        self._hurry = threading.Event()
        self._idle = False
        self._closed = False
        # Agents and their events alternate. A tuple for each would keep the collector busy.
        self._queue: deque[Any] = deque()
        self._bytes = 0
        self._admitted = self._settled = 0  # the difference is queued or in flight
        self._sent = self._dropped = self._rejected = self._trimmed = 0
        self._quiet_until: dict[str, float] = {}

    def put(self, agent: str, event: bytes) -> None:
        with self._lock:
            while (
                self._admitted - self._settled >= self._capacity
                or self._bytes >= self._byte_capacity
                or self._closed
            ):
                if self._closed or not self.block:
                    self._dropped += 1
                    cause = "the client is closed" if self._closed else "the queue is full"
                    self._complain("dropped", self._dropped, cause)
                    return
                self._progress.wait()
            self._queue.extend((agent, event))
            self._admitted += 1
            self._bytes += len(event)
            if self._idle:
                self._idle = False
                self._work.set()

    def reject(self, reason: str, events: int = 1) -> None:
        with self._lock:
            self._rejected += events
            self._complain("rejected", self._rejected, reason)

    def trim(self, reason: str) -> None:
        """Count an event that goes without some of its attributes."""
        with self._lock:
            self._trimmed += 1
            self._complain("left attributes out of", self._trimmed, reason)

    def flush(self, timeout: float | None) -> bool:
        """Wait for the events queued so far. Later ones do not prolong the wait."""
        with self._lock:
            goal = self._admitted
            if self._settled < goal:
                self._hurry.set()
            self._progress.wait_for(lambda: self._settled >= goal or self._closed, timeout)
            return self._settled >= goal

    def close(self) -> None:
        with self._lock:
            if self._closed:
                return
            self._closed = True
            self._queue.clear()
            if unsent := self._admitted - self._settled:
                self._dropped += unsent
                log.warning("closed with %d events not sent to %s", unsent, self._transport)
            self._progress.notify_all()
        self._work.set()
        self._hurry.set()

    def stats(self) -> Stats:
        with self._lock:
            queued = 0 if self._closed else self._admitted - self._settled
            return Stats(self._sent, queued, self._dropped, self._rejected)

    def run(self) -> None:
        """The sending thread. It keeps one batch in flight, so events arrive in order."""
        outage = Outage(f"send events to {self._transport}")
        while not self._closed:
            if batch := self._take_batch():
                self._deliver(batch, outage)
                if len(self._queue) // 2 < BATCH_EVENTS:
                    self._pause(LINGER)
            else:
                self._work.wait()
                self._work.clear()
        self._transport.stop_sending()

    def _take_batch(self) -> list[Queued]:
        batch: list[Queued] = []
        room = MAX_RECORD_BYTES - len(b"[]")
        with self._lock:
            queue = self._queue
            while queue and len(batch) < BATCH_EVENTS:
                room -= len(queue[1]) + len(b",")
                if room < 0:
                    break
                batch.append((queue.popleft(), queue.popleft()))
            self._idle = not batch
        return batch

    def _deliver(self, batch: list[Queued], outage: Outage) -> None:
        while not self._closed:
            try:
                refusal = self._transport.send(batch)
            except Exception as error:
                self._transport.stop_sending()
                self._pause(outage.failed(error))
                continue
            outage.ended()
            size = sum(len(event) for _, event in batch)
            with self._lock:
                if not self._closed:  # or else they were counted as dropped
                    if refusal:
                        self.reject(refusal.reason, refusal.events)
                    self._sent += len(batch) - (refusal.events if refusal else 0)
                    self._settled += len(batch)
                    self._bytes -= size
                    self._progress.notify_all()
            return

    def _pause(self, seconds: float) -> None:
        self._hurry.wait(seconds)
        self._hurry.clear()

    def _complain(self, fate: str, total: int, cause: str) -> None:
        now = time.monotonic()
        if now >= self._quiet_until.get(fate, now):
            self._quiet_until[fate] = now + COMPLAINT_INTERVAL
            log.warning("%s an event (%d so far): %s", fate, total, cause)
