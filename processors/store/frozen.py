"""A copy of some state as it was, and the way back to it from what it has since become."""

from typing import Any, TypeVar

from cramjam import zstd
from msgspec import Struct, msgpack

from trimtab.processors.store.blob import Blob
from trimtab.processors.store.packed import Doubles

S = TypeVar("S", bound=Struct)


class Frozen(Struct, array_like=True, frozen=True):
    """A fraction of the size of the live state, with which it shares its large parts."""

    body: Blob
    parts: list[Blob]

    @classmethod
    def of(cls, state: object) -> "Frozen":
        parts: list[Blob] = []

        def store(part: Doubles | Blob) -> bytes | int:
            if isinstance(part, Doubles):
                return part.tobytes()
            parts.append(part)
            return len(parts) - 1

        body = zstd.compress(msgpack.encode(state, enc_hook=store), level=1)
        return cls(Blob(bytes(body)), parts)

    def thaw(self, kind: type[S]) -> S:
        """Raises msgspec.DecodeError if `kind` has changed its shape since."""

        def fetch(wanted: type, part: Any) -> Blob | Doubles:
            return Doubles(part) if wanted is Doubles else self.parts[part]

        return msgpack.decode(bytes(zstd.decompress(self.body.data)), type=kind, dec_hook=fetch)


def rewind(state: S, before: S, after: S) -> None:
    """Take the change from `before` to `after` out of `state`, which has moved on from `after`.

    Whatever the change left alone keeps what it has learnt since.
    """
    for name in _changed(before, after):
        setattr(state, name, _rewound(*(getattr(each, name) for each in (state, before, after))))


def _rewound(now: Any, before: Any, after: Any) -> Any:
    if _is_same(before, after):
        return now
    if not type(now) is type(before) is type(after):
        return before
    if isinstance(now, dict):
        kept = {key: value for key, value in now.items() if key in before or key not in after}
        for key, value in before.items():
            if key not in after or (key not in now and not _is_same(value, after[key])):
                kept[key] = value
            elif key in now:
                kept[key] = _rewound(now[key], value, after[key])
        return kept
    if not isinstance(now, Struct) or now.__struct_config__.frozen:
        return before
    if len(_changed(before, after)) == 1:
        rewind(now, before, after)
        return now
    # Fields that changed together depend on each other, so the whole goes back. The structs in a
    # map are things of their own, such as a stream's canaries, and may have alerts of their own.
    for name in now.__struct_fields__:
        held = getattr(now, name)
        if isinstance(held, dict) and any(isinstance(each, Struct) for each in held.values()):
            setattr(before, name, _rewound(held, getattr(before, name), getattr(after, name)))
    return before


def _changed(before: Struct, after: Struct) -> list[str]:
    names = before.__struct_fields__
    return [name for name in names if not _is_same(getattr(before, name), getattr(after, name))]


def _is_same(one: object, other: object) -> bool:
    """Unlike `==`, true of two NaNs."""
    return Frozen.of(one) == Frozen.of(other)
