"""Checking an output against a reference, and drawing it again if it strays."""

from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any, Generic, TypeAlias, TypeVar

import msgspec

from trimtab.client.turn import current_turn
from trimtab.core.slots import ABSENT, Observed, kl_divergence, observe, shares_of
from trimtab.wire.config.consistency import MAX_VALUES, Consistency
from trimtab.wire.events import MAX_NAME

T = TypeVar("T")
Slots: TypeAlias = Mapping[str, Any]


@dataclass(frozen=True, slots=True)
class Check:
    ok: bool
    kl: float  # nats, summed over the slots
    shares: dict[str, float]  # each slot's part in it

    @property
    def worst(self) -> str:
        return max(self.shares, key=self.shares.__getitem__)


@dataclass(frozen=True, slots=True)
class Drawn(Generic[T]):
    """The first output that passed, or else the nearest."""

    output: T
    check: Check
    resamples: int


class Reference:
    """From the file that `trimtab calibrate` writes, or the same as a mapping.

    Raises ValueError if it is not a reference.
    """

    def __init__(self, source: str | PathLike[str] | Mapping[str, Any]) -> None:
        try:
            if isinstance(source, Mapping):
                self.config = msgspec.convert(source, Consistency)
            else:
                text = Path(source).read_text("utf-8-sig")
                self.config = msgspec.json.decode(text, type=Consistency)
            if not self.config.slots:
                raise ValueError("it has no `slots`")
        except ValueError as error:
            name = "the mapping" if isinstance(source, Mapping) else source
            raise ValueError(f"{name} is not a reference: {error}") from None
        self._shares = self.config.shares()

    def check(self, slots: Slots) -> Check:
        """Each slot is a list of samples, or maps values to probabilities or log-probabilities."""
        return self._check(self._observe(slots))

    def resample(
        self, draw: Callable[[], T], slots: Callable[[T], Slots], *, limit: int = 2
    ) -> Drawn[T]:
        """Call `draw` until its output's `slots` pass, at most `limit` more times."""
        draws = _Draws[T](self, limit)
        while draws.wanted:
            draws.add(output := draw(), slots(output))
        return draws.best()

    async def aresample(
        self, draw: Callable[[], Awaitable[T]], slots: Callable[[T], Slots], *, limit: int = 2
    ) -> Drawn[T]:
        draws = _Draws[T](self, limit)
        while draws.wanted:
            draws.add(output := await draw(), slots(output))
        return draws.best()

    def _observe(self, slots: Slots) -> dict[str, Observed]:
        observed = {}
        for name in self._shares:
            try:
                slot = slots.get(name)
                observed[name] = Observed({ABSENT: 1.0}) if slot is None else observe(slot)
                if observed[name].is_label:
                    raise ValueError(
                        "one label is not a distribution; "
                        "give probabilities, log-probabilities or several samples"
                    )
            except ValueError as error:
                raise ValueError(f"slot {name!r}: {error}") from None
        return observed

    def _check(self, observed: dict[str, Observed]) -> Check:
        each = {name: kl_divergence(slot, self._shares[name]) for name, slot in observed.items()}
        kl = sum(each.values())
        return Check(kl <= self.config.kl_threshold, kl, shares_of(each))


class _Draws(Generic[T]):
    def __init__(self, reference: Reference, limit: int) -> None:
        if limit < 0:
            raise ValueError(f"limit must be 0 or more, not {limit}")
        self._reference, self._limit = reference, limit
        self._drawn: list[tuple[T, Check]] = []

    @property
    def wanted(self) -> bool:
        drawn = self._drawn
        return not drawn or (not drawn[-1][1].ok and len(drawn) <= self._limit)

    def add(self, output: T, slots: Slots) -> None:
        observed = self._reference._observe(slots)
        if turn := current_turn():
            turn.resamples = (turn.resamples or 0) + bool(self._drawn)
            if not self._drawn:  # the first draw shows a drift that resampling would hide
                turn.slots = {name: _for_event(slot) for name, slot in observed.items()}
        self._drawn.append((output, self._reference._check(observed)))

    def best(self) -> Drawn[T]:
        output, check = min(self._drawn, key=lambda drawn: drawn[1].kl)
        return Drawn(output, check, len(self._drawn) - 1)


def _for_event(slot: Observed) -> dict[str, float]:
    """Within what an event may hold, so that one odd value does not cost the whole turn."""
    likeliest = sorted(slot.shares.items(), key=lambda item: -item[1])[:MAX_VALUES]
    return {value[:MAX_NAME]: round(share, 4) for value, share in likeliest}
