"""The config in force in a partition. Once it has been reloaded, it is part of the state."""

import contextlib
from collections.abc import Iterator, Mapping
from functools import cached_property, lru_cache
from typing import Any

import msgspec

from trimtab.processors.seams.digests import digest
from trimtab.processors.seams.processor import Refused
from trimtab.wire.config.loader import Config, ConfigError, ConfigFile

KEY = "config"  # in a snapshot
NAMED_CHANGES = 6  # in a result, which a person reads
RACE = 600.0  # seconds within which two reloads may reach partitions in different orders


class InForce:
    """`read_at` is when a worker read its file; it is zero for one that the log does not hold."""

    def __init__(self, config: Config, read_at: float = 0.0, unsaved: bytes | None = None) -> None:
        self.config, self.read_at, self._unsaved = config, read_at, unsaved

    @classmethod
    def restored(cls, given: Config, stored: Mapping[str, bytes]) -> "InForce":
        if KEY in stored:
            # If this release cannot read it, the worker's file replaces it, as it soon would.
            with contextlib.suppress(ConfigError):
                return cls(*_unpacked(stored[KEY]))
        return cls(given)

    @cached_property
    def digest(self) -> str:
        return config_digest(self.config)

    def reloaded(self, packed: bytes) -> tuple["InForce", str]:
        """What takes its place, and what that changes. Raises Refused."""
        try:
            new = InForce(*_unpacked(packed), unsaved=packed)
        except ConfigError as error:  # the worker that read it runs another release
            raise Refused(str(error)) from None
        if 0 < self.read_at - new.read_at < RACE:
            raise Refused(f"config {self.digest}, which was read later, is already in force")
        plain = (msgspec.to_builtins(each.config, enc_hook=float) for each in (self, new))
        keys = list(_differences(*plain))
        more = f" and {len(keys) - NAMED_CHANGES} more" * (len(keys) > NAMED_CHANGES)
        changes = ", ".join(keys[:NAMED_CHANGES]) or "nothing"
        return new, f"config {new.digest} is in force; it changes {changes}{more}"

    def checkpoint(self) -> dict[str, bytes]:
        unsaved, self._unsaved = self._unsaved, None
        return {KEY: unsaved} if unsaved else {}


def config_digest(config: Config) -> str:
    """Short enough to compare by eye. Comments and the order of keys make no odds."""
    return digest(config)[:8]


@lru_cache(maxsize=2)  # a worker's partitions share one reading
def _unpacked(packed: bytes) -> tuple[Config, float]:
    file = ConfigFile.unpack(packed)
    return file.load(), file.read_at


def _differences(old: Any, new: Any, *key: str) -> Iterator[str]:
    if isinstance(old, dict) and isinstance(new, dict):
        for name in {**old, **new}:
            yield from _differences(old.get(name), new.get(name), *key, name)
    elif old != new:
        yield ".".join(key)
