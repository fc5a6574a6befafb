"""Counts work once when several spans describe it, one inside the next, in separate requests.

Two spans are of one piece of work if one names the other as its parent. Where the span between
them has not come yet, or is not ours, it is enough that they are alike, that they come from
different layers of instrumentation, and that one lies within the other in time.
"""

from collections.abc import Iterator
from itertools import islice

from msgspec import Struct, msgpack

from trimtab.processors.store.shelf import Shelf, ShelfState, hash_of
from trimtab.wire.events import Call, Event, Tool, Turn
from trimtab.wire.nesting import Doing, Nesting
from trimtab.wire.reports import Counts

SLACK = 0.001  # seconds; JavaScript's spans are timed no closer
COMPARED = 32  # of the latest spans that are alike, so that a long loop stays cheap


class _Seen(Struct, gc=False, array_like=True):
    counted: str  # the span that stands for this one's work, which may be itself
    layer: int
    under: str | None
    start: float
    end: float
    doing: Doing  # of the span that was counted


_encode, _decode = msgpack.Encoder().encode, msgpack.Decoder(_Seen).decode


class Layers:
    def __init__(self, state: ShelfState, horizon: int, counts: Counts) -> None:
        self._spans, self._counts = Shelf(state, horizon), counts

    def is_repeat(self, event: Event, nesting: Nesting, ts: float, now: float) -> bool:
        """Whether its work has been counted; if not, it is from now on."""
        if not isinstance(event, Turn | Call | Tool):
            return False
        trace = f"{type(event).__name__}{event.trace}"
        if self._spans.get(f"{trace}={nesting.span}"):
            return True
        tokens = (event.tokens_in, event.tokens_out) if type(event) is Call else (None, None)
        start = ts - (event.latency or 0.0)
        doing = _doing(event, nesting, has_tokens=tokens != (None, None))
        own = _Seen(nesting.span, nesting.layer, nesting.under, start, ts, doing)
        likeness = f"{trace}~{tokens}{doing.failed}"
        other = self._inner(trace, own) or self._outer(trace, own) or self._alike(likeness, own)
        if other:
            if doing.has_tokens and not other.doing.has_tokens:
                self._counts.tokens_in += tokens[0] or 0
                self._counts.tokens_out += tokens[1] or 0
            name, has_tokens = (
                doing.name or other.doing.name,
                doing.has_tokens or other.doing.has_tokens,
            )
            own.counted = other.counted
            own.doing = other.doing._replace(name=name, has_tokens=has_tokens)
        keys = [f"{trace}={nesting.span}", likeness]
        keys += [f"{trace}>{nesting.under}"] if nesting.under else []
        self._spans.put(keys, _encode(own), now)
        return other is not None

    def _inner(self, trace: str, own: _Seen) -> _Seen | None:
        """Children end first, so this is the usual order."""
        children = self._find(f"{trace}>{own.counted}")
        told = [child for child in children if child.doing.is_told_by(own.doing)]
        return max(told, key=lambda child: child.doing.has_tokens, default=None)

    def _outer(self, trace: str, own: _Seen) -> _Seen | None:
        """A parent that came first stands for one child that ended as it did."""
        parent = next(self._find(f"{trace}={own.under}"), None)
        if (
            parent
            and own.doing.is_told_by(parent.doing)
            and own.doing.failed == parent.doing.failed
        ):
            siblings = self._find(f"{trace}>{own.under}")
            if not any(sibling.counted == parent.counted for sibling in siblings):
                return parent
        return None

    def _alike(self, likeness: str, own: _Seen) -> _Seen | None:
        others = list(self._find(likeness))
        taken = {other.counted for other in others if other.layer == own.layer}
        free = (other for other in others if other.counted not in taken)
        return next((other for other in free if _within(own, other) or _within(other, own)), None)

    def _find(self, key: str) -> Iterator[_Seen]:
        if self._spans.get(key) is None:
            return iter(())
        return map(_decode, islice(self._spans.find(hash_of(key)), COMPARED))


def _doing(event: Turn | Call | Tool, nesting: Nesting, *, has_tokens: bool) -> Doing:
    name = event.tool if type(event) is Tool else event.member if type(event) is Turn else ""
    name = None if nesting.unnamed else name or ""
    return Doing(type(event) is Turn, name, event.error is not None, has_tokens)


def _within(inner: _Seen, outer: _Seen) -> bool:
    """A span whose ancestors all came with it, or one beside the other, cannot be."""
    if inner.doing.is_turn and inner.doing.name == outer.doing.name == "":
        return False  # nothing tells it from an agent that was called as a tool
    return (
        inner.under not in (None, outer.under)
        and outer.start - SLACK <= inner.start
        and inner.end <= outer.end + SLACK
        and inner.doing.is_told_by(outer.doing)
    )
