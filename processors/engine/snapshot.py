"""The stored form of a partition: a few keys, of which a checkpoint rewrites those that changed.

partition           the format version, the offset applied, and the clock
agent/NAME          each processor's state, by its key
own/NAME            the same, for alerts about the partition itself
config              the config file, once it has been reloaded
batches             digests of the latest batches of events
fleet               in partition 0, the tallies of every agent and the causes that they share
blob/DIGEST/KEY     a Blob that the state under KEY holds

Values are MessagePack. A checkpoint's keys must be stored all together or not at all.
"""

from collections.abc import Mapping
from typing import Any

from msgspec import Raw, Struct, field, msgpack

from trimtab.processors.engine.forwarding import ForwardingState
from trimtab.processors.engine.migrations import migrate
from trimtab.processors.engine.timekeeper import TimeState
from trimtab.processors.seams.context import Clock
from trimtab.processors.store.blob import Archived, Blob
from trimtab.processors.store.packed import Doubles

FORMAT = 2


class SnapshotError(Exception):
    """Stored state that this release cannot open. It is left as it is."""


class PartitionState(Struct):
    format: int = FORMAT
    offset: int = -1  # of the last record applied
    clock: Clock = field(default_factory=Clock)
    last_tick: float = 0.0
    time: TimeState = field(default_factory=TimeState)
    mishaps: dict[str, float] = {}
    grown_from: int | None = None  # partitions, until the log has the first tick of the new number
    forwarded: dict[int, tuple[int, int]] = {}  # by source partition: the last offset and index
    forwarding: ForwardingState = field(default_factory=ForwardingState)


class _Header(Struct):
    format: int


class Snapshots:
    """Knows which blobs are stored, so that each is written once and deleted when unused."""

    def __init__(self) -> None:
        self._blobs: dict[str, str] = {}  # by key, their digests; one string is half a list's size

    def dump(self, key: str, states: Mapping[str, Struct] | None) -> dict[str, bytes | None]:
        """The writes that store `states`, or delete them. None is a deletion.

        Each `Archived` in them gives up its data to these writes.
        """
        held: dict[str, bytes | None] = {}

        def store(part: Any) -> str | bytes:
            if isinstance(part, Doubles):
                return part.tobytes()
            if not isinstance(part, Blob | Archived):
                raise TypeError(f"a {type(part).__name__} cannot be stored")
            held[digest := part.digest] = part.data
            if isinstance(part, Archived):
                part.data = None
            return digest

        stored = dict.fromkeys(self._blobs.pop(key, "").split())
        writes = {key: None if states is None else msgpack.encode(states, enc_hook=store)}
        writes |= {f"blob/{each}/{key}": held[each] for each in held if each not in stored}
        writes |= {f"blob/{each}/{key}": None for each in stored if each not in held}
        if held:
            self._blobs[key] = " ".join(held)
        return writes

    def load(
        self,
        key: str,
        stored: Mapping[str, bytes],
        kinds: Mapping[str, type[Struct]],
        with_archives: bool = False,
    ) -> dict[str, Struct]:
        digests = []

        def fetch(kind: type, part: Any) -> Blob | Archived | Doubles:
            if kind is Doubles:
                return Doubles(part)
            blob = Blob(stored[f"blob/{part}/{key}"])
            if blob.digest != part:
                raise ValueError(f"blob {part} does not match its digest")
            digests.append(part)
            return blob if kind is Blob else Archived(part, blob.data if with_archives else None)

        try:
            parts = msgpack.decode(stored[key], type=dict[str, Raw])
            states = {
                part: msgpack.decode(raw, type=kinds[part], dec_hook=fetch)
                for part, raw in parts.items()
            }
            migrate(parts, states)
        except (ValueError, KeyError) as error:
            raise SnapshotError(f"the stored state of {key!r} is damaged: {error!r}") from error
        self._blobs[key] = " ".join(digests)
        return states


def agent_of(key: str) -> str | None:
    """Whose state a stored key holds, if an agent's."""
    kind, _, name = (key.split("/", 2)[2] if key.startswith("blob/") else key).partition("/")
    return name if kind == "agent" else None


def load_partition(stored: Mapping[str, bytes]) -> PartitionState:
    if not stored:
        return PartitionState()
    try:
        found = msgpack.decode(stored["partition"], type=_Header).format
        if found > FORMAT:
            raise SnapshotError(
                f"the stored state has format {found}, and this release reads up to {FORMAT}; "
                "run the newer release that wrote it"
            )
        state = msgpack.decode(stored["partition"], type=PartitionState)
        state.format = FORMAT  # from the next checkpoint on, an older release must keep out
        return state
    except (ValueError, KeyError) as error:
        raise SnapshotError(f"the stored state is damaged: {error!r}") from error
