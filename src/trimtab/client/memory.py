"""What an agent may keep in its long-term memory."""

from dataclasses import dataclass
from typing import Any, Literal

from xxhash import xxh3_64_intdigest

from trimtab.client.panel import emitter
from trimtab.client.session import Session


@dataclass(frozen=True, slots=True)
class Admission:
    """True if the item may be stored. `review` puts it in the sample for a second look."""

    admitted: bool
    review: bool
    reason: Literal["passed", "low_score", "drifting_judge"]

    def __bool__(self) -> bool:
        return self.admitted


class MemoryGate:
    """Made by `Client.memory`. It says what to store, and reports what the store does."""

    def __init__(self, client: Session, threshold: float, review: float) -> None:
        _check_share("threshold", threshold)
        _check_share("review", review)
        self._client, self._threshold, self._review = client, threshold, review

    def admit(self, item: str, score: float, *, judge: str = "default", **fields: Any) -> Admission:
        """Whether to store `item`, which `judge` gave this `score` from 0 to 1."""
        _check_share("score", score)
        # An expired action still counts: an outage of ours does not mend the judge.
        action = self._client._link().follower.newest
        if action is not None and judge in action.drifting_judges:
            verdict = Admission(False, False, "drifting_judge")
        elif score < self._threshold:
            verdict = Admission(False, False, "low_score")
        else:
            sampled = xxh3_64_intdigest(item.encode(errors="replace")) / 2**64 < self._review
            verdict = Admission(True, sampled, "passed")
        self._report("admit" if verdict else "reject", item, fields)
        return verdict

    def cite(self, item: str, **fields: Any) -> None:
        """Say that the running turn, or the task given as `trace`, used `item`."""
        self._report("cite", item, fields)

    def evict(self, item: str, **fields: Any) -> None:
        self._report("evict", item, fields)

    def _report(self, op: str, item: str, fields: dict[str, Any]) -> None:
        emitter(self._client)({**fields, "type": "memory", "op": op, "item": item})


def _check_share(name: str, value: float) -> None:
    if not 0 <= value <= 1:
        raise ValueError(f"{name} must be from 0 to 1, not {value!r}")
