"""Which outputs the embedded runtime keeps, and for how long: densely at first, then sparsely."""

import zlib
from collections.abc import Mapping

import msgspec

from trimtab.core.units import DAY, HOUR
from trimtab.streams.embedded.store import Past
from trimtab.streams.service.view import Item
from trimtab.wire.outputs import Action, Alert, Audit, Decision
from trimtab.wire.reports import Report

# An agent's first report or action in each period is kept this long; seconds, sparsest first.
THINNING = ((HOUR, 7 * DAY), (600, DAY), (60, 2 * HOUR), (10, 900))
LIFETIMES: dict[type, int] = {Alert: 30 * DAY, Audit: 30 * DAY, Decision: HOUR}
HEAD_BYTES = 2048  # of an output: its type and its agent, however that is escaped

_decoder: msgspec.json.Decoder[Item] = msgspec.json.Decoder(Item)


class Thinner:
    def __init__(self) -> None:
        self._last: dict[tuple[type, str], float] = {}

    def keep(self, item: Item) -> Past | None:
        lifetime = LIFETIMES.get(type(item))
        if isinstance(item, Report | Action):
            key = type(item), item.agent
            last, self._last[key] = self._last.get(key, 0.0), item.ts
            lifetime = next((t for each, t in THINNING if item.ts // each > last // each), None)
        if lifetime is None:
            return None
        body = zlib.compress(msgspec.json.encode(item), 1)
        return Past(type(item).__name__, item.ts + lifetime, body)

    def forget_before(self, ts: float) -> None:
        self._last = {key: last for key, last in self._last.items() if last >= ts}


def revive(body: bytes) -> Item | None:
    """None if another release wrote it differently: a gap in a chart must not stop a start."""
    try:
        return _decoder.decode(zlib.decompress(body))
    except msgspec.DecodeError:
        return None


def is_forgotten(agents: Mapping[str, float], body: bytes) -> bool:
    """Whether it is from before its agent was forgotten. Commands stay, as the audit trail."""
    head = zlib.decompressobj().decompress(body, HEAD_BYTES)  # spares nearly every whole reading
    if not any(b'"agent":%b' % msgspec.json.encode(agent) in head for agent in agents):
        return False
    item = revive(body)
    return item is None or (not isinstance(item, Audit) and item.ts <= agents.get(item.agent, 0))
