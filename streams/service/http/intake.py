"""Turns a request's body into log records, and says which of its items will not count."""

import asyncio
import json
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress

import msgspec
import numpy as np
from msgspec import Raw, Struct

from trimtab.core.clock import CLOCK
from trimtab.processors.engine.validation import MAX_AHEAD, check
from trimtab.streams.service.http.body import BadBody
from trimtab.streams.service.runtime import Runtime, Unavailable
from trimtab.wire.config.loader import Config
from trimtab.wire.records import MAX_RECORD_BYTES, BadEvent, forgiven, named_agent, read_event

MAX_BODY_BYTES = 16 << 20  # after inflating
MAX_ITEMS = 200_000  # in one request
MAX_VALUES = 10 * MAX_ITEMS  # in one array; more than a full body of real events holds
MAX_NESTING = 64
MAX_EXPLAINED = 1000  # bad items of one request that are listed and logged; all are counted
BATCH_BYTES = 128 << 10  # the engine works through a record of this size in some milliseconds
ITEMS_PER_TURN = 2000  # checked before other requests get a turn

_UNREADABLE = (msgspec.DecodeError, UnicodeDecodeError, RecursionError)
_STRING = re.compile(rb'"(?:[^"\\]++|\\.)*+"?', re.DOTALL)
_LINE = re.compile(rb"\S[^\n]*")
_DEPTH_STEPS = bytes(((byte in b"[{") - (byte in b"]}")) % 256 for byte in range(256))  # as int8
_array = msgspec.json.Decoder(list[Raw])
_value = msgspec.json.Decoder(Raw)


class Refusal(Struct):
    index: int  # among the request's items, from 0
    reason: str


class Receipt(Struct):
    accepted: int = 0
    rejected: int = 0
    errors: list[Refusal] = []


def split(body: bytes) -> list[bytes]:
    """The items of one JSON value, an array, or JSON Lines. Raises BadBody."""
    items: list[bytes] = []
    parts = [body] if _is_whole(body) else (line[0] for line in _LINE.finditer(body))
    for lines, part in enumerate(parts, 1):
        found = _elements(part.strip())
        if max(lines, len(items) + len(found)) > MAX_ITEMS:  # an empty array is work too
            raise BadBody(413, f"a request may hold at most {MAX_ITEMS} events")
        items += map(bytes, found)
    return items


async def publish(runtime: Runtime, config: Config, items: Sequence[bytes]) -> Receipt:
    """Log `items`, and return once they are durable. Raises Unavailable.

    Bad ones are logged too, so that the engine rejects and counts them as it does from Kafka.
    """
    receipt, now = Receipt(), CLOCK.now()
    good: dict[str, list[bytes]] = {}
    bad: list[tuple[str | None, bytes]] = []
    for index, item in enumerate(items):
        try:
            good.setdefault(_sender(item, config, now), []).append(item)
        except BadEvent as error:
            receipt.rejected += 1
            if receipt.rejected <= MAX_EXPLAINED:
                receipt.errors.append(Refusal(index, str(error)))
                bad.append((named_agent(item), _defused(item)))
        if (index + 1) % ITEMS_PER_TURN == 0:
            await asyncio.sleep(0)
    if receipt.rejected and CLOCK.step() > MAX_AHEAD:  # their `ts` may yet turn out to be right
        raise Unavailable("this host's clock has just leapt forward; try again within a minute")
    receipt.accepted = len(items) - receipt.rejected
    records = [(agent, record) for agent, events in good.items() for record in _arrays(events)]
    if items:
        await runtime.append([*records, *bad])
    return receipt


def _elements(text: bytes) -> Sequence[bytes | Raw]:
    if text.startswith(b"[") and text.endswith(b"]"):
        if text.count(b",") > MAX_VALUES:
            raise BadBody(413, f"an array may hold at most {MAX_VALUES} values, at any depth")
        with suppress(*_UNREADABLE):
            return _array.decode(text)
        # Python writes NaN, which is not JSON. That should cost only the event that holds it.
        with suppress(RecursionError):
            if (items := forgiven(text)) is not None:
                return [json.dumps(item).encode() for item in items[: MAX_ITEMS + 1]]
    return [text]


def _sender(item: bytes, config: Config, now: float) -> str:
    event = read_event(item)
    if _is_too_deep(item):
        raise BadEvent(f"JSON is nested too deeply; the limit is {MAX_NESTING} levels")
    check(event, config.of(event.agent), now)
    return event.agent


def _is_too_deep(item: bytes) -> bool:
    """Near the interpreter's own limit, an item might read here and then spoil its batch."""
    if item.count(b"[") + item.count(b"{") <= MAX_NESTING:
        return False
    steps = _STRING.sub(b"", item).translate(_DEPTH_STEPS)
    return bool(np.frombuffer(steps, np.int8).cumsum().max(initial=0) > MAX_NESTING)


def _defused(item: bytes) -> bytes:
    """A record that the engine can only reject, whatever `item` claims to be.

    Inside an array it reads nothing but events, so no tick, command or forward gets through.
    """
    if len(item) > MAX_RECORD_BYTES or _is_too_deep(item):
        # The mark makes it invalid even if its start is valid, or is only too deep.
        return item[:MAX_RECORD_BYTES] + b"..."
    return b"[%b]" % item if _is_json(item) or forgiven(item) is not None else item


def _arrays(events: list[bytes]) -> Iterator[bytes]:
    start = size = 0
    for end, event in enumerate(events, 1):
        size += len(event)
        if size >= BATCH_BYTES or end == len(events):
            yield b"[%b]" % b",".join(events[start:end])
            start, size = end, 0


def _is_whole(body: bytes) -> bool:
    """Whether it is one value, however many lines it takes."""
    return _is_json(body) or (body.count(b",") <= MAX_VALUES and forgiven(body) is not None)


def _is_json(text: bytes) -> bool:
    try:
        _value.decode(text)
    except _UNREADABLE:
        return False
    return True
