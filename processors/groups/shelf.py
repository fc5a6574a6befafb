"""Recent records by name, packed: there are hundreds, and most are never read again."""

from collections.abc import Iterator

from msgspec import Struct
from xxhash import xxh3_64_digest

from trimtab.processors.blob import Blob

PAGE = 64  # records; a full page is checkpointed only once
DIGEST_BYTES, SIZE_BYTES = 8, 4


class Shelf(Struct):
    page: bytearray = bytearray()  # each record is a digest, a size and a value
    count: int = 0
    sealed: list[Blob] = []

    def put(self, name: str, value: bytes, cap: int, *, new: bool = True) -> None:
        """The newest `cap` records stay at least. One that is not `new` does not count."""
        self.page += xxh3_64_digest(name.encode()) + len(value).to_bytes(SIZE_BYTES) + value
        self.count += new
        if self.count >= PAGE:
            self.sealed = [*self.sealed, Blob(bytes(self.page))][-cap // PAGE :]
            self.page, self.count = bytearray(), 0

    def find(self, name: str) -> Iterator[bytes | bytearray]:
        """Every value put under `name`, newest first."""
        key = xxh3_64_digest(name.encode())
        pages: list[bytes | bytearray] = [*(blob.data for blob in self.sealed), self.page]
        for page in reversed(pages):
            at = len(page)
            while (at := page.rfind(key, 0, at)) >= 0:
                start = at + DIGEST_BYTES + SIZE_BYTES
                yield page[start : start + int.from_bytes(page[start - SIZE_BYTES : start])]
