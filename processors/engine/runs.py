"""Sorts records into a run for each agent, for as long as their order across agents is free.

Between two ticks agents do not affect each other, so each can take its events in one go, while its
state is in the CPU's cache. They wait unread, which keeps them small.
"""

from collections import defaultdict
from collections.abc import Container, Iterator
from typing import NamedTuple, TypeAlias

from trimtab.processors.engine.batches import Batches
from trimtab.wire.records import Arrived, sole_agent

Waiting: TypeAlias = tuple[bytes, float, int, int | None]  # an Arrived, and an array's digest


class Runs(NamedTuple):
    by_agent: dict[str, list[Waiting]]
    arrays: dict[int, float]  # when each arrived, by digest, in the log's order
    now: float  # the arrival and the offset of the last record in them
    offset: int
    after: Arrived | None  # the first that could not wait


def gather(
    records: Iterator[Arrived],
    agents: Container[str],
    batches: Batches,
    now: float,
    until: float,
    applied: int,
) -> Runs:
    """Those of known `agents` after offset `applied`, that came in order before `until`."""
    by_agent: dict[str, list[Waiting]] = defaultdict(list)
    arrays: dict[int, float] = {}
    digest_of, is_repeat = batches.digest, batches.is_repeat
    for record, arrival, offset in records:
        if offset <= applied:
            continue
        agent, is_array = sole_agent(record)
        if not now <= arrival < until or agent is None or agent not in agents:
            break
        digest = None
        if is_array:
            digest = digest_of(record, agent)
            if digest in arrays or is_repeat(digest):
                break
            arrays[digest] = arrival
        by_agent[agent].append((record, arrival, offset, digest))
        now, applied = arrival, offset
    else:
        return Runs(by_agent, arrays, now, applied, None)
    return Runs(by_agent, arrays, now, applied, (record, arrival, offset))
