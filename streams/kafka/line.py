"""Kafka's fetch request and its answer, spoken directly on a connection that aiokafka has opened.

A live worker fetches over 100 times a second. aiokafka's general codec, streams and timers would
then cost more than the engine does.
"""

import asyncio
import struct
import time
from typing import NamedTuple, cast

from aiokafka import errors

from trimtab.streams.kafka.chunks import Aborted

FETCH = 1  # the request's key
PARTITION_BYTES = 4 << 20  # in a backlog, an agent then takes long runs of events
ANSWER_BYTES = 50 << 20
_ANSWER_SECONDS = 40.0  # as in Kafka's own clients; the roster finds a silent broker far sooner
_READ_COMMITTED = 1
_UNSET = -1

_COUNT = struct.Struct(">i")
_HEADER = struct.Struct(">hhih")  # key, version, correlation id, length of the client's name
_TERMS = struct.Struct(">iiiib")  # replica, wait, fewest and most bytes, isolation
_ABORTED = struct.Struct(">qq")

Fetched = tuple[int, int, Aborted, bytes]  # a partition, its error code, and what came


class _Layout(NamedTuple):
    """What differs between versions of the request."""

    version: int
    no_session: bytes
    unset: bytes  # before each offset, for the leader's epoch; twice after, for the log's start
    none_forgotten: bytes
    topics_at: int  # in the answer
    partition: struct.Struct  # its number, error code, and count of aborted transactions


_NO_SESSION, _UNSET_BYTES = struct.pack(">ii", 0, _UNSET), _COUNT.pack(_UNSET)
_V10 = _Layout(10, _NO_SESSION, _UNSET_BYTES, bytes(4), 18, struct.Struct(">ih24xi"))  # has zstd
_V4 = _Layout(4, b"", b"", b"", 12, struct.Struct(">ih16xi"))  # the oldest with transactions


class FetchLine(asyncio.Protocol):
    """Takes over `transport`, for one fetch at a time. Its last protocol still hears of its end."""

    def __init__(self, transport: asyncio.Transport, newest_version: int, topic: str) -> None:
        self._transport, self._opener = transport, transport.get_protocol()
        self._layout = layout = _V10 if newest_version >= _V10.version else _V4
        self._header = _HEADER.pack(FETCH, layout.version, 0, len(b"trimtab")) + b"trimtab"
        self._topic = struct.pack(">ih", 1, len(topic)) + topic.encode()
        tail = 2 * layout.unset + _COUNT.pack(PARTITION_BYTES)
        self._wanted = struct.Struct(f">i{len(layout.unset)}sq{len(tail)}s").pack
        self._around_offset = layout.unset, tail
        self._loop, self._received = asyncio.get_running_loop(), bytearray()
        self._answer: asyncio.Future[bytearray] | None = None
        self._asked_at = 0.0
        self._watchdog = self._loop.call_later(_ANSWER_SECONDS, self._check_for_answer)
        transport.set_protocol(self)

    def ask(
        self, offsets: dict[int, int], wait_ms: int, enough_bytes: int
    ) -> asyncio.Future[bytearray]:
        """The answer comes when there are `enough_bytes` or the wait is over. Raises KafkaError."""
        if self._transport.is_closing():
            raise errors.KafkaConnectionError("the connection is closed")
        (before, after), layout = self._around_offset, self._layout
        parts = [
            self._header,
            _TERMS.pack(_UNSET, wait_ms, enough_bytes, ANSWER_BYTES, _READ_COMMITTED),
            layout.no_session,
            self._topic,
            _COUNT.pack(len(offsets)),
            *[self._wanted(number, before, offset, after) for number, offset in offsets.items()],
            layout.none_forgotten,
        ]
        request = b"".join(parts)
        self._answer, self._asked_at = self._loop.create_future(), time.monotonic()
        self._transport.write(_COUNT.pack(len(request)) + request)
        return self._answer

    def read(self, answer: bytearray) -> list[Fetched] | None:
        """The partitions that have records or an error. None if the broker names no topic."""
        at, head, found = self._layout.topics_at, self._layout.partition, []
        if not answer.startswith(self._topic, at):
            return None
        at += len(self._topic) + _COUNT.size
        while at < len(answer):
            number, code, count = head.unpack_from(answer, at)
            at += head.size
            aborted = []
            for _ in range(count):
                aborted.append(cast(tuple[int, int], _ABORTED.unpack_from(answer, at)))
                at += _ABORTED.size
            (size,) = _COUNT.unpack_from(answer, at)
            start = at = at + _COUNT.size
            if size > 0 or code:
                at += max(size, 0)
                found.append((number, code, aborted, bytes(memoryview(answer)[start:at])))
        return found

    def close(self) -> None:
        self._transport.abort()

    def data_received(self, data: bytes) -> None:
        received = self._received
        received += data
        if len(received) - _COUNT.size >= int.from_bytes(received[: _COUNT.size]):
            self._received = bytearray()
            if self._answer and not self._answer.done():
                self._answer.set_result(received)

    def connection_lost(self, exc: Exception | None) -> None:
        self._watchdog.cancel()
        if self._answer and not self._answer.done():
            self._answer.set_exception(errors.KafkaConnectionError(f"the connection ended: {exc}"))
        self._opener.connection_lost(exc)

    def _check_for_answer(self) -> None:
        """One timer serves all fetches."""
        is_waiting = self._answer is not None and not self._answer.done()
        left = _ANSWER_SECONDS - (time.monotonic() - self._asked_at if is_waiting else 0.0)
        if left > 0:
            self._watchdog = self._loop.call_later(left, self._check_for_answer)
        else:
            self.close()
