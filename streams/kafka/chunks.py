"""What one fetch brought of one partition. It is unpacked only when it is applied."""

import struct
from collections.abc import Iterator

from aiokafka import errors
from aiokafka.record.control_record import ABORT_MARKER, ControlRecord
from aiokafka.record.memory_records import MemoryRecords

from trimtab.wire.records import Arrived

Aborted = list[tuple[int, int]]  # the producer and the first offset of each aborted transaction

_BATCH = struct.Struct(">qi9xhi")  # first offset, length, attributes, last offset less the first
_UNCOUNTED = 12  # bytes of a batch that its length leaves out
_CODEC = 7  # these bits of the attributes


class Chunk:
    """Kafka's record batches, of which the first may start before `start` and the last be cut."""

    __slots__ = ("_aborted", "_is_compressed", "_start", "batches", "end")

    def __init__(self, batches: bytes, aborted: Aborted, start: int) -> None:
        self.batches, self._aborted, self._start = batches, aborted, start
        at, size, end, codecs = 0, len(batches), start, 0
        while at + _BATCH.size <= size:
            first, length, attributes, span = _BATCH.unpack_from(batches, at)
            if length <= 0 or (at := at + _UNCOUNTED + length) > size:
                break
            end, codecs = first + span + 1, codecs | attributes & _CODEC
        self.end, self._is_compressed = end, bool(codecs)  # `end` is the next offset to fetch

    def text(self) -> bytes:
        """Something that holds the text of every record. Raises KafkaError."""
        if self._is_compressed:
            return b"".join(record for record, _, _ in self.records())
        return self.batches

    def records(self) -> Iterator[Arrived]:
        """Those that were committed. Raises KafkaError for a batch that is damaged."""
        aborted_from: dict[int, list[int]] = {}  # by producer, the latest first
        for producer, first in sorted(self._aborted, reverse=True):
            aborted_from.setdefault(producer, []).append(first)
        unread, start = MemoryRecords(self.batches), self._start
        while (batch := unread.next_batch()) is not None:
            if not batch.validate_crc():
                raise errors.CorruptRecordException(f"at offset {batch.base_offset}")
            firsts = aborted_from.get(batch.producer_id) if batch.is_transactional else None
            if firsts and firsts[-1] <= batch.base_offset:
                if batch.is_control_batch and ControlRecord.parse(next(batch).key) == ABORT_MARKER:
                    firsts.pop()
            elif not batch.is_control_batch:
                for record in batch:
                    if record.offset >= start:
                        yield record.value or b"", record.timestamp / 1000, record.offset
