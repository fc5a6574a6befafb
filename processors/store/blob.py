"""Bytes that are large and seldom change, such as the closed days of a baseline."""

from xxhash import xxh3_128_hexdigest


class Blob:
    """Immutable. A checkpoint stores it apart from the state that holds it, and only once."""

    __slots__ = ("data",)

    def __init__(self, data: bytes = b"") -> None:
        self.data = data

    @property
    def digest(self) -> str:
        return xxh3_128_hexdigest(self.data)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Blob) and self.data == other.data

    def __hash__(self) -> int:
        return hash(self.data)


class Archived:
    """A blob that the engine never reads again, so it leaves memory with its first checkpoint."""

    __slots__ = ("data", "digest")

    def __init__(self, digest: str, data: bytes | None = None) -> None:
        self.digest, self.data = digest, data

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Archived) and self.digest == other.digest
