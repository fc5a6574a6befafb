"""Floats that are kept by the hundred: 8 bytes each, against 40 in a list."""

from array import array
from collections.abc import Iterable
from typing import TYPE_CHECKING, Self

if TYPE_CHECKING:
    _Array = array[float]
else:
    _Array = array  # it takes no type argument before Python 3.12


class Doubles(_Array):
    """A snapshot stores them as their bytes."""

    __slots__ = ()

    def __new__(cls, values: Iterable[float] | bytes = ()) -> Self:
        return super().__new__(cls, "d", values)  # type: ignore[return-value]
