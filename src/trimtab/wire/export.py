"""The file that `export` writes and `replay` reads: a header, then one line for each record."""

from msgspec import Struct

EXPORT_FORMAT = 1


class ExportHeader(Struct, tag="export"):
    format: int = EXPORT_FORMAT
    partitions: int = 1
    env: str | None = None


class Logged(Struct, tag="record", omit_defaults=True):
    """A record as the log holds it. Within a partition, lines are in the order of offsets."""

    partition: int
    offset: int
    arrival: float
    text: str | None = None
    binary: bytes | None = None  # in place of `text`, if the record is not UTF-8
    refused: bool = False  # a command or a forward whose signature a worker did not accept

    @classmethod
    def of(cls, partition: int, offset: int, arrival: float, record: bytes) -> "Logged":
        try:
            return cls(partition, offset, arrival, text=record.decode())
        except UnicodeDecodeError:
            return cls(partition, offset, arrival, binary=record)

    @property
    def record(self) -> bytes:
        return self.binary or (self.text or "").encode()
