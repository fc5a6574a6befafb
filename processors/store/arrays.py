"""Arrays of statistics, kept to the precision that they need and compressed."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from cramjam import zstd
from msgspec import Struct
from numpy.typing import NDArray

from trimtab.processors.store.blob import Blob

_MANTISSA = 23  # bits of a 32-bit float


class Arrays(Struct, array_like=True, gc=False):
    """A stack of tables of one shape. Rows and columns added since it was packed are zero."""

    rows: int
    columns: int
    blob: Blob

    @classmethod
    def of(cls, stack: NDArray[Any], bits: Sequence[int]) -> "Arrays":
        """Each table is rounded to its own number of significant `bits`."""
        words = np.ascontiguousarray(stack, "<f4").view("<u4")
        step = np.array([1 << _MANTISSA - each for each in bits], "<u4")[:, None, None]
        rounded = (words + step // 2) & ~(step - 1)
        # Byte by byte, so that the zeros and the exponents each lie together.
        planes = rounded.astype("<u4").view(np.uint8).reshape(-1, 4).T.tobytes()
        return cls(stack.shape[1], stack.shape[2], Blob(bytes(zstd.compress(planes, level=1))))

    def unpack(self, out: NDArray[Any]) -> NDArray[Any]:
        """Into `out`, which may take only the first tables."""
        planes = np.frombuffer(bytes(zstd.decompress(self.blob.data)), np.uint8).reshape(4, -1)
        words = np.stack(list(planes[:, : len(out) * self.rows * self.columns]), axis=1).view("<f4")
        out[:, : self.rows, : self.columns] = words.reshape(-1, self.rows, self.columns)
        return out
