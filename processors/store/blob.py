"""Bytes that are large and seldom change, such as the closed days of a baseline."""

from xxhash import xxh3_128_hexdigest


class Blob:
    """Immutable. A checkpoint stores it apart from the state that holds it, and only once."""

    __slots__ = ("data", "digest")

    def __init__(self, data: bytes = b"") -> None:
        self.data = data
        self.digest = xxh3_128_hexdigest(data)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Blob) and self.digest == other.digest

    def __hash__(self) -> int:
        return hash(self.digest)
